//! How alike a row's words and attributes are to those of the history.

use std::rc::Rc;

use anyhow::Result;
use nextup_index::kernel::prefetch;

use super::content::RECENT_WEIGHT;
use super::profile::Profile;
use crate::generation::Generation;
use crate::recommend::candidate_sources::shared_words::{
    CANDIDATES_EACH, SharedWords, WORDS_OVER_VECTORS,
};
use crate::recommend::candidate_sources::source::FeatureKind::Words;
use crate::recommend::candidate_sources::source::{
    CandidateRequest, CandidateSource, Feature, FeatureWriter,
};

pub const FEATURES: &[Feature] = &[
    Feature::new("words_of_lead", Words),
    Feature::new("words_of_recent", Words).with_default_weight(WORDS_OVER_VECTORS * RECENT_WEIGHT),
];

/// From an item with so many likes, co-visits and vectors give enough candidates.
const ENOUGH_LIKES: f32 = 3.0;

struct WordSignal<'a> {
    profile: Rc<Profile<'a>>,
    words: SharedWords<'a>,
}

pub fn is_available(generation: &Generation) -> bool {
    generation.words.sketches.as_ref().is_some_and(|sketches| !sketches.is_empty())
}

pub fn open<'a>(profile: &Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>> {
    let words = SharedWords::new(profile.scoring.overlay, &profile.recent);
    Ok(Box::new(WordSignal { words, profile: profile.clone() }))
}

impl CandidateSource for WordSignal<'_> {
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let profile = &self.profile;
        let has_covisits = profile.scoring.behavior.popularity(profile.lead).count >= ENOUGH_LIKES;
        if has_covisits && profile.recent_query.is_some() {
            return Ok(Vec::new());
        }
        Ok(self.words.candidates(profile.quota(wanted, CANDIDATES_EACH), wanted.eligible))
    }

    fn covers(&self, row: u32) -> bool {
        self.words.cosines(row)[1] > 0.0
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        let (overlay, mut ahead) = (self.profile.scoring.overlay, rows.rows.iter().skip(4));
        rows.fill(|row| {
            if let Some(sketch) = ahead.next().and_then(|&later| overlay.sketch(later)) {
                prefetch(bytemuck::bytes_of(sketch));
            }
            self.words.cosines(row)
        })
    }
}
