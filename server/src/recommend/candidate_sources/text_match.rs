//! The rows that have the words of a request's `text`. It finds a model number or a brand, which
//! vectors blur, and it needs no text encoder.

use anyhow::Result;

use super::similarity::Similarity;
use super::source::{CandidateRequest, CandidateSource, Feature, FeatureKind, FeatureWriter};
use crate::recommend::context::ScoringContext;
use crate::recommend::query::TextMatches;

const CANDIDATES_EACH: usize = 4;
/// Without vectors, popularity breaks the ties.
const POPULARITY_WEIGHT: f32 = 1e-3;

pub struct TextMatch<'a> {
    pub scoring: ScoringContext<'a>,
    pub matches: &'a TextMatches,
    /// What a row with all of the words gets.
    pub weight: f32,
    /// Among rows that have the same words, the nearest to this are the candidates.
    pub query: Option<Vec<f32>>,
}

/// The model's score plus that of the words, for a request with no history to blend.
pub struct TextSearch<'a> {
    words: TextMatch<'a>,
    similarity: Option<Similarity<'a>>,
}

impl TextMatch<'_> {
    pub const FEATURES: &'static [Feature] = &[Feature::new("words_of_text", FeatureKind::Words)];

    fn score(&self, row: u32) -> f32 {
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

impl<'a> TextSearch<'a> {
    /// The score is their sum.
    pub const FEATURES: &'static [Feature] = &[
        Similarity::FEATURES[0],
        TextMatch::FEATURES[0],
        Feature::new("popularity", FeatureKind::Popularity),
    ];

    /// All of the words count as much as a cosine of 1 does.
    pub fn new(
        scoring: ScoringContext<'a>,
        matches: &'a TextMatches,
        similarity: Option<Similarity<'a>>,
    ) -> Self {
        let weight = similarity.as_ref().map_or(1.0, Similarity::score_of_parallel);
        let query = similarity.as_ref().map(|similarity| similarity.query.clone());
        Self { words: TextMatch { scoring, matches, weight, query }, similarity }
    }
}

impl CandidateSource for TextSearch<'_> {
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let nearest = self.similarity.as_ref().map(|source| source.candidates(wanted));
        Ok([self.words.candidates(wanted)?, nearest.transpose()?.unwrap_or_default()].concat())
    }

    fn covers(&self, row: u32) -> bool {
        self.similarity.as_ref().is_some_and(|source| source.covers(row)) || self.words.covers(row)
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        let popularity = |row| self.words.scoring.behavior.popularity(row).score().ln_1p();
        rows.fill(|row| match &self.similarity {
            Some(similarity) => [similarity.score(row), self.words.score(row), 0.0],
            None => [0.0, self.words.score(row), POPULARITY_WEIGHT * popularity(row)],
        })
    }
}
