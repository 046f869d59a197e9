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
        let most_cases = unseen.most_cases.unwrap_or(MOST_CASES);
        let is_new = |time: i64| unseen.after.is_none_or(|after| time > after);
        let least_recent = unseen.held_back.and_then(|held_back| held_back.least_recent);
        let has_case = |&user: &u32| {
            may_hold_out(known.hash(user))
                && Some(recency(known, user)) > least_recent
                && Case::last_of(known, user).is_some_and(|case| is_new(case.next.time))
        };
        // The latest users are the most like those to come.
        let order = |user| (Reverse(recency(known, user).0), known.hash(user));
        let users = sample(known.users().filter(has_case), most_cases, order);
        let most_each = (most_cases / users.len().max(1))
            .min(unseen.held_back.map_or(usize::MAX, |held_back| held_back.most_each));
        let of_user = |&user: &u32| {
            let events = known.events(user);
            let count =
                (likes_from_end(events).count() / HELD_OUT_EVERY).clamp(1, most_each.max(1));
            let latest = likes_from_end(events).take(count);
            latest.take_while(move |&at| is_new(events[at].time)).map(move |at| (user, at))
        };
        let cut_at = users.iter().map(|&user| recency(known, user)).min();
        let least_recent = cut_at.filter(|_| users.len() == most_cases).max(least_recent);
        Self {
            cases: users.iter().flat_map(of_user).collect(),
            held_back: HeldBack { most_each, least_recent },
        }
    }

    pub fn all(&self) -> &[(u32, usize)] {
        &self.cases
    }

    /// What later jobs may tune on, if a model learns only from [`Self::before`].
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

fn recency(known: &Histories, user: u32) -> Recency {
    let time = known.events(user).last().map_or(NO_TIME, |event| event.time);
    (time, !(known.hash(user) >> 48) as u16)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::behavior::{HistoryEvent, HistoryFile, HistoryWriter};

    /// Each user's events have these times.
    fn log(folder: &std::path::Path, users: &[Vec<i64>]) -> HistoryFile {
        let mut writer = HistoryWriter::create(folder).unwrap();
        for (user, times) in users.iter().enumerate() {
            for (row, &time) in (0..).zip(times) {
                let hash = xxhash_rust::xxh3::xxh3_64(&user.to_le_bytes());
                writer.push(hash, HistoryEvent { time, basket: 0, row, weight: 1.0 }).unwrap();
            }
        }
        writer.finish(200).unwrap()
    }

    #[test]
    fn however_the_log_grows_no_case_is_an_event_that_training_has_read() {
        let folder = tempfile::tempdir().unwrap();
        for seed in 0..40 {
            let (mut rng, has_times) = (StdRng::seed_from_u64(seed), seed % 2 == 0);
            let most_cases = Some([10, 100][seed as usize / 2 % 2]);
            let mut grow = |users: &mut Vec<Vec<i64>>, count, from: i64| {
                users.resize(count, Vec::new());
                for times in users {
                    let time = if has_times { from + rng.random_range(0..5) } else { NO_TIME };
                    let more = if times.is_empty() { 1..40 } else { 0..3 };
                    times.extend(vec![time; rng.random_range(more)]);
                }
            };
            let mut users = Vec::new();
            grow(&mut users, 30, 0);
            let early = log(&folder.path().join("early"), &users);
            let early = early.whole().unwrap();
            let cases =
                TuningCases::of(&early, &|_| true, Unseen { most_cases, ..Unseen::default() });
            let read = cases.before(&early).unwrap();
            assert_eq!(read.count() + cases.all().len(), early.count());

            grow(&mut users, 34, 5);
            let late = log(&folder.path().join("late"), &users);
            let unseen = Unseen { held_back: Some(cases.held_back()), ..Unseen::default() };
            let later = TuningCases::of(&late.whole().unwrap(), &|hash| hash & 1 == 0, unseen);
            assert!(!later.all().is_empty());
            for &(user, at) in later.all().iter().filter(|case| case.0 < 30) {
                assert!(at >= read.events(user).len(), "seed {seed}, user {user}");
            }
        }
    }
}
