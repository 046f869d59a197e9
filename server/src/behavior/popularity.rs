//! How much each item has been liked: ever, lately by the clock, and lately in users' histories.

use std::path::Path;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use nextup_index::Hit;
use nextup_index::mapped::MappedMut;
use serde::{Deserialize, Serialize};

use super::decay::{Decay, latest_times};
use super::postings::{Posting, Postings, damping_of};
use super::{Histories, HistoryEvent, NO_TIME};
use crate::store::{ArrayWriter, now_millis};

pub const BY_ROW: &str = "popularity.f32";
pub const ORDER: &str = "popular.u32";

const DAY: f64 = 86_400.0;
const HALF_LIVES: [f64; 7] =
    [365.0 * DAY, 90.0 * DAY, 30.0 * DAY, 7.0 * DAY, 2.0 * DAY, DAY / 2.0, DAY / 8.0];
pub const USUAL_HALF_LIFE: f64 = 30.0 * DAY;
/// A half-life is judged by how well the earlier events predict this fraction of the latest.
const HOLDOUT_FRACTION: f64 = 0.05;
const FEWEST_LATEST: f64 = 50.0;
/// The chance that is spread over all items, so that a surprise costs only so much.
const SMOOTHING: f64 = 0.1;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Popularity {
    pub count: f32,
    /// Each event counts by its [`Decay`].
    pub decayed: f32,
    /// Each event is halved for every later one of its user. That shows a trend without times.
    pub late: f32,
}

impl Popularity {
    /// What the popular list is ordered by. The count decides where the rest has decayed to 0.
    pub fn score(self) -> f32 {
        self.decayed + self.count * 1e-9
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HalfLife {
    #[default]
    Tuned,
    Never,
    Seconds(f64),
}

impl HalfLife {
    /// `None` if nothing decays.
    pub(super) fn seconds(self, histories: &Histories) -> Result<Option<f64>> {
        Ok(match (self, histories.time_at(1.0 - HOLDOUT_FRACTION)) {
            (Self::Never, _) | (_, None) => None,
            (Self::Seconds(seconds), _) => Some(seconds),
            (Self::Tuned, Some(cutoff)) => tune(histories, cutoff)?,
        })
    }
}

pub fn write(
    folder: &Path,
    postings: &Postings,
    half_life: Option<f64>,
) -> Result<MappedMut<Popularity>> {
    let times = latest_times(liked(postings.histories).map(|(event, _)| event.time));
    let (decay, mut order) =
        (Decay::new(&times, half_life), ArrayWriter::create(&folder.join(ORDER))?);
    let mut table =
        MappedMut::<Popularity>::create(&folder.join(BY_ROW), postings.rows() as usize)?;
    for (row, slot) in (0..).zip(table.iter_mut()) {
        let mut sums = [0.0; 3];
        for Posting { history, at, damping } in postings.of_row(row) {
            let weight = f64::from(history[at].weight * damping);
            sums[0] += weight;
            sums[1] += weight * decay.factor(history[at].time);
            sums[2] += weight * 0.5f64.powi((history.len() - 1 - at).min(64) as i32);
        }
        let [count, decayed, late] = sums.map(|sum| sum as f32);
        *slot = Popularity { count, decayed, late };
        if count > 0.0 {
            order.push(row)?;
        }
    }
    let hit = |&row: &u32| std::cmp::Reverse(Hit { row, score: table[row as usize].score() });
    order.finish()?.sort_unstable_by_key(hit);
    Ok(table)
}

/// Ages count from the latest event, so an old log works as it did in its day.
pub fn latest_time(histories: &Histories) -> Option<i64> {
    let past = NO_TIME + 1..=now_millis();
    liked(histories).map(|(event, _)| event.time).filter(|time| past.contains(time)).max()
}

fn liked<'a>(histories: &'a Histories) -> impl Iterator<Item = (&'a HistoryEvent, f64)> {
    histories.users().map(|user| histories.events(user)).flat_map(|history| {
        let damping = f64::from(damping_of(history));
        history.iter().filter(|event| event.is_liked()).map(move |event| (event, damping))
    })
}

/// The half-life under which the events from `cutoff` on are likeliest, given the earlier ones.
fn tune(histories: &Histories, cutoff: i64) -> Result<Option<f64>> {
    let latest = || liked(histories).filter(|(event, _)| event.time >= cutoff);
    let earlier = || liked(histories).filter(|(event, _)| event.time < cutoff);
    let count = |events: &mut dyn Iterator<Item = (&HistoryEvent, f64)>| {
        events.map(|(_, damping)| damping).sum::<f64>()
    };
    let timed_earlier = count(&mut earlier().filter(|(event, _)| event.time != NO_TIME));
    if count(&mut latest()).min(timed_earlier) < FEWEST_LATEST {
        return Ok(Some(USUAL_HALF_LIFE));
    }
    let mut sums = MappedMut::<f64>::scratch(histories.folder(), histories.rows() as usize)?;
    let (times, mut best) =
        (latest_times(earlier().map(|(event, _)| event.time)), (f64::MIN, None));
    for half_life in [None].into_iter().chain(HALF_LIVES.map(Some)) {
        let decay = Decay::new(&times, half_life);
        sums.fill(0.0);
        for (event, damping) in earlier() {
            sums[event.row as usize] +=
                f64::from(event.weight) * damping * decay.factor(event.time);
        }
        let total = sums.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let chance = |row: u32| {
            (1.0 - SMOOTHING) * sums[row as usize] / total + SMOOTHING / sums.len() as f64
        };
        let likelihood = latest().map(|(event, damping)| damping * chance(event.row).ln()).sum();
        if likelihood > best.0 {
            best = (likelihood, half_life);
        }
    }
    Ok(best.1)
}
