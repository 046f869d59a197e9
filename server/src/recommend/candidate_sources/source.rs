//! What every candidate source does, and the sources of one request.

use anyhow::Result;
use nextup_index::{Hit, Shortlist};

use crate::store::RowSet;

/// What the `negative` items weigh together, where a history weighs 1.
pub const NEGATIVE_WEIGHT: f64 = -0.5;

/// What `explain` credits a feature to.
#[derive(Clone, Copy, PartialEq)]
pub enum FeatureKind {
    Content,
    Words,
    Visual,
    Behavior,
    Popularity,
    /// The same for all rows of a request, and so credited to nothing.
    Context,
}

#[derive(Clone, Copy)]
pub struct Feature {
    /// Stored rankers find it by this name. If its meaning changes, so must its name.
    pub name: &'static str,
    pub kind: FeatureKind,
    /// In logits, for when there are too few events to train a ranker.
    pub default_weight: f32,
}

pub trait CandidateSource {
    fn candidates(&self, _wanted: CandidateRequest) -> Result<Vec<u32>> {
        Ok(Vec::new())
    }

    /// Whether it has a reason to rank the row. A row that no source covers is left to the fallback.
    fn covers(&self, _row: u32) -> bool {
        false
    }

    /// Writes the values of its features, which are 0 until then.
    fn features(&self, rows: FeatureWriter) -> Result<()>;

    /// Whether the best rows are certain to be among its candidates.
    fn is_exact(&self) -> bool {
        false
    }

    /// For `explain`: how strongly behavior leads from an item of the history to the row.
    fn covisitation(&self, _from: u32, _row: u32) -> f32 {
        0.0
    }
}

/// What a source is asked for.
#[derive(Clone, Copy)]
pub struct CandidateRequest<'a> {
    /// The best so many should be among the candidates. A source may give more.
    pub count: usize,
    /// Every candidate must be one of these.
    pub eligible: &'a RowSet,
    /// Whether any of the request's sources covers a row.
    pub is_covered: &'a dyn Fn(u32) -> bool,
}

/// One source's columns of a table of features.
pub struct FeatureWriter<'a> {
    pub rows: &'a [u32],
    /// Each row's values, end to end.
    pub table: &'a mut [f32],
    pub width: usize,
    pub first_column: usize,
}

#[derive(Default)]
pub struct Sources<'a> {
    sources: Vec<(&'static [Feature], Box<dyn CandidateSource + 'a>)>,
}

impl Feature {
    pub const fn new(name: &'static str, kind: FeatureKind) -> Self {
        Self { name, kind, default_weight: 0.0 }
    }

    pub const fn with_default_weight(self, default_weight: f32) -> Self {
        Self { default_weight, ..self }
    }
}

impl FeatureWriter<'_> {
    /// `values` is called for each row in order, and gives one number for each of the features.
    pub fn fill<const N: usize>(self, mut values: impl FnMut(u32) -> [f32; N]) -> Result<()> {
        for (&row, cells) in self.rows.iter().zip(self.table.chunks_exact_mut(self.width)) {
            cells[self.first_column..][..N].copy_from_slice(&values(row));
        }
        Ok(())
    }
}

impl<'a> Sources<'a> {
    pub fn only(features: &'static [Feature], source: impl CandidateSource + 'a) -> Self {
        Self { sources: vec![(features, Box::new(source))] }
    }

    pub fn push(&mut self, features: &'static [Feature], source: Box<dyn CandidateSource + 'a>) {
        self.sources.push((features, source));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static [Feature], &dyn CandidateSource)> {
        self.sources.iter().map(|(features, source)| (*features, &**source as _))
    }

    pub fn features(&self) -> impl Iterator<Item = &'static Feature> {
        self.iter().flat_map(|(features, _)| features)
    }

    /// Whether there are several, which together give many times the candidates that are asked for.
    pub fn are_blended(&self) -> bool {
        self.sources.len() > 1
    }

    /// Each row once, and in order.
    pub fn candidates(&self, count: usize, eligible: &RowSet) -> Result<Vec<u32>> {
        let wanted = CandidateRequest { count, eligible, is_covered: &|row| self.cover(row) };
        let mut rows = Vec::new();
        for (_, source) in self.iter() {
            rows.extend(source.candidates(wanted)?);
        }
        rows.sort_unstable();
        rows.dedup();
        Ok(rows)
    }

    pub fn cover(&self, row: u32) -> bool {
        self.iter().any(|(_, source)| source.covers(row))
    }

    pub fn are_exact(&self) -> bool {
        self.iter().all(|(_, source)| source.is_exact())
    }

    pub fn covisitation(&self, from: u32, row: u32) -> f32 {
        self.iter().map(|(_, source)| source.covisitation(from, row)).fold(0.0, f32::max)
    }
}

/// The best `count` of the hits that score over 0, best first.
pub fn best(count: usize, hits: impl Iterator<Item = Hit>) -> impl Iterator<Item = Hit> {
    let mut best = Shortlist::new(count, Hit::LOWEST);
    hits.filter(|hit| hit.score > 0.0).for_each(|hit| best.offer(hit));
    best.into_best_first().into_iter()
}
