//! Asks for each case's page, and sums up where the held-out items stood.

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::OnProgress;
use super::holdout::Case;
use crate::budget::Ledger;
use crate::recommend::{Rules, Scene, Strategy, rank};
use crate::store::RowSet;

const CASES_AT_ONCE: usize = 256;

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

/// Pages of `k` among `rows`.
pub fn ranks(
    scene: Scene,
    rows: &RowSet,
    cases: &[Case],
    strategy: Strategy,
    k: usize,
    progress: OnProgress,
) -> Result<Ranks> {
    let page = |case: &Case| -> Result<Vec<u32>> {
        let wish = case.wish(scene, strategy)?;
        let mut rules =
            Rules { open: rows.clone().without(&wish.history.seen), ..Rules::default() };
        // A job runs no more searches at once than its share has room for.
        let mut memory = Ledger::new(u64::MAX).reserve("page", 0)?;
        let lists =
            rank(scene, &wish, &mut rules, k, &mut memory)?.into_iter().flat_map(|mut list| {
                list.hits.sort_by(|a, b| b.cmp(a));
                list.hits
            });
        Ok(lists.map(|hit| hit.row).collect())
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
    pub fn scores(&self, scene: Scene, cases: &[Case]) -> Scores {
        let cold = self.places.iter().zip(cases).filter(|(_, case)| case.is_cold(scene.behavior));
        Scores {
            all: Accuracy::of(self.places.iter().copied()).unwrap_or_default(),
            coverage: self.recommended.count() as f64 / f64::from(scene.view.rows()),
            cold: Accuracy::of(cold.map(|(place, _)| *place)),
        }
    }
}

impl Accuracy {
    fn of(places: impl Iterator<Item = Option<u32>> + Clone) -> Option<Self> {
        let count = places.clone().count();
        let mean =
            |gain: fn(Option<u32>) -> f64| places.clone().map(gain).sum::<f64>() / count as f64;
        (count > 0).then(|| Self {
            recall: mean(|place| place.is_some().into()),
            ndcg: mean(ndcg),
            mrr: mean(|place| place.map_or(0.0, |place| f64::from(place + 1).recip())),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_a_third_and_two_misses_give_the_textbook_figures() {
        let found = Accuracy::of([Some(0), None, Some(2), None].into_iter()).unwrap();
        assert_eq!((found.recall, found.ndcg), (0.5, 1.5 / 4.0));
        assert!((found.mrr - 1.0 / 3.0).abs() < 1e-12);
    }
}
