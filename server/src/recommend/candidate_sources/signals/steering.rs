//! What `text`, `vector`, `negative` and dislikes say about a row. A log has too few of them to
//! learn from, so these features are logits, which are added to the ranker's.

use std::rc::Rc;

use anyhow::Result;
use nextup_index::kernel::Kernel;
use rustc_hash::FxHashMap;

use super::profile::{Profile, VECTOR_WEIGHT};
use crate::behavior::log_strength;
use crate::recommend::candidate_sources::source::{
    CandidateSource, Feature, FeatureKind, FeatureWriter,
};
use crate::recommend::candidate_sources::text_match::TextMatch;

pub const FEATURES: &[Feature] = &[
    Feature::new("steering_by_content", FeatureKind::Content),
    Feature::new("steering_by_covisits", FeatureKind::Behavior),
];

struct Steering<'a> {
    profile: Rc<Profile<'a>>,
    /// How strongly co-visits lead to a row from what is unwanted.
    covisits: FxHashMap<u32, f32>,
}

pub fn open<'a>(profile: &Rc<Profile<'a>>) -> Box<dyn CandidateSource + 'a> {
    let (table, mut covisits) = (&profile.scoring.behavior.sequences, FxHashMap::default());
    for covisit in profile.unwanted.iter().flat_map(|unwanted| table.of(unwanted.row)) {
        *covisits.entry(covisit.row).or_default() += covisit.strength();
    }
    Box::new(Steering { profile: profile.clone(), covisits })
}

/// All of the words of `text` count as much as a cosine of 1 with it does.
pub fn by_words<'a>(profile: &Profile<'a>) -> Option<TextMatch<'a>> {
    let (scoring, matches) = (profile.scoring, profile.text_matches?);
    let query = profile.steering.clone().or_else(|| profile.recent_query.clone());
    Some(TextMatch { scoring, matches, weight: VECTOR_WEIGHT, query })
}

impl Steering<'_> {
    fn vectors(&self, row: u32) -> Option<(&[f32], &[f32])> {
        self.profile.steering.as_deref().zip(self.profile.scoring.overlay.vector(row))
    }
}

impl CandidateSource for Steering<'_> {
    fn covers(&self, row: u32) -> bool {
        self.vectors(row).is_some()
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        rows.fill(|row| {
            let content = self.vectors(row).map_or(0.0, |(a, b)| Kernel::best().dot(a, b));
            [content, self.covisits.get(&row).map_or(0.0, |&strength| -log_strength(strength))]
        })
    }
}
