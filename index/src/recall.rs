//! Measures the graph against exact search, and picks the beam that an index needs.

use rand::prelude::*;
use rayon::prelude::*;

use crate::{Effort, Hit, Index, Result};

const K: usize = 10;
const QUERIES: usize = 600;
const BEAMS: [usize; 21] = [
    32, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 448, 512, 640, 768, 1024, 1280, 1536, 2048,
    3072, 4096,
];
/// The queries that share one pass over the codes.
const SCANS_AT_ONCE: usize = 32;

/// The share of `exact` that `found` matches. A hit that ties with the last exact one counts.
pub fn recall(found: &[Hit], exact: &[Hit]) -> f64 {
    let Some(last) = exact.last() else { return 1.0 };
    found.iter().filter(|hit| hit.score >= last.score).count() as f64 / exact.len() as f64
}

#[derive(Clone, Copy, Debug)]
pub struct BeamTuning {
    pub ef: usize,
    /// Recall@10 with that beam.
    pub recall: f64,
}

/// A query to tune with, and the rows that it does not want.
pub struct Probe {
    pub vector: Vec<f32>,
    pub seen: Vec<u32>,
}

impl Index {
    /// [`Index::tune_on`] queries that are blended from the index's own vectors.
    pub fn tune(&self, target: f64) -> Result<BeamTuning> {
        self.tune_on(&self.probes(), target)
    }

    /// The narrowest beam whose recall@10 reaches `target`, or else the widest that was tried.
    pub fn tune_on(&self, probes: &[Probe], target: f64) -> Result<BeamTuning> {
        let answers = |effort| -> Result<Vec<Vec<Hit>>> {
            let answer = |probe: &Probe| {
                self.search(&probe.vector, K, effort, |row| !probe.seen.contains(&row))
            };
            probes.par_iter().map(answer).collect()
        };
        let exact = probes.par_chunks(SCANS_AT_ONCE).map(|probes| self.exact_answers(probes));
        let exact = exact.collect::<Result<Vec<_>>>()?.concat();
        let mut tuning = BeamTuning { ef: BEAMS[0], recall: 1.0 };
        for ef in BEAMS {
            let found = answers(Effort::Auto { ef })?;
            let missed: f64 = found.iter().zip(&exact).map(|(a, b)| 1.0 - recall(a, b)).sum();
            tuning = BeamTuning { ef, recall: 1.0 - missed / probes.len().max(1) as f64 };
            if tuning.recall >= target {
                break;
            }
        }
        Ok(tuning)
    }

    fn exact_answers(&self, probes: &[Probe]) -> Result<Vec<Vec<Hit>>> {
        let scan = |probe: &Probe| Ok(self.scan(self.prepared(&probe.vector)?, K));
        let mut scans = probes.iter().map(scan).collect::<Result<Vec<_>>>()?;
        for row in 0..self.rows() {
            for (scan, probe) in scans.iter_mut().zip(probes) {
                scan.offer(row, |row| !probe.seen.contains(&row));
            }
        }
        Ok(scans.into_iter().map(|scan| scan.top.into_best_first()).collect())
    }

    /// Like histories: a few rows blended, the first weighing most, and none of them wanted.
    fn probes(&self) -> Vec<Probe> {
        if self.rows_with_vector() == 0 {
            return Vec::new();
        }
        let mut rng = StdRng::seed_from_u64(0);
        let mut sample = std::iter::repeat_with(|| rng.random_range(0..self.rows()))
            .filter_map(|row| Some((row, self.vector(row)?)));
        (0..QUERIES)
            .map(|n| {
                let mut probe = Probe { vector: vec![0.0; self.dim()], seen: Vec::new() };
                let mut weight = 1.0;
                for (row, vector) in sample.by_ref().take(1 + n % 4) {
                    weight *= 0.5;
                    probe.vector.iter_mut().zip(vector).for_each(|(sum, x)| *sum += weight * x);
                    probe.seen.push(row);
                }
                probe
            })
            .collect()
    }
}
