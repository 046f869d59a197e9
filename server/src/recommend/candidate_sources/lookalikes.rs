//! The strategy `visual`: how alike a row's picture is to those of the history.

use anyhow::Result;
use nextup_index::Metric;
use nextup_index::kernel::Kernel;

use super::source::{
    CandidateRequest, CandidateSource, Feature, FeatureKind, FeatureWriter, NEGATIVE_WEIGHT,
};
use crate::error::api_bail;
use crate::generation::SpaceName;
use crate::recommend::context::ScoringContext;
use crate::recommend::query::{RECENT_DECAY, ResolvedQuery, WeightedRow, faded};
use crate::recommend::vectors::{combine, mean, with_length};
use crate::serving::SpaceView;

pub struct Lookalikes<'a> {
    pub space: SpaceView<'a>,
    /// Of length 1.
    pub query: Vec<f32>,
    exact: bool,
}

impl<'a> Lookalikes<'a> {
    pub const FEATURES: &'static [Feature] =
        &[Feature::new("picture_similarity", FeatureKind::Visual)];

    /// `None` if no item of the query has a picture.
    pub fn new(scoring: ScoringContext<'a>, query: &ResolvedQuery) -> Result<Option<Self>> {
        let Some(space) = scoring.overlay.space(SpaceName::Image) else {
            api_bail!(
                InvalidRequest,
                "the strategy visual needs pictures, and the generation has none; re-index with --image-field"
            );
        };
        let pictured =
            query.history.entries.iter().filter(|entry| space.vector(entry.row).is_some());
        let found = Self::of(space, &faded(pictured.copied(), RECENT_DECAY), &query.negative);
        Ok(found.map(|found| Self { exact: query.exact, ..found }))
    }

    /// Towards the pictures of `wanted`, and away from those of `unwanted`.
    pub fn of(
        space: SpaceView<'a>,
        wanted: &[WeightedRow],
        unwanted: &[WeightedRow],
    ) -> Option<Self> {
        let [wanted, unwanted] = [wanted, unwanted].map(|entries| {
            mean(entries.iter().filter_map(|entry| Some((space.vector(entry.row)?, entry.weight))))
        });
        let parts = [(wanted.as_deref(), 1.0), (unwanted.as_deref(), NEGATIVE_WEIGHT)];
        let parts = parts.into_iter().filter_map(|(part, weight)| Some((part?, weight)));
        let query = with_length(&combine(Metric::Cosine, &Vec::from_iter(parts))?, 1.0)?;
        Some(Self { space, query, exact: false })
    }

    /// `None` for a row with no picture.
    pub fn cosine(&self, row: u32) -> Option<f32> {
        self.space.vector(row).map(|vector| Kernel::best().dot(&self.query, vector))
    }
}

impl CandidateSource for Lookalikes<'_> {
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let hits = self.space.nearest(&self.query, wanted.count, wanted.eligible, self.exact)?;
        Ok(hits.iter().map(|hit| hit.row).collect())
    }

    fn covers(&self, row: u32) -> bool {
        self.space.vector(row).is_some()
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        rows.fill(|row| [self.cosine(row).unwrap_or(0.0)])
    }

    fn is_exact(&self) -> bool {
        self.exact
    }
}
