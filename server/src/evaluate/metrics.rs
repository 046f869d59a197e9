//! Asks for each case's page, and sums up where the held-out items stood.

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::OnProgress;
use super::holdout::Case;
use crate::budget::Ledger;
use crate::recommend::{ResolvedQuery, Rules, ScoringContext, Strategy, rank};
use crate::store::RowSet;

pub const CASES_AT_ONCE: usize = 256;

/// Each is at `k`, and a mean over users.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Accuracy {
    pub recall: f64,
    pub ndcg: f64,
    pub mrr: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Scores {
    #[serde(flatten)]
    pub all: Accuracy,
    /// The share of the items that was recommended to anyone.
    pub coverage: f64,
    /// For the users whose held-out item has no event in the tables, if there are any.
    pub cold: Option<Accuracy>,
}

pub struct Ranks {
    /// For each case where its item stood, from 0, if it was on the page.
    pub places: Vec<Option<u32>>,
    recommended: RowSet,
}

pub fn ndcg(place: Option<u32>) -> f64 {
    place.map_or(0.0, |place| f64::from(place + 2).log2().recip())
}

/// The best `k` of `open`, the best first.
pub fn page(
    context: ScoringContext,
    wish: &ResolvedQuery,
    open: RowSet,
    k: usize,
) -> Result<Vec<u32>> {
    // A job runs no more searches at once than its share has room for.
    let (mut rules, mut memory) =
        (Rules { open, ..Rules::default() }, Ledger::new(u64::MAX).reserve("page", 0)?);
    let lists =
        rank(context, wish, &mut rules, k, &mut memory)?.into_iter().flat_map(|mut list| {
            list.hits.sort_by(|a, b| b.cmp(a));
            list.hits
        });
    Ok(lists.map(|hit| hit.row).collect())
}

/// Pages of `k` among `rows`.
pub fn ranks(
    context: ScoringContext,
    rows: &RowSet,
    cases: &[Case],
    strategy: Strategy,
    k: usize,
    progress: OnProgress,
) -> Result<Ranks> {
    let page = |case: &Case| {
        let wish = case.wish(context, strategy)?;
        page(context, &wish, rows.clone().without(&wish.history.seen), k)
    };
    let mut ranks =
        Ranks { places: Vec::with_capacity(cases.len()), recommended: RowSet::default() };
    for some in cases.chunks(CASES_AT_ONCE) {
        let pages: Vec<_> = some.par_iter().map(page).collect::<Result<_>>()?;
        for (case, page) in some.iter().zip(pages) {
            ranks
                .places
                .push(page.iter().position(|&row| row == case.next.row).map(|at| at as u32));
            page.into_iter().for_each(|row| ranks.recommended.insert(row));
        }
        progress(ranks.places.len() as f64 / cases.len() as f64);
    }
    Ok(ranks)
}

impl Ranks {
    pub fn scores(&self, context: ScoringContext, cases: &[Case]) -> Scores {
        let accuracy = |place: &Option<u32>| Accuracy::of_page(place.as_slice(), 1, 1);
        let cold = self.places.iter().zip(cases).filter(|(_, case)| case.is_cold(context.behavior));
        Scores {
            all: Accuracy::mean(self.places.iter().map(accuracy)).unwrap_or_default(),
            coverage: self.recommended.count() as f64 / f64::from(context.overlay.rows()),
            cold: Accuracy::mean(cold.map(|(place, _)| accuracy(place))),
        }
    }
}

impl Accuracy {
    /// `places` are where those of the `wanted` items stood that were on the page of `k`, in order.
    pub fn of_page(places: &[u32], wanted: usize, k: usize) -> Self {
        let ideal: f64 = (0..wanted.min(k) as u32).map(|place| ndcg(Some(place))).sum();
        Self {
            recall: places.len() as f64 / wanted as f64,
            ndcg: places.iter().fold(0.0, |sum, &place| sum + ndcg(Some(place))) / ideal,
            mrr: places.first().map_or(0.0, |place| f64::from(place + 1).recip()),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_a_third_and_two_misses_give_the_textbook_figures() {
        let pages = [&[0][..], &[], &[2], &[]].map(|places| Accuracy::of_page(places, 1, 10));
        let found = Accuracy::mean(pages.into_iter()).unwrap();
        assert_eq!((found.recall, found.ndcg), (0.5, 1.5 / 4.0));
        assert!((found.mrr - 1.0 / 3.0).abs() < 1e-12);
    }

    #[test]
    fn a_basket_longer_than_the_page_can_reach_full_ndcg_but_not_full_recall() {
        let found = Accuracy::of_page(&[0, 1], 8, 2);
        assert_eq!((found.recall, found.ndcg, found.mrr), (0.25, 1.0, 1.0));
    }
}
