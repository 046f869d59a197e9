//! Buy again, for a request whose eligible rows are all in its history.

use anyhow::Result;
use nextup_index::Hit;

use super::source::{CandidateRequest, CandidateSource, Feature, FeatureKind, FeatureWriter, best};
use crate::behavior::Behavior;
use crate::recommend::query::Repurchases;

/// Popularity does little more than break ties.
const POPULARITY_POWER: f32 = 0.05;
const LEAST_SCORE: f32 = 1e-18;

pub struct Repurchase<'a> {
    pub behavior: &'a Behavior,
    pub repurchases: &'a Repurchases,
}

impl Repurchase<'_> {
    pub const FEATURES: &'static [Feature] = &[Feature::new("repurchase", FeatureKind::Behavior)];

    fn score(&self, row: u32) -> f32 {
        let own = self.repurchases.score(row).unwrap_or(0.0).max(LEAST_SCORE);
        own * (1.0 + self.behavior.popularity(row).score()).powf(POPULARITY_POWER)
    }
}

impl CandidateSource for Repurchase<'_> {
    fn candidates(
        &self,
        CandidateRequest { count, eligible, .. }: CandidateRequest,
    ) -> Result<Vec<u32>> {
        let hits = eligible.iter().map(|row| Hit { row, score: self.score(row) });
        Ok(best(count, hits).map(|hit| hit.row).collect())
    }

    fn covers(&self, _: u32) -> bool {
        true
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        rows.fill(|row| [self.score(row)])
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn covisitation(&self, from: u32, row: u32) -> f32 {
        f32::from(from == row)
    }
}
