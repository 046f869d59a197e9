//! Opens an index and searches it.

use std::path::Path;

use parking_lot::Mutex;

use crate::Result;
use crate::codes::{Codes, code_width};
use crate::files::{self, Header, Metric};
use crate::graph::DEGREE;
use crate::mapped::{Mapped, row_of};
use crate::search::{RowFilter, Scan, Walk};
use crate::sketch::{Estimator, Node, sketch_width};
use crate::top::{Hit, Top};
use crate::walk::Walker;

/// Rows that a scan scores in the time that a walk, jumping about in memory, scores one.
const WALK_COST: usize = 3;
/// Rows that a walk scores for each slot of its beam, at least.
const VISITS_PER_EF: usize = 8;
/// Bounds the working memory of a walk to 3 MiB, beside one bit a row.
const MAX_VISITS: usize = 120_000;
const FILTER_SAMPLE: u32 = 64;

/// Shared by all indexes, so there are only as many as there have been searches at once.
static IDLE_WALKERS: Mutex<Vec<Walker>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Scan every row.
    Exact,
    /// Walk the graph with a beam of `ef`, unless a scan would be as quick.
    Auto { ef: usize },
    /// The same, for a filter that is known to pass this many rows.
    Among { ef: usize, rows: usize },
    /// Walk the graph whatever it costs, for measuring the graph itself.
    Graph { ef: usize },
}

pub struct Index {
    pub(crate) header: Header,
    /// These are by row.
    vectors: Mapped<f32>,
    codes: Mapped<i8>,
    scales: Mapped<f32>,
    duplicates: Mapped<u32>,
    /// These are by node, in an order in which near ones lie together.
    pub(crate) nodes: Mapped<Node>,
    sketches: Mapped<i8>,
    pub(crate) edges: Mapped<u32>,
    pub(crate) entries: Mapped<u32>,
}

impl Index {
    /// Checks the header and the length of each file, and reads none of the rows.
    pub fn open(folder: &Path) -> Result<Self> {
        let header = Header::read(folder)?;
        let (rows, nodes, dim) = (header.rows as usize, header.nodes as usize, header.dim);
        let file = |name| folder.join(name);
        Ok(Self {
            vectors: Mapped::open(&file(files::VECTORS), rows * dim)?,
            codes: Mapped::open(&file(files::CODES), rows * code_width(dim))?.on_huge_pages(),
            scales: Mapped::open(&file(files::SCALES), rows)?,
            duplicates: Mapped::open(&file(files::DUPLICATES), rows)?,
            nodes: Mapped::open(&file(files::NODES), nodes)?.on_huge_pages(),
            sketches: Mapped::open(&file(files::SKETCHES), nodes * sketch_width(dim))?
                .on_huge_pages(),
            edges: Mapped::open(&file(files::EDGES), nodes * DEGREE)?.on_huge_pages(),
            entries: Mapped::open(&file(files::ENTRIES), header.entries)?,
            header,
        })
    }

    pub fn dim(&self) -> usize {
        self.header.dim
    }

    pub fn metric(&self) -> Metric {
        self.header.metric
    }

    pub fn rows(&self) -> u32 {
        self.header.rows
    }

    pub fn rows_with_vector(&self) -> u32 {
        self.header.vectors
    }

    /// The row's vector, which under cosine has length 1 or 0.
    pub fn vector(&self, row: u32) -> Option<&[f32]> {
        self.codes().has(row).then(|| row_of(&self.vectors, self.dim(), row))
    }

    /// The best `k` rows that pass `filter`, best first, with scores at full precision. There are
    /// fewer only if fewer pass.
    pub fn search(
        &self,
        query: &[f32],
        k: usize,
        effort: Effort,
        filter: impl RowFilter,
    ) -> Result<Vec<Hit>> {
        let query = self.prepared(query)?;
        let plan = match effort {
            Effort::Exact => None,
            Effort::Graph { ef } => Some((beam_for(k, ef), usize::MAX)),
            Effort::Auto { ef } => self.plan_walk(beam_for(k, ef), self.selectivity(&filter)),
            Effort::Among { ef, rows } => {
                self.plan_walk(beam_for(k, ef), (rows as f64 / f64::from(self.rows())).min(1.0))
            }
        };
        Ok(plan.and_then(|plan| self.walk(&query, k, plan, &filter)).unwrap_or_else(|| {
            let mut scan = self.scan(query, k);
            scan.offer_all(self.rows(), filter);
            scan.top.into_best_first()
        }))
    }

    pub(crate) fn prepared(&self, query: &[f32]) -> Result<Vec<f32>> {
        let mut prepared = vec![0.0; self.dim()];
        self.metric().prepare(query, &mut prepared)?;
        Ok(prepared)
    }

    pub(crate) fn scan(&self, prepared: Vec<f32>, k: usize) -> Scan<'_> {
        let query = self.header.quantizer.query(prepared);
        Scan { query, codes: self.codes(), vectors: &self.vectors, top: Top::new(k) }
    }

    fn selectivity(&self, filter: &impl RowFilter) -> f64 {
        // The golden ratio spreads the sample so that it cannot fall in step with a pattern.
        let sampled =
            |n: u32| (u64::from(n.wrapping_mul(0x9E37_79B9)) * u64::from(self.rows())) >> 32;
        let passing = (0..FILTER_SAMPLE.min(self.rows())).filter(|&n| filter(sampled(n) as u32));
        passing.count() as f64 / f64::from(FILTER_SAMPLE)
    }

    /// The beam under a filter that passes this share of the rows, and how far the walk may go
    /// before a scan would have been quicker; `None` if it is bound to.
    fn plan_walk(&self, beam: usize, share: f64) -> Option<(usize, usize)> {
        // A filter may rule out all that is near the query, and far rows are harder to find.
        let beam = (beam as f64 / share.max(0.5)) as usize;
        let scan_cost = f64::from(self.rows_with_vector()) * share / WALK_COST as f64;
        let expected_visits = beam as f64 * VISITS_PER_EF as f64 / share;
        (expected_visits < scan_cost).then(|| (beam, (2 * scan_cost as usize).min(MAX_VISITS)))
    }

    fn walk(
        &self,
        query: &[f32],
        k: usize,
        (beam, max_visits): (usize, usize),
        filter: &impl RowFilter,
    ) -> Option<Vec<Hit>> {
        let estimator = Estimator::new(&self.header.quantizer, &self.sketches, &self.nodes, query);
        let target =
            Walk { query, estimator, vectors: &self.vectors, duplicates: &self.duplicates, filter };
        let idle = || IDLE_WALKERS.lock();
        let mut walker = idle().pop().unwrap_or_default();
        let found = walker.walk(&self.edges, &self.entries, &target, beam, max_visits);
        idle().push(walker);
        found.map(|found| target.rescore(&found, k))
    }

    fn codes(&self) -> Codes<'_> {
        Codes::new(&self.codes, &self.scales, self.dim())
    }
}

/// Recall at the end of a long list falls unless the beam reaches well past it.
fn beam_for(k: usize, ef: usize) -> usize {
    ef.max(k.saturating_mul(2))
}
