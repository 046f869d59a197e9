//! The words, n-grams and attributes that a row shares with the history, in any language.

use std::rc::Rc;

use anyhow::Result;
use nextup_index::Hit;
use nextup_index::kernel::prefetch;
use rustc_hash::FxHashMap;

use super::profile::Profile;
use crate::generation::Generation;
use crate::recommend::candidate_sources::source::FeatureKind::Words;
use crate::recommend::candidate_sources::source::{
    CandidateRequest, CandidateSource, Feature, FeatureWriter, best,
};
use crate::words::SketchQuery;

pub const FEATURES: &[Feature] = &[
    Feature::new("words_of_lead", Words),
    Feature::new("words_of_recent", Words).with_default_weight(12.0),
];

/// A weaker like adds nothing that matters to the recent interest.
const STRONGEST_LIKES: usize = 5;
const CANDIDATES_EACH: usize = 3;
/// So many times the candidates are compared by their whole sketches.
const COMPARED_EACH: usize = 3;
/// The postings that are read for each candidate, of the rarest terms.
const POSTINGS_EACH: usize = 128;
/// From an item with so many likes, co-visits and vectors lead to all that words would.
const ENOUGH_LIKES: f32 = 3.0;

struct WordSignal<'a> {
    profile: Rc<Profile<'a>>,
    query: SketchQuery,
}

pub fn is_available(generation: &Generation) -> bool {
    generation.words.sketches.as_ref().is_some_and(|sketches| !sketches.is_empty())
}

pub fn open<'a>(profile: &Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>> {
    let likes = profile.recent.iter().take(STRONGEST_LIKES);
    let sketches = likes
        .filter_map(|like| Some((profile.scoring.overlay.sketch(like.row)?, like.weight as f32)));
    Ok(Box::new(WordSignal { query: SketchQuery::new(sketches), profile: profile.clone() }))
}

impl WordSignal<'_> {
    fn cosines(&self, row: u32) -> [f32; 2] {
        self.profile
            .scoring
            .overlay
            .sketch(row)
            .map_or([0.0; 2], |sketch| self.query.cosines(sketch))
    }

    /// For each eligible row, the weight of those of the query's rarest terms that it has.
    fn shared_weights(&self, wanted: CandidateRequest, postings: usize) -> FxHashMap<u32, f32> {
        let overlay = self.profile.scoring.overlay;
        let mut terms = Vec::from_iter(self.query.terms().map(|(hash, weight)| {
            let rows = overlay.rows_with_term(hash);
            (rows.size_hint().0 as f32 / weight, weight, rows)
        }));
        terms.sort_by(|a, b| a.0.total_cmp(&b.0));
        let weighted =
            terms.into_iter().flat_map(|(_, weight, rows)| rows.map(move |row| (row, weight)));
        let mut sums = FxHashMap::default();
        for (row, weight) in weighted.take(postings) {
            if wanted.eligible.contains(row) {
                *sums.entry(row).or_default() += weight;
            }
        }
        sums
    }
}

impl CandidateSource for WordSignal<'_> {
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let profile = &self.profile;
        let has_covisits = profile.scoring.behavior.popularity(profile.lead).count >= ENOUGH_LIKES;
        if has_covisits && profile.recent_query.is_some() {
            return Ok(Vec::new());
        }
        let quota = profile.quota(wanted, CANDIDATES_EACH);
        let shared = self.shared_weights(wanted, (quota * POSTINGS_EACH).min(1 << 15));
        let likely =
            best(quota * COMPARED_EACH, shared.into_iter().map(|(row, score)| Hit { row, score }));
        let hits = likely.map(|hit| Hit { score: self.cosines(hit.row)[1], ..hit });
        Ok(best(quota, hits).map(|hit| hit.row).collect())
    }

    fn covers(&self, row: u32) -> bool {
        self.cosines(row)[1] > 0.0
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        let (overlay, mut ahead) = (self.profile.scoring.overlay, rows.rows.iter().skip(4));
        rows.fill(|row| {
            if let Some(sketch) = ahead.next().and_then(|&later| overlay.sketch(later)) {
                prefetch(bytemuck::bytes_of(sketch));
            }
            self.cosines(row)
        })
    }
}
