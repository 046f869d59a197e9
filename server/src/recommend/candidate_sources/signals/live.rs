//! What is being liked just now, and what goes with it. Only a ranker that was trained by replay
//! knows what that is worth.

use std::rc::Rc;

use anyhow::Result;
use bytemuck::NoUninit;
use nextup_index::Hit;
use rustc_hash::FxHashMap;

use super::profile::Profile;
use crate::behavior::log_count;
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
    Feature::new("count_at_stage_10_minutes", Popularity),
    Feature::new("count_at_stage_1_hour", Popularity),
    Feature::new("count_at_stage_6_hours", Popularity),
    Feature::new("small_count_10_minutes", Popularity),
    Feature::new("small_count_1_hour", Popularity),
    Feature::new("recency_of_last_event", Popularity),
    Feature::new("pairs_of_lead_1_hour", Behavior),
    Feature::new("pairs_of_lead_1_day", Behavior),
    Feature::new("pairs_of_recent_1_hour", Behavior),
    Feature::new("pairs_of_recent_1_day", Behavior),
    Feature::new("share_of_pairs", Behavior),
    Feature::new("share_of_pairs_1_hour", Behavior),
    Feature::new("share_of_pairs_of_lasting", Behavior),
    Feature::new("direct_pairs_of_lead_1_hour", Behavior),
    Feature::new("direct_pairs_of_lead_1_day", Behavior),
    Feature::new("traffic", Context),
    Feature::new("history_has_time", Context),
    Feature::new("time_since_history", Context),
    Feature::new("lead_count_1_hour", Context),
    Feature::new("lead_newness", Context),
    Feature::new("events_of_visit", Context),
    Feature::new("time_since_last_visit", Context),
    Feature::new("usual_count_of_likes", Context),
];

/// The likes whose pairs are read.
const STRONGEST_LIKES: usize = 12;
const CANDIDATES_EACH_OF_PAIRS: usize = 5;
const CANDIDATES_EACH_OF_COUNTS: usize = 3;
const MINUTE: f32 = 60_000.0;
/// Newness falls with the logarithm of the age between these two, and is near 0 beyond them.
const YOUNGEST: f32 = 10.0 * MINUTE;
const OLDEST: f32 = 30.0 * 1440.0 * MINUTE;
/// The same for the time since an item's last event.
const SHORTEST_IDLE: f32 = MINUTE / 6.0;
const LONGEST_IDLE: f32 = 4320.0 * MINUTE;
/// The plain logarithm hardly tells apart the counts under 1, which are most at quiet hours.
const SMALL_COUNT_GAIN: f32 = 20.0;
/// They bring a usual share of an item's pairs, by the hour and by the day, to where the logarithm bends.
const SHARE_GAINS: [f32; 2] = [20.0, 50.0];

/// The features of behavior, before their logarithm.
type PairSums = [f32; 9];

/// Those of popularity, behavior and context, as [`FEATURES`] names them.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
struct Values([f32; 11], PairSums, [f32; 8]);

const _: () = assert!(size_of::<Values>() == FEATURES.len() * size_of::<f32>());

struct LiveSignal<'a> {
    profile: Rc<Profile<'a>>,
    pairs: FxHashMap<u32, PairSums>,
}

pub fn open<'a>(profile: &Rc<Profile<'a>>) -> Result<Box<dyn CandidateSource + 'a>> {
    let (live, mut pairs) = (profile.scoring.live, FxHashMap::<u32, PairSums>::default());
    for (rank, like) in profile.recent.iter().take(STRONGEST_LIKES).enumerate() {
        let Some(item) = live.item(like.row) else { continue };
        let (left, of_lead, recent) =
            (item.left_of_pairs(live.now()), f32::from(rank == 0), like.weight as f32);
        let lasting = profile.lasting.iter().find(|other| other.row == like.row);
        let lasting = lasting.map_or(0.0, |like| like.weight as f32);
        let [share_of_hour, share_of_day] = [0, 1].map(|at| {
            let all = item.pairs().iter().map(|pair| pair.decayed[at]).sum::<f32>();
            SHARE_GAINS[at] / (1.0 + left[at] * all)
        });
        for pair in item.pairs() {
            let Some(row) = pair.key.row() else { continue };
            let [hour, day] = [pair.decayed[0] * left[0], pair.decayed[1] * left[1]];
            let more = [
                of_lead * hour,
                of_lead * day,
                recent * hour,
                recent * day,
                recent * share_of_day * day,
                recent * share_of_hour * hour,
                lasting * share_of_day * day,
                of_lead * pair.direct[0] * left[0],
                of_lead * pair.direct[1] * left[1],
            ];
            let sums = pairs.entry(row).or_default();
            *sums = std::array::from_fn(|at| sums[at] + more[at]);
        }
    }
    Ok(Box::new(LiveSignal { profile: profile.clone(), pairs }))
}

impl LiveSignal<'_> {
    /// A history with no times is taken to be of a visit that is under way.
    fn is_on_visit(&self) -> bool {
        let (now, visit) = (self.profile.scoring.live.now(), self.profile.history.visit);
        visit.is_none_or(|visit| visit.is_under_way(now))
    }

    /// The features of popularity. Counts at a stage are those among the users who were at this
    /// user's: on a visit, or starting one.
    fn popularity(&self, row: u32, is_on_visit: bool) -> [f32; 11] {
        let live = self.profile.scoring.live;
        let Some(item) = live.item(row) else { return [0.0; 11] };
        let ([all, onward], age) = (item.all_and_onward_counts(live.now()), item.age(live.now()));
        let at_stage = |at: usize| if is_on_visit { onward[at] } else { all[at] - onward[at] };
        [
            all[0],
            all[1],
            all[2],
            all[3],
            age.map_or(0.0, |age| OLDEST / (age as f32 + YOUNGEST)),
            at_stage(0),
            at_stage(1),
            at_stage(2),
            SMALL_COUNT_GAIN * all[0],
            SMALL_COUNT_GAIN * all[1],
            LONGEST_IDLE / (item.idle_time(live.now()) as f32 + SHORTEST_IDLE),
        ]
        .map(log_count)
    }

    /// Whether this user tends to like what many do.
    fn usual_count_of_likes(&self) -> f32 {
        let (live, likes) =
            (self.profile.scoring.live, self.profile.lasting.iter().take(STRONGEST_LIKES));
        let items = likes.clone().filter_map(|like| live.item(like.row));
        items.map(|item| log_count(item.counts(live.now())[3])).sum::<f32>()
            / likes.len().max(1) as f32
    }

    fn context(&self, is_on_visit: bool) -> [f32; 8] {
        let (live, visit) = (self.profile.scoring.live, self.profile.history.visit);
        let since = |time: Option<i64>| {
            let millis = time.map_or(0, |time| live.now().saturating_sub(time));
            ((millis as f32).clamp(0.0, OLDEST) / MINUTE).ln_1p()
        };
        let [_, count, _, _, newness, ..] = self.popularity(self.profile.lead, is_on_visit);
        let (events, last_visit) = match visit {
            Some(visit) if is_on_visit => (visit.events, visit.previous_end),
            _ => (0, visit.map(|visit| visit.end)),
        };
        [
            live.traffic().ln_1p(),
            f32::from(visit.is_some()),
            since(visit.map(|visit| visit.end)),
            count,
            newness,
            (events as f32).ln_1p(),
            since(last_visit),
            self.usual_count_of_likes(),
        ]
    }
}

impl CandidateSource for LiveSignal<'_> {
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let (profile, eligible) = (&self.profile, wanted.eligible);
        let paired = self.pairs.iter().filter(|(row, _)| eligible.contains(**row));
        let hits = paired.map(|(&row, [_, _, hour, day, ..])| Hit { row, score: 4.0 * hour + day });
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
        let is_on_visit = self.is_on_visit();
        let context = self.context(is_on_visit);
        rows.fill::<{ FEATURES.len() }>(|row| {
            let pairs = self.pairs.get(&row).map(|sums| sums.map(log_count)).unwrap_or_default();
            bytemuck::cast(Values(self.popularity(row, is_on_visit), pairs, context))
        })
    }
}
