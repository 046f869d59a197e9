//! Chooses the items to explore: those that have had few chances, by how good each may turn out.
//!
//! An item's appeal, as a multiple of the usual one, has a gamma distribution that starts with a
//! mean of 1 and the weight of one click. Items are taken by its upper confidence bound, so one
//! stays in the running while little is known of it, or while it does well.

use std::hash::{Hash, Hasher};

use anyhow::Result;
use nextup_index::Hit;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64_with_seed};

use super::cache::RuleCache;
use crate::budget::Reservation;
use crate::catalog::{Trial, Trials};
use crate::recommend::context::ScoringContext;
use crate::recommend::query::Request;
use crate::store::{RowSet, now_millis};

/// With so many events from elsewhere, an item has had its chance.
const ENOUGH_EVENTS: f32 = 50.0;
/// One that does well is explored until it has passed the item in this place of the popular list.
/// Near the end of a page, exploring itself would push it off again.
const PLACE_TO_EARN: usize = 5;
/// The search goes from the newest item back, until it has met so many that are all but untried.
const UNTRIED_ITEMS: usize = 64;
const MOST_SCANNED: usize = 8192;
/// The bound is this many standard deviations above the mean, and up to one more by chance, which
/// spreads the requests of one moment over several items.
const LEAST_DEVIATIONS: f32 = 2.0;
/// Until there are figures, one showing in so many is taken to be clicked.
const SHOWINGS_A_CLICK: f32 = 50.0;
const TRIAL_BYTES: u64 = 32;

#[derive(Default)]
pub struct Exploration {
    share: f64,
    /// From 0 to 1. It shifts the slots, so that a short page has its share on average.
    phase: f64,
    /// The most promising first. The same whatever the page.
    pub rows: Vec<u32>,
}

struct TriedRows {
    trials: FxHashMap<u32, Trial>,
    click_rate: f32,
}

impl Exploration {
    pub fn of(
        request: &Request,
        scoring: ScoringContext,
        eligible: &RowSet,
        cache: &RuleCache,
        memory: &Reservation,
    ) -> Result<Self> {
        let share = request.merchandising.as_ref().map_or(0.0, |placement| placement.explore);
        let Some(trials) = request.trials.as_ref().filter(|_| share > 0.0) else {
            return Ok(Self::default());
        };
        let tried =
            cache.get_or(Some([u64::MAX, trials.version, scoring.overlay.version()]), || {
                let held = memory.beside(trials.items.len() as u64 * TRIAL_BYTES)?;
                Ok((TriedRows::of(trials, scoring), held))
            })?;
        let seed = seed_of(request);
        let chance =
            |of: u32| (xxh3_64_with_seed(&of.to_le_bytes(), seed) >> 40) as f32 / (1 << 24) as f32;

        let _scanned = memory.beside((MOST_SCANNED * 2 * size_of::<Hit>()) as u64)?;
        let events_of = |row| scoring.behavior.popularity(row).count + scoring.live.added(row);
        let rival = scoring.behavior.popular_rows.get(PLACE_TO_EARN - 1);
        let most_events = rival.map_or(0.0, |&row| events_of(row)).max(ENOUGH_EVENTS);
        let (mut hits, mut untried) = (Vec::new(), 0);
        for row in eligible.iter().rev().take(MOST_SCANNED) {
            let events = events_of(row);
            let Trial { shown, clicked } =
                tried.value.trials.get(&row).copied().unwrap_or_default();
            // Its other events came from chances that nobody counted, taken to be of the usual yield.
            let others = (events - clicked as f32).max(0.0);
            if others >= ENOUGH_EVENTS || events > most_events {
                continue;
            }
            let clicks = 1.0 + others + clicked as f32;
            let expected = 1.0 + others + shown as f32 * tried.value.click_rate;
            hits.push(Hit {
                row,
                score: (clicks + (LEAST_DEVIATIONS + chance(row)) * clicks.sqrt()) / expected,
            });
            untried += usize::from(expected < 2.0);
            if untried == UNTRIED_ITEMS {
                break;
            }
        }
        hits.sort_unstable_by(|a, b| b.cmp(a));
        let rows = hits.into_iter().map(|hit| hit.row).collect();
        Ok(Self { share, phase: chance(u32::MAX).into(), rows })
    }

    /// How many of the first `slots` are for exploring.
    pub fn among_first(&self, slots: usize) -> usize {
        (slots as f64 * self.share + self.phase) as usize
    }
}

impl TriedRows {
    fn of(trials: &Trials, scoring: ScoringContext) -> Self {
        let sum = |of: fn(&Trial) -> u32| {
            trials.items.iter().map(|(_, trial)| of(trial) as f32).sum::<f32>()
        };
        let rows = trials
            .items
            .iter()
            .filter_map(|(id, trial)| Some((scoring.overlay.resolve(id)?, *trial)));
        let click_rate =
            (sum(|trial| trial.clicked) + 1.0) / (sum(|trial| trial.shown) + SHOWINGS_A_CLICK);
        Self { trials: rows.collect(), click_rate }
    }
}

/// It leaves out the page, so that the pages of one request are slices of one ranking.
fn seed_of(request: &Request) -> u64 {
    let mut hasher = Xxh3Default::new();
    let names = [&request.user, &request.placement].map(|name| name.as_ref().map(|name| &name.0));
    // Without the hour, all visitors with no id would have the same slots for ever.
    let hour = request.user.is_none().then(|| now_millis() / 3_600_000);
    (hour, names, &request.text).hash(&mut hasher);
    request.history.iter().flatten().for_each(|given| given.id.hash(&mut hasher));
    hasher.finish()
}
