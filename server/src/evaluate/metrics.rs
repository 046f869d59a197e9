//! Asks for each case's page, and sums up where the held-out items stood.

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::OnProgress;
use super::holdout::Case;
use crate::budget::Ledger;
use crate::generation::Figures;
use crate::recommend::{ResolvedQuery, Rules, ScoringContext, Strategy, rank};
use crate::store::RowSet;

pub const CASES_AT_ONCE: usize = 256;
/// Standard errors to each side of a 95% interval.
const CONFIDENCE: f64 = 1.96;

/// Each is at `k`, and a mean over users.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Accuracy {
    pub recall: f64,
    pub ndcg: f64,
    pub mrr: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Scores {
    #[serde(flatten)]
    pub all: Accuracy,
    /// The fraction of the items that was recommended to anyone.
    pub coverage: f64,
    /// For the users whose held-out item has no event in the tables, if there are any.
    pub cold: Option<Accuracy>,
    /// In a replay, for the events whose item had its first like less than so long before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub under_an_hour: Option<Accuracy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub under_a_day: Option<Accuracy>,
}

pub struct Ranks {
    /// For each case where its item stood, from 0, if it was on the page.
    pub ranks: Vec<Option<u32>>,
    recommended: RowSet,
}

pub fn ndcg(rank: Option<u32>) -> f64 {
    rank.map_or(0.0, |rank| f64::from(rank + 2).log2().recip())
}

/// The best `k` of `eligible`, the best first.
pub fn page(
    scoring: ScoringContext,
    query: &ResolvedQuery,
    eligible: RowSet,
    k: usize,
) -> Result<Vec<u32>> {
    // A job runs no more searches at once than its share has room for.
    let (mut rules, mut memory) =
        (Rules::among(scoring.overlay, eligible), Ledger::new(u64::MAX).reserve("page", 0)?);
    let lists =
        rank(scoring, query, &mut rules, k, &mut memory)?.into_iter().flat_map(|mut list| {
            list.hits.sort_by(|a, b| b.cmp(a));
            list.hits
        });
    Ok(lists.map(|hit| hit.row).collect())
}

/// Pages of `k` among `rows`.
pub fn ranks(
    scoring: ScoringContext,
    rows: &RowSet,
    cases: &[Case],
    strategy: Strategy,
    k: usize,
    progress: OnProgress,
) -> Result<Ranks> {
    let page = |case: &Case| {
        let query = case.query(scoring, strategy)?;
        page(scoring, &query, rows.clone().without(&query.history.seen), k)
    };
    let mut ranks =
        Ranks { ranks: Vec::with_capacity(cases.len()), recommended: RowSet::default() };
    for some in cases.chunks(CASES_AT_ONCE) {
        let pages: Vec<_> = some.par_iter().map(page).collect::<Result<_>>()?;
        for (case, page) in some.iter().zip(pages) {
            ranks.ranks.push(page.iter().position(|&row| row == case.next.row).map(|at| at as u32));
            page.into_iter().for_each(|row| ranks.recommended.insert(row));
        }
        progress(ranks.ranks.len() as f64 / cases.len() as f64);
    }
    Ok(ranks)
}

impl Ranks {
    pub fn scores(&self, scoring: ScoringContext, cases: &[Case]) -> Scores {
        let accuracy = |rank: &Option<u32>| Accuracy::of_page(rank.as_slice(), 1, 1);
        let cold = self.ranks.iter().zip(cases).filter(|(_, case)| case.is_cold(scoring.behavior));
        Scores {
            all: Accuracy::mean(self.ranks.iter().map(accuracy)).unwrap_or_default(),
            coverage: self.recommended.count() as f64 / f64::from(scoring.overlay.rows()),
            cold: Accuracy::mean(cold.map(|(rank, _)| accuracy(rank))),
            ..Scores::default()
        }
    }
}

impl Accuracy {
    /// `ranks` are where those of the `wanted` items stood that were on the page of `k`, in order.
    pub fn of_page(ranks: &[u32], wanted: usize, k: usize) -> Self {
        let ideal: f64 = (0..wanted.min(k) as u32).map(|rank| ndcg(Some(rank))).sum();
        Self {
            recall: ranks.len() as f64 / wanted as f64,
            ndcg: ranks.iter().fold(0.0, |sum, &rank| sum + ndcg(Some(rank))) / ideal,
            mrr: ranks.first().map_or(0.0, |rank| f64::from(rank + 1).recip()),
        }
    }

    pub fn mean(pages: impl Iterator<Item = Self> + Clone) -> Option<Self> {
        let count = pages.clone().count();
        let mean = |figure: fn(Self) -> f64| pages.clone().map(figure).sum::<f64>() / count as f64;
        (count > 0).then(|| Self {
            recall: mean(|of| of.recall),
            ndcg: mean(|of| of.ndcg),
            mrr: mean(|of| of.mrr),
        })
    }
}

/// The change in NDCG from `before` to `after`, which are of the same users in the same order.
pub fn paired(before: &[f64], after: &[f64]) -> Figures {
    let count = after.len() as f64;
    let [old_ndcg, new_ndcg] = [before, after].map(|gains| gains.iter().sum::<f64>() / count);
    let change = new_ndcg - old_ndcg;
    let squares: f64 =
        before.iter().zip(after).map(|(old, new)| (new - old - change).powi(2)).sum();
    let margin = CONFIDENCE * (squares / (count - 1.0) / count).sqrt();
    Figures { old_ndcg, new_ndcg, interval: [change - margin, change + margin] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_a_third_and_two_misses_give_the_textbook_figures() {
        let pages = [&[0][..], &[], &[2], &[]].map(|ranks| Accuracy::of_page(ranks, 1, 10));
        let found = Accuracy::mean(pages.into_iter()).unwrap();
        assert_eq!((found.recall, found.ndcg), (0.5, 1.5 / 4.0));
        assert!((found.mrr - 1.0 / 3.0).abs() < 1e-12);
    }

    #[test]
    fn a_basket_longer_than_the_page_can_reach_full_ndcg_but_not_full_recall() {
        let found = Accuracy::of_page(&[0, 1], 8, 2);
        assert_eq!((found.recall, found.ndcg, found.mrr), (0.25, 1.0, 1.0));
    }

    #[test]
    fn the_interval_goes_by_each_users_own_change() {
        let steady = paired(&[0.25, 1.0, 0.5, 0.75], &[0.0, 0.75, 0.25, 0.5]);
        assert_eq!(steady.interval, [-0.25, -0.25]);
        let [low, high] = paired(&[0.0, 0.0, 1.0, 1.0], &[1.0, 1.0, 0.0, 0.0]).interval;
        assert!(low == -high && (high - 1.96 / 3.0f64.sqrt()).abs() < 1e-12);
    }
}
