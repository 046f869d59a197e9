//! The rows that have the words of a request's `text`. It finds a model number or a brand, which
//! vectors blur, and it needs no text encoder.

use anyhow::Result;

use super::source::{CandidateRequest, CandidateSource, Feature, FeatureKind, FeatureWriter};
use crate::recommend::context::ScoringContext;
use crate::recommend::query::TextMatches;

const CANDIDATES_EACH: usize = 4;

pub struct TextMatch<'a> {
    pub scoring: ScoringContext<'a>,
    pub matches: &'a TextMatches,
    /// What a row with all of the words gets.
    pub weight: f32,
    /// Among rows that have the same words, the nearest to this are the candidates.
    pub query: Option<Vec<f32>>,
}

impl TextMatch<'_> {
    pub const FEATURES: &'static [Feature] = &[Feature::new("words_of_text", FeatureKind::Words)];

    pub fn score(&self, row: u32) -> f32 {
        self.weight * self.matches.score(row)
    }
}

impl CandidateSource for TextMatch<'_> {
    /// It narrows the rows by one match after another, the most telling first. A match that leaves
    /// only a few gives them all.
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let (quota, mut rows) = (wanted.count * CANDIDATES_EACH, Vec::new());
        let mut narrowest = None;
        for (_, matching) in &self.matches.0 {
            let narrower = matching.clone().and(narrowest.as_ref().unwrap_or(wanted.eligible));
            if narrower.count() <= quota {
                rows.extend(narrower.iter());
            } else {
                narrowest = Some(narrower);
            }
        }
        if let Some(tied) = narrowest {
            rows.extend(self.scoring.most_popular(&tied, quota));
            if let Some(query) = &self.query {
                rows.extend(self.scoring.nearest(query, quota, &tied, false)?);
            }
        }
        Ok(rows)
    }

    fn covers(&self, row: u32) -> bool {
        self.matches.score(row) > 0.0
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        rows.fill(|row| [self.score(row)])
    }
}
