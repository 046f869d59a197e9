//! How alike a row is to the history's items in the sequence model's vectors, where those that the
//! same people like lie together.

use std::rc::Rc;

use anyhow::Result;

use super::interests::Interests;
use super::profile::Profile;
use crate::generation::SpaceName;
use crate::recommend::candidate_sources::source::FeatureKind::Behavior;
use crate::recommend::candidate_sources::source::{CandidateSource, Feature, FeatureWriter};
use crate::recommend::vectors::{mean, with_length};
use crate::serving::SpaceView;

pub const FEATURES: &[Feature] = &[
    Feature::new("learnt_similarity_to_lead", Behavior),
    Feature::new("learnt_similarity_to_runner_up", Behavior),
    Feature::new("learnt_similarity_to_recent", Behavior),
    Feature::new("learnt_similarity_to_lasting", Behavior),
    Feature::new("greatest_learnt_similarity", Behavior),
];

/// It is empty in a generation without the model.
struct SequenceSpace<'a>(Option<(SpaceView<'a>, Interests)>);

pub fn open<'a>(profile: &Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>> {
    let with_interests = |space: SpaceView<'a>| {
        let means = [&profile.recent, &profile.lasting].map(|likes| {
            let vectors =
                likes.iter().filter_map(|like| Some((space.vector(like.row)?, like.weight)));
            with_length(&mean(vectors)?, 1.0)
        });
        (space, Interests::new(profile, |row| space.vector(row).map(Vec::from), means))
    };
    let space = profile.scoring.overlay.space(SpaceName::Sequence);
    Ok(Box::new(SequenceSpace(space.map(with_interests))))
}

impl CandidateSource for SequenceSpace<'_> {
    fn features(&self, rows: FeatureWriter) -> Result<()> {
        let Some((space, interests)) = &self.0 else { return Ok(()) };
        rows.fill(|row| {
            space.vector(row).map(|own| interests.similarities(own)).unwrap_or_default()
        })
    }
}
