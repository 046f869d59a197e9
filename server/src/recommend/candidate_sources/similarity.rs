//! The strategy `model`, for a model that only has vectors of items: their score for one query.

use anyhow::Result;
use nextup_index::kernel::Kernel;

use super::source::{
    CandidateRequest, CandidateSource, Feature, FeatureKind, FeatureWriter, NEGATIVE_WEIGHT,
};
use crate::recommend::context::ScoringContext;
use crate::recommend::query::{RECENT_DECAY, ResolvedQuery, faded, mean_vector};
use crate::recommend::vectors::combine;

pub struct Similarity<'a> {
    scoring: ScoringContext<'a>,
    pub(super) query: Vec<f32>,
    /// The query as the index's metric takes it.
    prepared: Vec<f32>,
    exact: bool,
}

impl<'a> Similarity<'a> {
    pub const FEATURES: &'static [Feature] = &[Feature::new("similarity", FeatureKind::Content)];

    /// `None` if nothing in the query has a vector.
    pub fn new(scoring: ScoringContext<'a>, query: &ResolvedQuery) -> Result<Option<Self>> {
        let (overlay, exact) = (scoring.overlay, query.exact);
        let metric = overlay.generation().index.metric();
        let with_vector = query.history.entries.iter().filter(|e| overlay.vector(e.row).is_some());
        let history = mean_vector(overlay, &faded(with_vector.copied(), RECENT_DECAY));
        let negative = mean_vector(overlay, &query.negative);
        let wanted = history.iter().chain(&query.vectors).map(|part| (&part[..], 1.0));
        let unwanted = negative.as_deref().map(|part| (part, NEGATIVE_WEIGHT));
        let Some(query) = combine(metric, &Vec::from_iter(wanted.chain(unwanted))) else {
            return Ok(None);
        };
        let mut prepared = vec![0.0; query.len()];
        metric.prepare(&query, &mut prepared)?;
        Ok(Some(Self { scoring, query, prepared, exact }))
    }

    /// 0 for a row with no vector.
    pub(super) fn score(&self, row: u32) -> f32 {
        let score = |vector| Kernel::best().dot(&self.prepared, vector);
        self.scoring.overlay.vector(row).map_or(0.0, score)
    }

    /// What a vector of the usual length scores if it points the query's way.
    pub(super) fn score_of_parallel(&self) -> f32 {
        Kernel::best().dot(&self.prepared, &self.prepared).sqrt() * self.scoring.blend.vector_length
    }
}

impl CandidateSource for Similarity<'_> {
    fn candidates(
        &self,
        CandidateRequest { count, eligible, .. }: CandidateRequest,
    ) -> Result<Vec<u32>> {
        Ok(self.scoring.nearest(&self.query, count, eligible, self.exact)?)
    }

    fn covers(&self, row: u32) -> bool {
        self.scoring.overlay.vector(row).is_some()
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        rows.fill(|row| [self.score(row)])
    }

    fn is_exact(&self) -> bool {
        self.exact
    }
}
