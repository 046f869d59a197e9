//! Opens an index and searches it.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use crate::Result;
use crate::codes::{Codes, Query, code_width};
use crate::files::{self, Header, Metric};
use crate::graph::{self, DEGREE};
use crate::mapped::{Mapped, row_of};
use crate::top::{Hit, Top};
use crate::walk::{Goal, Walker};

/// Rows that a scan scores in the time that a walk, jumping about in memory, scores one.
const WALK_COST: usize = 3;
/// Rows that a walk scores for each place in its beam, at least.
const VISITS_PER_EF: usize = 8;
/// Bounds the working memory of a walk to 3 MiB, beside one bit a row.
const MAX_VISITS: usize = 120_000;
const FILTER_SAMPLE: u32 = 64;

/// Shared by all indexes, so there are only as many as there have been searches at once.
static IDLE_WALKERS: Mutex<Vec<Walker>> = Mutex::new(Vec::new());

/// Says which rows a search may return.
pub trait RowFilter: Fn(u32) -> bool {}

impl<F: Fn(u32) -> bool> RowFilter for F {}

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
    header: Header,
    vectors: Mapped<f32>,
    codes: Mapped<i8>,
    scales: Mapped<f32>,
    edges: Mapped<u32>,
    entries: Mapped<u32>,
    twins: Mapped<u32>,
}

impl Index {
    /// Checks the header and the length of each file, and reads none of the rows.
    pub fn open(folder: &Path) -> Result<Self> {
        let header = Header::read(folder)?;
        let rows = header.rows as usize;
        Ok(Self {
            vectors: Mapped::open(&folder.join(files::VECTORS), rows * header.dim)?,
            codes: Mapped::open(&folder.join(files::CODES), rows * code_width(header.dim))?,
            scales: Mapped::open(&folder.join(files::SCALES), rows)?,
            edges: Mapped::open(&folder.join(files::EDGES), rows * DEGREE)?,
            entries: Mapped::open(&folder.join(files::ENTRIES), header.entries)?,
            twins: Mapped::open(&folder.join(files::TWINS), rows)?,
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
        let mut prepared = vec![0.0; self.dim()];
        self.metric().prepare(query, &mut prepared)?;
        let search = Search {
            query: self.header.quantizer.query(prepared),
            vectors: &self.vectors,
            codes: self.codes(),
            twins: &self.twins,
            filter,
            k,
        };
        let planned = |ef, share| {
            let (beam, max_visits) = self.plan_walk(beam_for(k, ef), share)?;
            self.walk(&search, beam, max_visits)
        };
        let walked = match effort {
            Effort::Exact => None,
            Effort::Graph { ef } => self.walk(&search, beam_for(k, ef), usize::MAX),
            Effort::Auto { ef } => planned(ef, self.share_passing(&search.filter)),
            Effort::Among { ef, rows } => {
                planned(ef, (rows as f64 / f64::from(self.rows())).min(1.0))
            }
        };
        Ok(walked.unwrap_or_else(|| search.scan(self.rows())))
    }

    fn share_passing(&self, filter: &impl RowFilter) -> f64 {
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
        search: &Search<impl RowFilter>,
        beam: usize,
        max_visits: usize,
    ) -> Option<Vec<Hit>> {
        let idle = || IDLE_WALKERS.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = idle().pop();
        let mut walker = reused.unwrap_or_else(|| Walker::new(0));
        walker.cover(self.rows() as usize);
        let found = walker.walk(&self.edges, &self.entries, search, beam, max_visits);
        idle().push(walker);
        found.map(|found| search.rescore(&found))
    }

    fn codes(&self) -> Codes<'_> {
        Codes::new(&self.codes, &self.scales, self.dim())
    }
}

/// Recall at the end of a long list falls unless the beam reaches well past it.
fn beam_for(k: usize, ef: usize) -> usize {
    ef.max(k.saturating_mul(2))
}

struct Search<'a, F> {
    query: Query,
    vectors: &'a [f32],
    codes: Codes<'a>,
    twins: &'a [u32],
    filter: F,
    k: usize,
}

impl<F: RowFilter> Search<'_, F> {
    /// Exact, yet it reads the full vector only of rows whose code leaves them a chance.
    fn scan(&self, rows: u32) -> Vec<Hit> {
        let mut top = Top::new(self.k);
        for row in (0..rows).filter(|&row| (self.filter)(row) && self.codes.has(row)) {
            if let Some(score) = self.score_if_contender(row, self.score(row), &top) {
                top.offer(Hit { row, score });
            }
        }
        top.into_best_first()
    }

    fn rescore(&self, found: &[Hit]) -> Vec<Hit> {
        let mut top = Top::new(self.k);
        for hit in found {
            if let Some(score) = self.score_if_contender(hit.row, hit.score, &top) {
                self.passing_twins(hit.row).for_each(|row| top.offer(Hit { row, score }));
            }
        }
        top.into_best_first()
    }

    #[inline]
    fn score_if_contender(&self, row: u32, estimate: f32, top: &Top) -> Option<f32> {
        let vector = &self.query.vector;
        (self.codes.ceiling(&self.query, row, estimate) >= top.threshold())
            .then(|| self.codes.kernel.dot(vector, row_of(self.vectors, vector.len(), row)))
    }

    #[inline]
    fn passing_twins(&self, row: u32) -> impl Iterator<Item = u32> {
        graph::with_twins(self.twins, row).filter(|&row| (self.filter)(row))
    }
}

impl<F: RowFilter> Goal for Search<'_, F> {
    #[inline]
    fn prefetch(&self, row: u32) {
        self.codes.prefetch(row);
    }

    #[inline]
    fn score(&self, row: u32) -> f32 {
        self.codes.estimate(&self.query, row)
    }

    #[inline]
    fn accepts(&self, row: u32) -> bool {
        self.codes.has(row) && ((self.filter)(row) || self.passing_twins(row).next().is_some())
    }
}
