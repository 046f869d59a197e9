//! `--split replay`: each like from the cutoff on is predicted, and then learnt.

use std::collections::BTreeMap;

use anyhow::Result;
use nextup_index::mapped::MappedMut;
use rayon::prelude::*;

use super::holdout::Case;
use super::metrics::{Accuracy, Scores, page};
use super::protocol::{Method, Protocol};
use super::subject::{OnProgress, Subject};
use super::tune::tune;
use super::tune_live::tune_live;
use super::window::MostLiked;
use crate::behavior::{
    Behavior, HalfLife, Histories, Live, REPLAYED_EVENTS, latest_likes, latest_time, likes_since,
};
use crate::catalog::links::HOUR;
use crate::error::api_bail;
use crate::generation::Tuning;
use crate::recommend::{ScoringContext, Strategy};
use crate::store::RowSet;

const DAY: i64 = 24 * HOUR;
const METHODS: [Method; 5] =
    [Method::Auto, Method::Frozen, Method::Popular, Method::LastHour, Method::LastDay];

pub struct Replay {
    pub asked: usize,
    /// Those whose item has no event in the tables.
    pub cold: usize,
    pub events_in_tables: usize,
    pub tuning: Tuning,
    pub strategies: BTreeMap<Method, Scores>,
}

struct Outcome {
    /// Where the item stood on the page of each of [`METHODS`].
    ranks: [Option<u32>; METHODS.len()],
    is_cold: bool,
    /// Milliseconds since the item's first like.
    age: i64,
}

pub fn replay(
    subject: Subject,
    whole: &Histories,
    half_life: HalfLife,
    cutoff: i64,
    Protocol { k, max_users, .. }: Protocol,
    progress: OnProgress,
) -> Result<Replay> {
    let (known, likes) = (whole.before(cutoff)?, likes_since(whole, cutoff - DAY)?);
    let possible = likes.iter().filter(|like| like.time >= cutoff && like.at > 0).count();
    if possible == 0 || latest_time(&known).is_none() {
        api_bail!(
            Catalog,
            "a replay needs an event with a time before the cutoff, and one after it by a user who has a history; try another --cutoff"
        );
    }
    let timeless = tune(subject, &known, half_life, &|_| true, &|done| progress(0.25 * done))?;
    let (blend, tuning) = tune_live(subject, &known, half_life, timeless.clone(), &|done| {
        progress(0.25 + 0.25 * done)
    })?;
    let (behavior, trend) = Behavior::temporary_with_trend(&known, half_life)?;
    let stored = latest_likes(&known, REPLAYED_EVENTS)?;
    let mut live = Live::after(&known, if blend.reads_live { &stored } else { &[] }, trend)?;
    let window = |span| MostLiked::new(whole.folder(), whole.rows(), span, &likes);
    let (mut windows, first_likes) = ([window(HOUR)?, window(DAY)?], first_likes(whole)?);

    let (rows, stride) = (subject.overlay.existing_rows(), possible.div_ceil(max_users));
    let mut recommended = METHODS.map(|_| RowSet::default());
    let (mut outcomes, mut passed) = (Vec::new(), 0);
    for like in likes.iter() {
        windows.iter_mut().for_each(MostLiked::expire);
        let is_case = like.time >= cutoff && like.at > 0;
        if is_case && passed % stride == 0 {
            let case = Case::at(whole, like.user, like.at as usize);
            let eligible = rows.clone().without(&case.history().seen);
            let served = ScoringContext { live: &live, ..subject.scoring(&behavior, &blend) };
            let frozen = subject.scoring(&behavior, &timeless.0);
            let asked =
                [(served, Strategy::Auto), (frozen, Strategy::Auto), (served, Strategy::Popular)];
            let ask = |(scoring, strategy)| {
                page(scoring, &case.query(scoring, strategy)?, eligible.clone(), k)
            };
            let mut pages: Vec<Vec<u32>> = asked.into_par_iter().map(ask).collect::<Result<_>>()?;
            for window in &windows {
                pages.push(window.rows().filter(|&row| eligible.contains(row)).take(k).collect());
            }
            let ranks = std::array::from_fn(|method| {
                pages[method].iter().for_each(|&row| recommended[method].insert(row));
                pages[method].iter().position(|&row| row == like.row).map(|rank| rank as u32)
            });
            let age = like.time.saturating_sub(first_likes[like.row as usize]);
            outcomes.push(Outcome { ranks, is_cold: case.is_cold(&behavior), age });
            progress(0.5 + 0.5 * passed as f64 / possible as f64);
        }
        passed += usize::from(is_case);
        windows.iter_mut().for_each(MostLiked::count_next);
        if like.time >= cutoff {
            live.replay(whole, like)?;
        }
    }
    let scores = |(at, method): (usize, Method)| {
        let coverage = recommended[at].count() as f64 / f64::from(whole.rows());
        (method, scores(&outcomes, at, coverage))
    };
    Ok(Replay {
        asked: outcomes.len(),
        cold: outcomes.iter().filter(|outcome| outcome.is_cold).count(),
        events_in_tables: known.count(),
        tuning,
        strategies: METHODS.into_iter().enumerate().map(scores).collect(),
    })
}

/// By row, the time of its first like. One with no time is older than all others.
fn first_likes(histories: &Histories) -> Result<MappedMut<i64>> {
    let mut times =
        MappedMut::scratch(histories.folder(), histories.rows() as usize)?.filled(i64::MAX);
    for event in
        histories.users().flat_map(|user| histories.events(user)).filter(|event| event.is_liked())
    {
        let first = &mut times[event.row as usize];
        *first = event.time.min(*first);
    }
    Ok(times)
}

fn scores(outcomes: &[Outcome], method: usize, coverage: f64) -> Scores {
    let among = |counts: fn(&Outcome) -> bool| {
        let counted = outcomes.iter().filter(|outcome| counts(outcome));
        Accuracy::mean(
            counted.map(|outcome| Accuracy::of_page(outcome.ranks[method].as_slice(), 1, 1)),
        )
    };
    Scores {
        all: among(|_| true).unwrap_or_default(),
        coverage,
        cold: among(|outcome| outcome.is_cold),
        under_an_hour: among(|outcome| outcome.age < HOUR),
        under_a_day: among(|outcome| outcome.age < DAY),
    }
}
