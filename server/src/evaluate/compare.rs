//! Compares two generations' vectors on one split, each under a blend that is tuned for it there.

use anyhow::Result;
use nextup_model::Workload;

use super::holdout::{Case, sample, without_last_like};
use super::metrics::{ndcg, paired, ranks};
use super::subject::{MOST_CASES_OF_GRAPHS, OnProgress, SEEN_ELSEWHERE, Subject};
use super::tune::tune;
use crate::behavior::{Behavior, HalfLife, HistoryFile};
use crate::generation::{Comparison, Outcome};
use crate::recommend::Strategy;
use crate::serving::Overlay;
use crate::store::RowSet;

const FEWEST_USERS: usize = 100;
const MOST_USERS: usize = 20_000;
const K: usize = 10;

/// The items that both generations have, and their events, in the rows of one of them.
pub struct CommonItems {
    rows: RowSet,
    file: HistoryFile,
    most_users: usize,
}

impl CommonItems {
    /// For `old` and for `new`. `file` is in the rows of `new`.
    pub fn by_both(old: &Overlay, new: &Overlay, file: &HistoryFile) -> Result<[Self; 2]> {
        let row_in = |to: &Overlay, from: &Overlay, row| {
            to.generation().items.row_of_id(from.generation().items.id(row))
        };
        let shared = |own: &Overlay, other| {
            RowSet::from_iter((0..own.rows()).filter(|&row| row_in(other, own, row).is_some()))
        };
        let in_old = file.translated("old", old.rows(), |row| row_in(old, new, row))?;
        let in_new =
            file.translated("new", new.rows(), |row| row_in(old, new, row).map(|_| row))?;
        let has_graphs = [old, new]
            .iter()
            .any(|overlay| overlay.generation().bundle.workload() == Workload::Scoring);
        let most_users = if has_graphs { MOST_CASES_OF_GRAPHS } else { MOST_USERS };
        Ok([
            Self { rows: shared(old, new), file: in_old, most_users },
            Self { rows: shared(new, old), file: in_new, most_users },
        ])
    }

    /// The NDCG of each user of one half. The other half is what the blend is tuned on.
    pub fn gains(
        &self,
        subject: Subject,
        half_life: HalfLife,
        progress: OnProgress,
    ) -> Result<Vec<f64>> {
        // The sequence model has learnt from events that are asked for here.
        let subject = subject.without_sequence();
        let (whole, is_asked) = (self.file.whole()?, |hash: u64| hash & 1 == 1);
        let has_case =
            |&user: &u32| is_asked(whole.hash(user)) && Case::last_of(&whole, user).is_some();
        let users =
            sample(whole.users().filter(has_case), self.most_users, |user| whole.hash(user));
        if users.len() < FEWEST_USERS {
            return Ok(vec![0.0; users.len()]);
        }
        let known = without_last_like(&whole, &users)?;
        let (blend, _) = tune(subject, &known, half_life, &|hash| !is_asked(hash), &|done| {
            progress(0.7 * done)
        })?;
        let behavior = Behavior::temporary(&known, half_life)?;
        let cases = Vec::from_iter(users.iter().filter_map(|&user| Case::last_of(&whole, user)));
        let scoring = subject.scoring(&behavior, &blend);
        let ranks = ranks(scoring, &self.rows, &cases, Strategy::Auto, K, &|done| {
            progress(0.7 + 0.3 * done)
        })?;
        Ok(ranks.ranks.into_iter().map(ndcg).collect())
    }
}

pub fn compare(before: &[f64], after: &[f64]) -> Comparison {
    let users = after.len();
    if users < FEWEST_USERS {
        let note = format!(
            "it takes {FEWEST_USERS} held-out users with two events, and there are {users}"
        );
        return Comparison { outcome: Outcome::Skipped, users, figures: None, note };
    }
    let figures = paired(before, after);
    let outcome = if figures.interval[1] < 0.0 { Outcome::Worse } else { Outcome::Passed };
    Comparison { outcome, users, figures: Some(figures), note: SEEN_ELSEWHERE.into() }
}
