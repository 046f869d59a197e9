//! How alike a row's picture is to those of the history.
//!
//! The features are cosines less that of a usual lookalike, and so 0 for a row with no picture. With
//! bare cosines, such a row would lose to every row that has one, whatever the other signals say.

use std::rc::Rc;

use anyhow::Result;
use nextup_index::Hit;

use super::profile::{Profile, USUAL_NEIGHBORS};
use crate::generation::{Generation, SpaceName};
use crate::recommend::candidate_sources::lookalikes::Lookalikes;
use crate::recommend::candidate_sources::source::FeatureKind::Visual;
use crate::recommend::candidate_sources::source::{
    CandidateRequest, CandidateSource, Feature, FeatureWriter,
};
use crate::serving::SpaceView;

/// By default a picture counts as much as the text does.
pub const FEATURES: &[Feature] = &[
    Feature::new("picture_of_lead", Visual),
    Feature::new("pictures_of_recent", Visual).with_default_weight(8.0),
];

const CANDIDATES_EACH: usize = 3;

struct PictureSignal<'a> {
    profile: Rc<Profile<'a>>,
    /// Each is `None` if its items have no picture.
    lead: Option<Lookalikes<'a>>,
    recent: Option<Lookalikes<'a>>,
    /// The unseen rows nearest to `recent`. No rule narrows them, so none changes a row's score.
    neighbors: Vec<Hit>,
}

pub fn is_available(generation: &Generation) -> bool {
    generation.spaces.contains_key(&SpaceName::Image)
}

pub fn open<'a>(profile: &Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>> {
    let (space, likes) = (profile.scoring.overlay.space(SpaceName::Image), &profile.recent[..]);
    let has_picture = |space: &SpaceView| likes.iter().any(|like| space.vector(like.row).is_some());
    let space = space.filter(has_picture);
    let recent = space.and_then(|space| Lookalikes::of(space, likes, &profile.unwanted));
    let is_unseen = |row| !profile.history.seen.contains(row);
    let neighbors = match &recent {
        Some(recent) => recent.space.neighbors(&recent.query, USUAL_NEIGHBORS, is_unseen)?,
        None => Vec::new(),
    };
    let lead = space.and_then(|space| Lookalikes::of(space, &likes[..1], &[]));
    Ok(Box::new(PictureSignal { profile: profile.clone(), lead, recent, neighbors }))
}

impl CandidateSource for PictureSignal<'_> {
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let Some(recent) = &self.recent else { return Ok(Vec::new()) };
        let count = self.profile.quota(wanted, CANDIDATES_EACH);
        let near =
            self.neighbors.iter().map(|hit| hit.row).filter(|&row| wanted.eligible.contains(row));
        let rows = Vec::from_iter(near.take(count));
        // The history's own items are no neighbors, and need a search if they may be returned.
        if rows.len() < count || wanted.eligible.contains(self.profile.lead) {
            return recent.candidates(CandidateRequest { count, ..wanted });
        }
        Ok(rows)
    }

    fn covers(&self, row: u32) -> bool {
        self.recent.as_ref().is_some_and(|recent| recent.covers(row))
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        let usual = self.neighbors.get(self.neighbors.len() / 2).map_or(0.0, |hit| hit.score);
        let above_usual = |of: &Option<Lookalikes>, row| Some(of.as_ref()?.cosine(row)? - usual);
        rows.fill(|row| [&self.lead, &self.recent].map(|of| above_usual(of, row).unwrap_or(0.0)))
    }
}
