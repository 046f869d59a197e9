//! The tasks on baskets: completing one, and predicting the next.

use anyhow::Result;
use nextup_index::{Hit, Top};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::holdout::{Case, interactions, sample};
use super::metrics::{CASES_AT_ONCE, page};
use super::{Accuracy, Method, OnProgress, Scores, Task};
use crate::behavior::{Behavior, Histories, HistoryEvent};
use crate::recommend::{History, Repurchases, ResolvedQuery, ScoringContext};
use crate::store::RowSet;

/// The rest of a larger basket is not asked for.
const MOST_LINES: usize = 500;
/// The baselines read no more of a history than this.
const LATEST_EVENTS: usize = 20_000;

pub struct Basket<'a> {
    /// At its first line.
    case: Case<'a>,
    earlier: &'a [HistoryEvent],
    lines: &'a [HistoryEvent],
    seed: u64,
}

/// Up to `most` of the baskets from `cutoff` on that the task can be set for, drawn at random.
pub fn since<'a>(whole: &Histories<'a>, task: Task, cutoff: i64, most: usize) -> Vec<Basket<'a>> {
    let basket = |(user, start, length): (u32, usize, usize)| {
        let (earlier, rest) = whole.events(user).split_at(start);
        let seed = xxh3_64_with_seed(&rest[0].basket.to_le_bytes(), whole.hash(user));
        Basket {
            case: Case::at(whole, user, start),
            earlier,
            lines: &rest[..length.min(MOST_LINES)],
            seed,
        }
    };
    let all = whole.users().flat_map(|user| {
        let runs = whole.events(user).chunk_by(|a, b| a.basket == b.basket);
        runs.scan(0, move |start, run| {
            Some((user, std::mem::replace(start, *start + run.len()), run.len()))
        })
    });
    let is_asked = |basket: Basket| {
        basket.lines[0].basket != 0
            && basket.lines[0].time >= cutoff
            && match task {
                Task::NextBasket => {
                    !basket.rows().is_empty()
                        && basket.earlier.iter().any(|event| event.basket != 0 && event.is_liked())
                }
                _ => basket.rows().len() > 1,
            }
    };
    sample(all.filter(|&at| is_asked(basket(at))), most, |at| basket(at).seed)
        .into_iter()
        .map(basket)
        .collect()
}

pub fn scores(
    scoring: ScoringContext,
    baskets: &[Basket],
    task: Task,
    method: Method,
    k: usize,
    progress: OnProgress,
) -> Result<Scores> {
    let (rows, mut recommended, mut found) =
        (scoring.overlay.existing_rows(), RowSet::default(), Vec::new());
    let bestsellers = bestsellers(scoring.behavior, k + MOST_LINES);
    let ask = |basket: &Basket| match task {
        _ if method == Method::Bestsellers => {
            let (wanted, own) = (basket.wanted(task), basket.rows());
            let is_eligible = |row: &u32| wanted.contains(row) || !own.contains(row);
            Ok(bestsellers.iter().copied().filter(is_eligible).take(k).collect())
        }
        Task::NextBasket => basket.predict_next(scoring, rows.clone(), method, k),
        _ => basket.complete(scoring, rows.clone(), method, k),
    };
    for some in baskets.chunks(CASES_AT_ONCE) {
        for (basket, page) in some.iter().zip(some.par_iter().map(ask).collect::<Result<Vec<_>>>()?)
        {
            let wanted = basket.wanted(task);
            let ranks =
                (0..).zip(&page).filter(|(_, row)| wanted.contains(row)).map(|(rank, _)| rank);
            found.push(Accuracy::of_page(&Vec::from_iter(ranks), wanted.len(), k));
            page.into_iter().for_each(|row| recommended.insert(row));
        }
        progress(found.len() as f64 / baskets.len() as f64);
    }
    let cold =
        found.iter().zip(baskets).filter(|(_, basket)| basket.is_cold(task, scoring.behavior));
    Ok(Scores {
        all: Accuracy::mean(found.iter().copied()).unwrap_or_default(),
        coverage: recommended.count() as f64 / f64::from(scoring.overlay.rows()),
        cold: Accuracy::mean(cold.map(|(accuracy, _)| *accuracy)),
        ..Scores::default()
    })
}

impl Basket<'_> {
    pub fn is_cold(&self, task: Task, behavior: &Behavior) -> bool {
        self.wanted(task).iter().all(|&row| behavior.popularity(row).count == 0.0)
    }

    fn rows(&self) -> Vec<u32> {
        let mut rows = Vec::from_iter(
            self.lines.iter().filter(|event| event.is_liked()).map(|event| event.row),
        );
        rows.sort_unstable();
        rows.dedup();
        rows
    }

    fn wanted(&self, task: Task) -> Vec<u32> {
        let rows = self.rows();
        // The seed's high bits decide whether the basket is drawn.
        if task == Task::NextBasket {
            rows
        } else {
            vec![rows[self.seed as u32 as usize % rows.len()]]
        }
    }

    fn complete(
        &self,
        scoring: ScoringContext,
        rows: RowSet,
        method: Method,
        k: usize,
    ) -> Result<Vec<u32>> {
        let hidden = self.wanted(Task::BasketCompletion)[0];
        let others = Vec::from_iter(self.lines.iter().copied().filter(|event| event.row != hidden));
        let mut query = self.case.after(&others).query(scoring, method.strategy())?;
        if method == Method::Together {
            query.history = History::new(others.len(), interactions(&others));
        }
        page(scoring, &query, rows.without(&query.history.seen), k)
    }

    fn predict_next(
        &self,
        scoring: ScoringContext,
        rows: RowSet,
        method: Method,
        k: usize,
    ) -> Result<Vec<u32>> {
        let query = self.case.query(scoring, method.strategy())?;
        let rows = rows.without(&query.history.disliked);
        match method {
            Method::OnlySeen => {
                let repurchases =
                    Some(Repurchases::at(self.lines[0].time, interactions(self.earlier)));
                let bought = rows.and(&query.history.seen);
                page(scoring, &ResolvedQuery { repurchases, ..ResolvedQuery::default() }, bought, k)
            }
            Method::MostRecent => Ok(self.bought(&rows, k, |_, age| (0, age))),
            Method::MostFrequent => {
                Ok(self.bought(&rows, k, |count, age| (usize::MAX - count, age)))
            }
            _ => page(scoring, &query, rows, k),
        }
    }

    /// The `k` earlier items with the least keys, given each one's count and the events since its last.
    fn bought(
        &self,
        eligible: &RowSet,
        k: usize,
        key: impl Fn(usize, usize) -> (usize, usize),
    ) -> Vec<u32> {
        let mut items = FxHashMap::<u32, (usize, usize)>::default();
        let likes = self
            .earlier
            .iter()
            .rev()
            .filter(|event| event.is_liked() && eligible.contains(event.row));
        for (age, event) in likes.take(LATEST_EVENTS).enumerate() {
            items.entry(event.row).or_insert((0, age)).0 += 1;
        }
        let mut items = Vec::from_iter(items);
        items.sort_unstable_by_key(|&(_, (count, age))| key(count, age));
        items.into_iter().take(k).map(|(row, _)| row).collect()
    }
}

fn bestsellers(behavior: &Behavior, count: usize) -> Vec<u32> {
    let mut top = Top::new(count);
    behavior
        .popular_rows
        .iter()
        .for_each(|&row| top.offer(Hit { row, score: behavior.popularity(row).count }));
    top.into_best_first().iter().map(|hit| hit.row).collect()
}
