//! How alike a row's vector is to those of the history.

use std::rc::Rc;

use anyhow::Result;
use nextup_index::kernel::{Kernel, prefetch};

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
/// The greatest similarity is to one of this many of the strongest likes.
const COMPARED_ITEMS: usize = 8;
const CANDIDATES_EACH: usize = 6;

struct ContentSignal<'a> {
    profile: Rc<Profile<'a>>,
    /// Those of the strongest likes, the lead's first.
    item_queries: Vec<Option<Vec<f32>>>,
    lasting_query: Option<Vec<f32>>,
}

pub fn open<'a>(profile: &Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>> {
    let (overlay, strongest) =
        (profile.scoring.overlay, profile.recent.iter().take(COMPARED_ITEMS));
    let vector = |row| overlay.vector(row).filter(|_| !profile.textless.contains(row));
    Ok(Box::new(ContentSignal {
        item_queries: strongest.map(|like| profile.as_query(vector(like.row)?)).collect(),
        lasting_query: profile
            .textless
            .mean_of_others(overlay, &profile.lasting)
            .and_then(|mean| profile.as_query(&mean)),
        profile: profile.clone(),
    }))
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

    fn similarities(&self, vector: &[f32]) -> [f32; FEATURES.len()] {
        let kernel = Kernel::best();
        let score =
            |query: &Option<Vec<f32>>| query.as_ref().map_or(0.0, |q| kernel.dot(q, vector));
        let mut items = self.item_queries.iter().map(score);
        let lead = items.next().unwrap_or(0.0);
        let runner_up = items.next().unwrap_or(lead);
        let greatest = items.fold(lead.max(runner_up), f32::max);
        [lead, runner_up, score(&self.profile.recent_query), score(&self.lasting_query), greatest]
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
        // Otherwise the few that a mild filter leaves wanting are not worth one.
        let misses_some = 3 * rows.len() < 2 * quota || eligible.contains(profile.lead);
        let steered = self.steered_query();
        if let Some(query) =
            steered.as_ref().or(profile.recent_query.as_ref().filter(|_| misses_some))
        {
            rows.extend(profile.scoring.roughly_nearest(query, quota, eligible)?);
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
            overlay.vector(row).map(|vector| self.similarities(vector)).unwrap_or_default()
        })
    }
}
