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

use crate::budget::Reservation;
use crate::catalog::{Trial, Trials};
use crate::recommend::context::ScoringContext;
use crate::recommend::query::Request;
use crate::recommend::row_cache::RowCache;
use crate::store::{RowSet, now_millis};

/// With so many events from elsewhere, an item has had its chance.
const ENOUGH_EVENTS: f32 = 50.0;
/// One that does well is explored until it has passed the item in this place of the popular list.
/// Near the end of a page, exploring itself would push it off again.
const PLACE_TO_EARN: usize = 5;
/// Only so many of the newest items are explored.
const MOST_ROWS: usize = 32_768;
/// A request chooses among so many of the most promising items that it may show.
const SHORTLIST: usize = 64;
/// The bound is this many standard deviations above the mean, and up to one more by chance, which
/// spreads the requests of one moment over several items.
const LEAST_DEVIATIONS: f32 = 2.0;
/// Until there are figures, one showing in so many is taken to be clicked.
const SHOWINGS_A_CLICK: f32 = 50.0;
const TRIAL_BYTES: usize = 32;

#[derive(Default)]
pub struct Exploration {
    share: f64,
    /// From 0 to 1. It shifts the slots, so that a short page has its share on average.
    phase: f64,
    /// The most promising first. The same whatever the page.
    pub rows: Vec<u32>,
}

/// The shape and the rate of an item's distribution.
#[derive(Clone, Copy)]
struct Candidate {
    row: u32,
    clicks: f32,
    /// The clicks that an item of the usual appeal would have had.
    expected: f32,
}

impl Exploration {
    pub fn of(
        request: &Request,
        scoring: ScoringContext,
        eligible: &RowSet,
        cache: &RowCache,
        memory: &Reservation,
    ) -> Result<Self> {
        let share = request.merchandising.as_ref().map_or(0.0, |placement| placement.explore);
        let Some(trials) = request.trials.as_ref().filter(|_| share > 0.0) else {
            return Ok(Self::default());
        };
        let overlay = scoring.overlay;
        let pool = cache.get_or(Some([u64::MAX, trials.version, overlay.version()]), || {
            let held = memory
                .beside((MOST_ROWS.min(overlay.rows() as usize) * size_of::<Candidate>()) as u64)?;
            let _working =
                memory.beside(held.bytes() + (trials.items.len() * TRIAL_BYTES) as u64)?;
            Ok((candidates(trials, scoring), held))
        })?;
        let seed = seed_of(request);
        let chance =
            |of: u32| (xxh3_64_with_seed(&of.to_le_bytes(), seed) >> 40) as f32 / (1 << 24) as f32;
        let mut allowed = pool.value.iter().filter(|candidate| eligible.contains(candidate.row));
        let hit = |one: &Candidate| Hit { row: one.row, score: one.bound(chance(one.row)) };
        let mut shortlist = Vec::from_iter(allowed.by_ref().take(SHORTLIST).map(hit));
        shortlist.sort_unstable_by(|a, b| b.cmp(a));
        // The ranking may take any of them first, so a deep page needs as many as it has places.
        let rest = allowed.take(request.page().end.saturating_sub(SHORTLIST)).map(|one| one.row);
        let rows = shortlist.into_iter().map(|hit| hit.row).chain(rest).collect();
        Ok(Self { share, phase: chance(u32::MAX).into(), rows })
    }

    /// How many of the first `slots` are for exploring.
    pub fn among_first(&self, slots: usize) -> usize {
        (slots as f64 * self.share + self.phase) as usize
    }
}

impl Candidate {
    /// `chance` is from 0 to 1.
    fn bound(self, chance: f32) -> f32 {
        (self.clicks + (LEAST_DEVIATIONS + chance) * self.clicks.sqrt()) / self.expected
    }

    /// Until it could expect a click, an item counts as untried. So the newest get a fair trial,
    /// where a long tail of others would otherwise be shown once each.
    fn priority(self) -> f32 {
        let is_untried = self.clicks == 1.0 && self.expected < 2.0;
        Self { expected: if is_untried { 1.0 } else { self.expected }, ..self }.bound(0.5)
    }
}

/// The most promising first, and among equals the newest.
fn candidates(trials: &Trials, scoring: ScoringContext) -> Vec<Candidate> {
    let ScoringContext { overlay, behavior, live, .. } = scoring;
    let sum =
        |of: fn(&Trial) -> u32| trials.items.iter().map(|(_, trial)| of(trial) as f32).sum::<f32>();
    let click_rate =
        (sum(|trial| trial.clicked) + 1.0) / (sum(|trial| trial.shown) + SHOWINGS_A_CLICK);
    let tried = trials.items.iter().filter_map(|(id, trial)| Some((overlay.resolve(id)?, *trial)));
    let tried = FxHashMap::from_iter(tried);

    let events_of = |row| behavior.popularity(row).count + live.added(row);
    let rival = behavior.popular_rows.get(PLACE_TO_EARN - 1);
    let most_events = rival.map_or(0.0, |&row| events_of(row)).max(ENOUGH_EVENTS);
    let mut all = Vec::with_capacity(MOST_ROWS.min(overlay.rows() as usize));
    for row in overlay.existing_rows().iter().rev().take(MOST_ROWS) {
        let (events, Trial { shown, clicked }) =
            (events_of(row), tried.get(&row).copied().unwrap_or_default());
        // Its other events came from chances that nobody counted, taken to be of the usual yield.
        let others = (events - clicked as f32).max(0.0);
        if others < ENOUGH_EVENTS && events <= most_events {
            let expected = 1.0 + others + shown as f32 * click_rate;
            all.push(Candidate { row, clicks: 1.0 + others + clicked as f32, expected });
        }
    }
    all.sort_by(|a, b| b.priority().total_cmp(&a.priority()));
    all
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
