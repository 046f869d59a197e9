//! Which events a ranker learns from: the latest likes of the latest users.

use std::cmp::Reverse;

use anyhow::Result;

use super::holdout::{Case, likes_from_end, sample};
use crate::behavior::{Histories, NO_TIME};
use crate::generation::{HeldBack, Recency};

const MOST_CASES: usize = 40_000;
/// Where users are few, each gives up to one in this many of its events.
const HELD_OUT_EVERY: usize = 8;

/// The events that the models of a blend have not learnt from, and so may be tuned on.
#[derive(Clone, Copy, Default)]
pub struct Unseen {
    /// What the sequence model has held back.
    pub held_back: Option<HeldBack>,
    /// A supplied model has seen everything up to this time.
    pub after: Option<i64>,
    /// For a model that is dear to run.
    pub most_cases: Option<usize>,
}

pub struct TuningCases {
    /// Each user with a place in that user's history. They are in the users' order, the latest first.
    cases: Vec<(u32, usize)>,
    held_back: HeldBack,
}

impl TuningCases {
    /// Only of the users whose hash `may_hold_out` takes.
    pub fn of(known: &Histories, may_hold_out: &dyn Fn(u64) -> bool, unseen: Unseen) -> Self {
        let (most_cases, earlier) = (unseen.most_cases.unwrap_or(MOST_CASES), unseen.held_back);
        let is_new = |time: i64| unseen.after.is_none_or(|after| time > after);
        let least_recent = earlier.and_then(|held_back| held_back.least_recent);
        let has_case = |&user: &u32| {
            may_hold_out(known.hash(user))
                && Some(recency(known, user)) > least_recent
                && Case::last_of(known, user).is_some_and(|case| is_new(case.next.time))
        };
        // The latest users are the most like those to come.
        let order = |user| (Reverse(recency(known, user).0), known.hash(user));
        let users = sample(known.users().filter(has_case), most_cases, order);
        let most_each = (most_cases / users.len().max(1))
            .min(earlier.map_or(usize::MAX, |held_back| held_back.most_each));
        let wanted = |user| (likes_from_end(known.events(user)).count() / HELD_OUT_EVERY).max(1);
        let of_user = |&user: &u32| {
            let events = known.events(user);
            // A like whose item is gone may have been held back, and then those before it were not.
            let first = if earlier.is_some() { known.last_gap(user) } else { 0 };
            let latest = likes_from_end(events).take(wanted(user).min(most_each));
            let unseen = latest.take_while(move |&at| at >= first && is_new(events[at].time));
            unseen.map(move |at| (user, at))
        };
        let usual = users.iter().map(|&user| wanted(user)).sum::<usize>() / users.len().max(1);
        let cut_at = users.iter().map(|&user| recency(known, user)).min();
        let least_recent = cut_at.filter(|_| users.len() == most_cases).max(least_recent);
        Self {
            cases: users.iter().flat_map(of_user).collect(),
            held_back: HeldBack { most_each: most_each.min(usual), least_recent },
        }
    }

    pub fn all(&self) -> &[(u32, usize)] {
        &self.cases
    }

    /// What a model should hold back, so that about these cases are left.
    pub fn held_back(&self) -> HeldBack {
        self.held_back
    }

    /// Each history up to its first case.
    pub fn before<'a>(&self, known: &Histories<'a>) -> Result<Histories<'a>> {
        known.narrowed(|user, events| {
            let own = &self.cases[..self.cases.partition_point(|case| case.0 <= user)];
            own.last().filter(|case| case.0 == user).map_or(events.len(), |case| case.1)
        })
    }
}

/// What a model may learn from. Every recent user loses the same number of likes, whatever the
/// length of the history, since that may grow at any place.
pub fn readable<'a>(known: &Histories<'a>, held_back: HeldBack) -> Result<Histories<'a>> {
    known.narrowed(|user, events| {
        let is_recent = Some(recency(known, user)) > held_back.least_recent;
        let held = likes_from_end(events).take(if is_recent { held_back.most_each } else { 0 });
        held.last().unwrap_or(events.len())
    })
}

fn recency(known: &Histories, user: u32) -> Recency {
    let events = known.events(user);
    let time = likes_from_end(events).next().map_or(NO_TIME, |at| events[at].time);
    (time, !(known.hash(user) >> 48) as u16)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::prelude::*;

    use super::*;
    use crate::behavior::{HistoryEvent, HistoryFile, HistoryWriter};

    /// Each like is a time and a row of its own. The rows that `is_gone` takes have no item any more.
    fn log(
        folder: &std::path::Path,
        users: &[Vec<(i64, u32)>],
        is_gone: fn(u32) -> bool,
    ) -> HistoryFile {
        let mut writer = HistoryWriter::create(folder).unwrap();
        for (user, likes) in users.iter().enumerate() {
            let hash = xxhash_rust::xxh3::xxh3_64(&user.to_le_bytes());
            for &(time, row) in likes {
                match is_gone(row) {
                    true => writer.skip(hash),
                    false => writer
                        .push(hash, HistoryEvent { time, basket: 0, row, weight: 1.0 })
                        .unwrap(),
                }
            }
        }
        writer.finish(10_000).unwrap()
    }

    #[test]
    fn however_the_log_changes_no_case_is_an_event_that_training_has_read() {
        let folder = tempfile::tempdir().unwrap();
        for seed in 0..24 {
            let (mut rng, mut rows) = (StdRng::seed_from_u64(seed), 0..);
            let most_cases = Some([10, 100][seed as usize / 2 % 2]);
            // With times, most likes fall among or before those that are there.
            let mut grow = |users: &mut Vec<Vec<(i64, u32)>>, count, until: i64| {
                users.resize(count, Vec::new());
                for likes in users {
                    for row in rows.by_ref().take(rng.random_range(0..40)) {
                        let time = if seed % 2 == 0 { rng.random_range(0..until) } else { NO_TIME };
                        likes.push((time, row));
                    }
                    likes.sort_unstable();
                }
            };
            let mut users = Vec::new();
            grow(&mut users, 30, 100);
            let early = log(&folder.path().join("early"), &users, |_| false);
            let early = early.whole().unwrap();
            let unseen = Unseen { most_cases, ..Unseen::default() };
            let held_back = TuningCases::of(&early, &|_| true, unseen).held_back();
            let read = readable(&early, held_back).unwrap();
            let read: HashSet<u32> =
                read.users().flat_map(|user| read.events(user)).map(|event| event.row).collect();
            assert!(read.len() > early.count() * 3 / 4);

            grow(&mut users, 34, 103);
            let late = log(&folder.path().join("late"), &users, |row| row % 4 == 0);
            let (late, unseen) =
                (late.whole().unwrap(), Unseen { held_back: Some(held_back), ..Unseen::default() });
            let cases = TuningCases::of(&late, &|_| true, unseen);
            assert!(!cases.all().is_empty());
            for &(user, at) in cases.all() {
                assert!(!read.contains(&late.events(user)[at].row), "seed {seed}, user {user}");
            }
        }
    }
}
