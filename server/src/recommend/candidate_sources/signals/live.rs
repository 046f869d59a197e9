//! What is being liked just now, and what goes with it. Only a ranker that was trained by replay
//! knows what that is worth.

use std::rc::Rc;

use anyhow::Result;
use nextup_index::Hit;
use rustc_hash::FxHashMap;

use super::profile::Profile;
use crate::behavior::{Live, log_count};
use crate::recommend::candidate_sources::source::FeatureKind::{Behavior, Context, Popularity};
use crate::recommend::candidate_sources::source::{
    CandidateRequest, CandidateSource, Feature, FeatureWriter, best,
};

pub const FEATURES: &[Feature] = &[
    Feature::new("count_10_minutes", Popularity),
    Feature::new("count_1_hour", Popularity),
    Feature::new("count_6_hours", Popularity),
    Feature::new("count_3_days", Popularity),
    Feature::new("newness", Popularity),
    Feature::new("pairs_of_lead_1_hour", Behavior),
    Feature::new("pairs_of_lead_1_day", Behavior),
    Feature::new("pairs_of_recent_1_hour", Behavior),
    Feature::new("pairs_of_recent_1_day", Behavior),
    Feature::new("share_of_pairs", Behavior),
    Feature::new("traffic", Context),
    Feature::new("history_has_time", Context),
    Feature::new("time_since_history", Context),
    Feature::new("lead_count_1_hour", Context),
    Feature::new("lead_newness", Context),
];

/// The likes whose pairs are read.
const STRONGEST_LIKES: usize = 8;
const CANDIDATES_EACH_OF_PAIRS: usize = 5;
const CANDIDATES_EACH_OF_COUNTS: usize = 3;
const MINUTE: f32 = 60_000.0;
/// Newness falls with the logarithm of the age between these two, and is near 0 beyond them.
const YOUNGEST: f32 = 10.0 * MINUTE;
const OLDEST: f32 = 30.0 * 1440.0 * MINUTE;
/// Brings a usual share of an item's pairs to where the logarithm bends.
const SHARE_GAIN: f32 = 50.0;

struct LiveSignal<'a> {
    profile: Rc<Profile<'a>>,
    /// By row, the five features of behavior before their logarithm.
    pairs: FxHashMap<u32, [f32; 5]>,
}

pub fn open<'a>(profile: &Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>> {
    let (live, mut pairs) = (profile.scoring.live, FxHashMap::<u32, [f32; 5]>::default());
    for (rank, like) in profile.recent.iter().take(STRONGEST_LIKES).enumerate() {
        let Some(item) = live.item(like.row) else { continue };
        let (left, of_lead, weight) =
            (item.left_of_pairs(live.now()), f32::from(rank == 0), like.weight as f32);
        let all = 1.0 + left[1] * item.pairs().iter().map(|pair| pair.decayed[1]).sum::<f32>();
        for pair in item.pairs() {
            let Some(row) = pair.key.row() else { continue };
            let [hour, day] = [pair.decayed[0] * left[0], pair.decayed[1] * left[1]];
            let more = [
                of_lead * hour,
                of_lead * day,
                weight * hour,
                weight * day,
                weight * SHARE_GAIN * day / all,
            ];
            let sums = pairs.entry(row).or_default();
            *sums = std::array::from_fn(|at| sums[at] + more[at]);
        }
    }
    Ok(Box::new(LiveSignal { profile: profile.clone(), pairs }))
}

/// The logarithms of the row's counts, and its newness.
fn popularity(live: &Live, row: u32) -> [f32; 5] {
    let Some(item) = live.item(row) else { return [0.0; 5] };
    let [a, b, c, d] = item.counts(live.now()).map(log_count);
    [
        a,
        b,
        c,
        d,
        item.age(live.now()).map_or(0.0, |age| log_count(OLDEST / (age as f32 + YOUNGEST))),
    ]
}

impl LiveSignal<'_> {
    fn context(&self) -> [f32; 5] {
        let (live, latest) = (self.profile.scoring.live, self.profile.history.latest_time);
        let since =
            |time: i64| (live.now().saturating_sub(time) as f32).clamp(0.0, OLDEST) / MINUTE;
        let [_, count, .., newness] = popularity(live, self.profile.lead);
        [
            live.traffic().ln_1p(),
            f32::from(latest.is_some()),
            latest.map_or(0.0, since).ln_1p(),
            count,
            newness,
        ]
    }
}

impl CandidateSource for LiveSignal<'_> {
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let (profile, eligible) = (&self.profile, wanted.eligible);
        let paired = self.pairs.iter().filter(|(row, _)| eligible.contains(**row));
        let hits = paired.map(|(&row, [.., hour, day, _])| Hit { row, score: 4.0 * hour + day });
        let paired = best(profile.quota(wanted, CANDIDATES_EACH_OF_PAIRS), hits).map(|hit| hit.row);
        let quota = profile.quota(wanted, CANDIDATES_EACH_OF_COUNTS);
        let leaders = profile.scoring.live.leaders();
        let leaders =
            leaders.flat_map(|rows| rows.filter(|&row| eligible.contains(row)).take(quota));
        Ok(paired.chain(leaders).collect())
    }

    fn covers(&self, row: u32) -> bool {
        self.profile.scoring.live.item(row).is_some()
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        let (live, context) = (self.profile.scoring.live, self.context());
        rows.fill::<{ FEATURES.len() }>(|row| {
            let pairs = self.pairs.get(&row).map_or([0.0; 5], |sums| sums.map(log_count));
            bytemuck::cast([popularity(live, row), pairs, context])
        })
    }
}
