//! How much each item has been liked: ever, lately by the clock, and lately in users' histories.

use std::path::Path;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use nextup_index::Hit;
use nextup_index::mapped::MappedMut;
use serde::{Deserialize, Serialize};

use super::decay::{Decay, decay_factor, latest_times};
use super::postings::{Posting, Postings, damping_of};
use super::timeline::{TimedLike, latest_likes};
use super::{Histories, HistoryEvent, NO_TIME};
use crate::store::{ArrayWriter, now_millis};

pub const BY_ROW: &str = "popularity.f32";
pub const ORDER: &str = "popular.u32";

const DAY: f64 = 86_400.0;
const HALF_LIVES: [f64; 7] =
    [365.0 * DAY, 90.0 * DAY, 30.0 * DAY, 7.0 * DAY, 2.0 * DAY, DAY / 2.0, DAY / 8.0];
/// For a list that changes within a day. Tables that stand still cannot tell these apart.
const SHORT_HALF_LIVES: [f64; 6] = [DAY / 2.0, DAY / 8.0, 3600.0, 1800.0, 900.0, 450.0];
const REPLAYED_LIKES: usize = 100_000;
const FEWEST_REPLAYED: usize = 2000;
const LIST_LENGTH: usize = 10;
pub const USUAL_HALF_LIFE: f64 = 30.0 * DAY;
/// A half-life is judged by how well the earlier events predict this fraction of the latest.
const HOLDOUT_FRACTION: f64 = 0.05;
/// What a like adds to `late` in a history of eight.
const USUAL_LATENESS: f32 = 0.25;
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

    /// Its score is then the decayed count alone.
    pub fn without_count(self) -> Self {
        Self { count: 0.0, ..self }
    }

    /// With more likes, which are taken to stand in their histories as the item's others do.
    pub fn with_added(self, added: f32) -> Self {
        let late = self.late + added * (self.late + USUAL_LATENESS) / (self.count + 1.0);
        Self { count: self.count + added, late, ..self }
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
            (Self::Tuned, Some(cutoff)) => match tune(histories, cutoff)? {
                Some(seconds) if seconds < DAY => tune_by_replay(histories)?.or(Some(seconds)),
                seconds => seconds,
            },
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

/// The short half-life whose list most often held the item that was liked next. A shorter one
/// must win by more than chance, since it does worse whenever the site is quieter.
fn tune_by_replay(histories: &Histories) -> Result<Option<f64>> {
    let likes = latest_likes(histories, REPLAYED_LIKES)?;
    let mut best = (0, None);
    for seconds in SHORT_HALF_LIVES.into_iter().filter(|_| likes.len() >= FEWEST_REPLAYED) {
        let hits = hits_of_list(histories, &likes, seconds * 1000.0)?;
        if hits > best.0 + usize::isqrt(best.0) {
            best = (hits, Some(seconds));
        }
    }
    Ok(best.1)
}

fn hits_of_list(histories: &Histories, likes: &[TimedLike], half_life: f64) -> Result<usize> {
    // Each row's sum, and the time at which it stands.
    let mut sums = MappedMut::<[f64; 2]>::scratch(histories.folder(), histories.rows() as usize)?;
    // All sums fade alike, so these standings keep their order.
    let (mut list, mut hits) = (Vec::<(f64, u32)>::new(), 0);
    for &TimedLike { time, row, .. } in likes {
        let [sum, at] = &mut sums[row as usize];
        (*sum, *at) =
            (*sum * decay_factor((*at as i64).min(time), time, half_life) + 1.0, time as f64);
        hits += list.extract_if(.., |listed| listed.1 == row).count();
        let standing = sum.log2() + *at / half_life;
        list.insert(list.partition_point(|listed| listed.0 >= standing), (standing, row));
        list.truncate(LIST_LENGTH);
    }
    Ok(hits)
}
