//! How alike a row's vector is to those of the history.

use std::rc::Rc;

use anyhow::Result;
use nextup_index::kernel::prefetch;

use super::interests::Interests;
use super::profile::{Profile, USUAL_NEIGHBORS};
use crate::recommend::candidate_sources::source::FeatureKind::Content;
use crate::recommend::candidate_sources::source::{
    CandidateRequest, CandidateSource, Feature, FeatureWriter,
};
use crate::recommend::vectors::{add_scaled, with_length};

pub const FEATURES: &[Feature] = &[
    Feature::new("similarity_to_lead", Content),
    Feature::new("similarity_to_runner_up", Content),
    Feature::new("similarity_to_recent", Content).with_default_weight(RECENT_WEIGHT),
    Feature::new("similarity_to_lasting", Content),
    Feature::new("greatest_similarity", Content),
];

pub const RECENT_WEIGHT: f32 = 8.0;
const CANDIDATES_EACH: usize = 6;
/// Where under one neighbor in so many is eligible, the most liked rows get a search of their own.
const FEW_LEFT: usize = 20;
const MOST_LIKED: usize = 2000;

struct ContentSignal<'a> {
    profile: Rc<Profile<'a>>,
    interests: Interests,
}

pub fn open<'a>(profile: &Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>> {
    let overlay = profile.scoring.overlay;
    let of_row =
        |row| profile.as_query(overlay.vector(row).filter(|_| !profile.textless.contains(row))?);
    let lasting = profile.textless.mean_of_others(overlay, &profile.lasting);
    let means = [profile.recent_query.clone(), lasting.and_then(|mean| profile.as_query(&mean))];
    let interests = Interests::new(profile, of_row, means);
    Ok(Box::new(ContentSignal { profile: profile.clone(), interests }))
}

impl ContentSignal<'_> {
    /// The recent interest as the request steers it, if it does.
    fn steered_query(&self) -> Option<Vec<f32>> {
        let steering = self.profile.steering.as_ref()?;
        match &self.profile.recent_query {
            Some(recent) => with_length(&add_scaled(steering, recent, RECENT_WEIGHT), 1.0),
            None => with_length(steering, 1.0),
        }
    }
}

impl CandidateSource for ContentSignal<'_> {
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let (profile, eligible) = (&*self.profile, wanted.eligible);
        let (quota, mut rows) = (profile.quota(wanted, CANDIDATES_EACH), Vec::new());
        for (rank, hit) in profile.neighbors.iter().enumerate() {
            if eligible.contains(hit.row) && (rank < USUAL_NEIGHBORS || rows.len() < quota) {
                rows.push(hit.row);
            }
        }
        // The history's own items are no neighbors, and need a search if they may be returned.
        // Otherwise one is not worth it if a filter leaves the best of the neighbors and most of the rest.
        let (left, all) = profile.neighbors_among(eligible);
        let misses_some = 2 * left < 3 * wanted.count
            || 3 * rows.len() < 2 * CANDIDATES_EACH * wanted.count
            || eligible.contains(profile.lead);
        let steered = self.steered_query();
        let Some(query) =
            steered.as_ref().or(profile.recent_query.as_ref().filter(|_| misses_some))
        else {
            return Ok(rows);
        };
        let nearest = profile.scoring.roughly_nearest(query, quota, eligible)?;
        let has_all = nearest.len() < quota;
        rows.extend(nearest);
        // Far from the history, the best rows are fairly near and fairly popular, but first in neither.
        if left * FEW_LEFT < all && !has_all {
            let popular = profile.scoring.behavior.popular_rows.iter().copied();
            let liked = popular.filter(|&row| eligible.contains(row)).take(MOST_LIKED);
            rows.extend(profile.scoring.roughly_nearest(query, quota, &liked.collect())?);
        }
        Ok(rows)
    }

    fn covers(&self, row: u32) -> bool {
        self.profile.recent_query.is_some() && self.profile.scoring.overlay.vector(row).is_some()
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        let (overlay, mut ahead) = (self.profile.scoring.overlay, rows.rows.iter().skip(2));
        overlay.generation().index.will_read(rows.rows.iter().copied());
        rows.fill(|row| {
            prefetch(ahead.next().and_then(|&next| overlay.vector(next)).unwrap_or_default());
            overlay
                .vector(row)
                .map(|vector| self.interests.similarities(vector))
                .unwrap_or_default()
        })
    }
}
