//! Measures the graph against exact search, and picks the beam that an index needs.

use rand::prelude::*;
use rayon::prelude::*;

use crate::effort::FEWEST_TO_SIFT;
use crate::kernel::{BATCH, Kernel};
use crate::scan::Sieve;
use crate::{Beam, Effort, Hit, Index, Result};

const K: usize = 10;
const QUERIES: usize = 600;
const BEAMS: [usize; 21] = [
    32, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 448, 512, 640, 768, 1024, 1280, 1536, 2048,
    3072, 4096,
];
const LEAST_ROUGH_RECALL: f64 = 0.95;
/// Signs are tried with the codes of one row in so many. Among more rows the nearest stand out more,
/// and a finer sieve does as well.
const TRIED_SIEVE: usize = 10;
/// Of the range in which the margin lies.
const HALVINGS: usize = 8;
/// The queries that share one pass over the codes.
const SCANS_AT_ONCE: usize = 32;

/// The share of `exact` that `found` matches. A hit that ties with the last exact one counts.
pub fn recall(found: &[Hit], exact: &[Hit]) -> f64 {
    let Some(last) = exact.last() else { return 1.0 };
    found.iter().filter(|hit| hit.score >= last.score).count() as f64 / exact.len() as f64
}

#[derive(Clone, Copy, Debug)]
pub struct BeamTuning {
    pub beam: Beam,
    /// Recall@10 with that beam.
    pub recall: f64,
}

#[derive(Clone, Copy)]
struct Trial {
    tuning: BeamTuning,
    visits: usize,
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

    /// The narrowest beam whose recall@10 reaches `target`, or else the widest that was tried. It
    /// gets a margin if that reaches the same with less work.
    pub fn tune_on(&self, probes: &[Probe], target: f64) -> Result<BeamTuning> {
        let exact = probes.par_chunks(SCANS_AT_ONCE).map(|probes| self.exact_answers(probes));
        let exact = exact.collect::<Result<Vec<_>>>()?.concat();
        let try_out = |beam| self.try_out(beam, probes, &exact);
        let mut plain = try_out(Beam::of_width(BEAMS[0]))?;
        for &ef in &BEAMS[1..] {
            if plain.tuning.recall < target {
                plain = try_out(Beam::of_width(ef))?;
            }
        }
        plain.tuning.beam.sifts = self.signs_suffice(probes)?;
        let mut best = plain;
        if plain.tuning.recall < target || plain.visits == 0 {
            return Ok(plain.tuning);
        }
        // Scores are on the model's scale. No gap between two is likely to be wider than this.
        let length = |probe| self.prepared(probe).map(|q| Kernel::best().dot(&q, &q).sqrt());
        let (mut narrow, mut wide) = (0.0, 0.0);
        for (probe, hits) in probes.iter().zip(&exact) {
            let best_score = hits.first().map_or(0.0, |hit| hit.score.abs());
            wide +=
                best_score / length(&probe.vector)?.max(f32::MIN_POSITIVE) / probes.len() as f32;
        }
        for _ in 0..HALVINGS {
            let margin = f32::midpoint(narrow, wide);
            let trial = try_out(Beam { margin: Some(margin), ..plain.tuning.beam })?;
            *(if trial.tuning.recall < target { &mut narrow } else { &mut wide }) = margin;
            if trial.tuning.recall >= target && trial.visits < best.visits {
                best = trial;
            }
        }
        Ok(best.tuning)
    }

    /// Whether rough scans miss little, under the narrowest filter for which they are used.
    fn signs_suffice(&self, probes: &[Probe]) -> Result<bool> {
        let step = self.rows() / FEWEST_TO_SIFT as u32;
        if step == 0 || !self.header.has_signs {
            return Ok(false);
        }
        let found_share = |probe: &Probe| {
            let filter = |row: u32| row.is_multiple_of(step) && !probe.seen.contains(&row);
            let (query, passing) = (self.prepared(&probe.vector)?, (self.rows() / step) as usize);
            let sieve = Sieve { k: 2 * K, passing, kept: passing / TRIED_SIEVE };
            let rough = self.scan_roughly(&query, sieve, &filter).unwrap_or_default();
            let exact = self.scan(query, K).exact(self.rows(), &filter);
            let is_found = |hit: &&Hit| rough.iter().any(|other| other.row == hit.row);
            Ok(exact.iter().filter(is_found).count() as f64 / K as f64)
        };
        let probes = &probes[..probes.len().min(SCANS_AT_ONCE)];
        let sum: f64 = probes.par_iter().map(found_share).sum::<Result<_>>()?;
        Ok(sum > LEAST_ROUGH_RECALL * probes.len() as f64)
    }

    fn try_out(&self, beam: Beam, probes: &[Probe], exact: &[Vec<Hit>]) -> Result<Trial> {
        let answer = |probe: &Probe| {
            let is_unseen = |row| !probe.seen.contains(&row);
            self.search_counting(&probe.vector, K, Effort::Auto(beam), &is_unseen)
        };
        let found = probes.par_iter().map(answer).collect::<Result<Vec<_>>>()?;
        let missed: f64 = found.iter().zip(exact).map(|((a, _), b)| 1.0 - recall(a, b)).sum();
        Ok(Trial {
            tuning: BeamTuning { beam, recall: 1.0 - missed / probes.len().max(1) as f64 },
            visits: found.iter().map(|(_, visits)| visits).sum(),
        })
    }

    fn exact_answers(&self, probes: &[Probe]) -> Result<Vec<Vec<Hit>>> {
        let scan = |probe: &Probe| Ok(self.scan(self.prepared(&probe.vector)?, K));
        let mut scans = probes.iter().map(scan).collect::<Result<Vec<_>>>()?;
        for start in (0..self.rows()).step_by(BATCH) {
            let rows: [u32; BATCH] = std::array::from_fn(|at| start.saturating_add(at as u32));
            let rows = &rows[..BATCH.min((self.rows() - start) as usize)];
            for (scan, probe) in scans.iter_mut().zip(probes) {
                scan.offer(rows, |row| !probe.seen.contains(&row));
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
