//! The score of the sequence model, which alone is the strategy `sequence`.

use anyhow::Result;
use nextup_index::Hit;
use nextup_index::kernel::Kernel;
use nextup_model::Model;

use super::source::{
    CandidateRequest, CandidateSource, Feature, FeatureKind, FeatureWriter, NEGATIVE_WEIGHT,
};
use super::trained_model::is_scanned;
use crate::recommend::context::ScoringContext;
use crate::recommend::query::ResolvedQuery;
use crate::recommend::vectors::{add_scaled, mean};
use crate::serving::SpaceView;
use crate::store::RowSet;

pub struct SequenceScore<'a> {
    pub model: Model<'a>,
    space: SpaceView<'a>,
    query: Vec<f32>,
    exact: bool,
}

impl<'a> SequenceScore<'a> {
    pub const FEATURES: &'static [Feature] =
        &[Feature::new("sequence_score", FeatureKind::Behavior)];

    /// `None` if the model knows no item of the history.
    pub fn new(scoring: ScoringContext<'a>, query: &ResolvedQuery) -> Option<Self> {
        let (model, space) = scoring.overlay.sequence()?;
        Some(Self {
            model: model.model(None),
            space,
            query: query.sequence_query.clone()?,
            exact: query.exact,
        })
    }

    /// Away from the request's `negative` items.
    pub fn steered(mut self, query: &ResolvedQuery) -> Self {
        let vectors =
            query.negative.iter().filter_map(|one| Some((self.space.vector(one.row)?, 1.0)));
        if let Some(negative) = mean(vectors) {
            self.query =
                self.model.as_scored(add_scaled(&self.query, &negative, NEGATIVE_WEIGHT as f32));
        }
        self
    }

    /// Before the model's scale.
    pub fn of(&self, row: u32) -> Option<f32> {
        self.space.vector(row).map(|vector| Kernel::best().dot(&self.query, vector))
    }

    /// The best first.
    pub fn best(&self, count: usize, eligible: &RowSet) -> Result<Vec<Hit>> {
        let scans = self.exact || is_scanned(eligible.count(), self.model.dim);
        Ok(self.space.nearest(&self.query, count, eligible, scans)?)
    }
}

impl CandidateSource for SequenceScore<'_> {
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        Ok(self.best(wanted.count, wanted.eligible)?.iter().map(|hit| hit.row).collect())
    }

    fn covers(&self, row: u32) -> bool {
        self.space.vector(row).is_some()
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        rows.fill(|row| [self.of(row).unwrap_or(f32::NAN)])
    }

    fn is_exact(&self) -> bool {
        self.exact
    }
}
