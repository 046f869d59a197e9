//! The strategy `auto` where no events bear on a request: the model's score, plus the words that a
//! row shares with the history and with `text`. A row that shares none keeps the model's score.

use anyhow::Result;

use super::shared_words::{CANDIDATES_EACH, SharedWords, WORDS_OVER_VECTORS};
use super::similarity::Similarity;
use super::source::{CandidateRequest, CandidateSource, Feature, FeatureKind, FeatureWriter};
use super::text_match::TextMatch;
use crate::recommend::context::ScoringContext;
use crate::recommend::query::{RECENT_DECAY, ResolvedQuery, Strategy, faded};

/// Beside `text` or `vector`, so that the history's words cannot outweigh what is asked for.
const STEERED_WEIGHT: f32 = 0.5;
/// Shared words lift rows that are not quite the nearest.
const MORE_NEAREST: usize = 40;
/// Without vectors, popularity breaks the ties.
const POPULARITY_WEIGHT: f32 = 1e-3;

pub struct SimilarityAndWords<'a> {
    scoring: ScoringContext<'a>,
    similarity: Option<Similarity<'a>>,
    /// With its weight.
    history: Option<(SharedWords<'a>, f32)>,
    text: Option<TextMatch<'a>>,
}

impl<'a> SimilarityAndWords<'a> {
    /// The score is their sum.
    pub const FEATURES: &'static [Feature] = &[
        Similarity::FEATURES[0],
        Feature::new("words_of_history", FeatureKind::Words),
        TextMatch::FEATURES[0],
        Feature::new("popularity", FeatureKind::Popularity),
    ];

    /// `None` if the query has no words to go by, or asks for the model alone.
    pub fn new(scoring: ScoringContext<'a>, query: &'a ResolvedQuery) -> Result<Option<Self>> {
        if query.strategy != Strategy::Auto {
            return Ok(None);
        }
        let mut likes = faded(query.history.likes(), RECENT_DECAY);
        likes.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        let shared = Some(SharedWords::new(scoring.overlay, &likes)).filter(|s| !s.is_empty());
        if shared.is_none() && query.text_matches.is_none() {
            return Ok(None);
        }
        let similarity = Similarity::new(scoring, query)?;
        let unit = similarity.as_ref().map_or(1.0, Similarity::score_of_parallel);
        let is_steered = query.text_matches.is_some() || !query.vectors.is_empty();
        let weight = unit * if is_steered { STEERED_WEIGHT } else { WORDS_OVER_VECTORS };
        let text = query.text_matches.as_ref().map(|matches| {
            let query = similarity.as_ref().map(|similarity| similarity.query.clone());
            TextMatch { scoring, matches, weight: unit, query }
        });
        Ok(Some(Self { scoring, similarity, history: shared.map(|words| (words, weight)), text }))
    }

    fn words(&self, row: u32) -> [f32; 2] {
        [
            self.history.as_ref().map_or(0.0, |(words, weight)| weight * words.cosines(row)[1]),
            self.text.as_ref().map_or(0.0, |text| text.score(row)),
        ]
    }
}

impl CandidateSource for SimilarityAndWords<'_> {
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let (CandidateRequest { count, eligible, .. }, mut rows) = (wanted, Vec::new());
        if let Some(similarity) = &self.similarity {
            let more = CandidateRequest { count: count + MORE_NEAREST, ..wanted };
            rows.extend(similarity.candidates(more)?);
        }
        if let Some((words, _)) = &self.history {
            rows.extend(words.candidates(count * CANDIDATES_EACH, eligible));
        }
        if let Some(text) = &self.text {
            rows.extend(text.candidates(wanted)?);
        }
        Ok(rows)
    }

    fn covers(&self, row: u32) -> bool {
        self.similarity.as_ref().is_some_and(|similarity| similarity.covers(row))
            || self.words(row) != [0.0; 2]
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        let popularity = |row| self.scoring.behavior.popularity(row).score().ln_1p();
        rows.fill(|row| {
            let [of_history, of_text] = self.words(row);
            match &self.similarity {
                Some(similarity) => [similarity.score(row), of_history, of_text, 0.0],
                None => [0.0, of_history, of_text, POPULARITY_WEIGHT * popularity(row)],
            }
        })
    }
}
