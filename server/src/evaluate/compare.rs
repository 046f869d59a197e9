//! Compares two generations' vectors on one split, each under a blend that is tuned for it there.

use anyhow::Result;

use super::holdout::{Case, likes_from_end, sample};
use super::metrics::{ndcg, ranks};
use super::{OnProgress, SEEN_ELSEWHERE, tune};
use crate::behavior::{Behavior, HalfLife, Log};
use crate::generation::{Comparison, Figures, Outcome};
use crate::live::View;
use crate::recommend::{Scene, Strategy};
use crate::store::RowSet;

const FEWEST_USERS: usize = 100;
const MOST_USERS: usize = 20_000;
const K: usize = 10;
/// Standard errors to each side of a 95% interval.
const CONFIDENCE: f64 = 1.96;

/// `log` is in the rows of `new`. Only the items that both generations have take part.
pub fn compare(
    old: &View,
    new: &View,
    log: &Log,
    half_life: HalfLife,
    progress: OnProgress,
) -> Result<Comparison> {
    let row_in = |to: &View, from: &View, row| {
        to.generation().items.row_of_id(from.generation().items.id(row))
    };
    let shared = |own: &View, other| {
        RowSet::from_iter((0..own.rows()).filter(|&row| row_in(other, own, row).is_some()))
    };
    let in_old = log.translated("old", old.rows(), |row| row_in(old, new, row))?;
    let in_new = log.translated("new", new.rows(), |row| row_in(old, new, row).map(|_| row))?;
    let before = gains(old, &shared(old, new), &in_old, half_life, &|done| progress(done / 2.0))?;
    let after =
        gains(new, &shared(new, old), &in_new, half_life, &|done| progress(0.5 + done / 2.0))?;

    let users = after.len();
    if users < FEWEST_USERS {
        let note = format!(
            "it takes {FEWEST_USERS} held-out users with two events, and there are {users}"
        );
        return Ok(Comparison { outcome: Outcome::Skipped, users, figures: None, note });
    }
    let figures = paired(&before, &after);
    let outcome = if figures.interval[1] < 0.0 { Outcome::Worse } else { Outcome::Passed };
    Ok(Comparison { outcome, users, figures: Some(figures), note: SEEN_ELSEWHERE.into() })
}

/// The NDCG of each user of one half. The other half is what the blend is tuned on.
fn gains(
    view: &View,
    rows: &RowSet,
    log: &Log,
    half_life: HalfLife,
    progress: OnProgress,
) -> Result<Vec<f64>> {
    let (whole, is_asked) = (log.whole()?, |hash: u64| hash & 1 == 1);
    let has_case =
        |&user: &u32| is_asked(whole.hash(user)) && Case::last_of(whole.steps(user)).is_some();
    let users = sample(whole.users().filter(has_case), MOST_USERS, |user| whole.hash(user));
    if users.len() < FEWEST_USERS {
        return Ok(vec![0.0; users.len()]);
    }
    let known = whole.narrowed(|user, steps| {
        users
            .binary_search(&user)
            .ok()
            .and_then(|_| likes_from_end(steps).next())
            .unwrap_or(steps.len())
    })?;
    let (blend, _) =
        tune(view, &known, half_life, &|hash| !is_asked(hash), &|done| progress(0.7 * done))?;
    let scene = Scene { view, behavior: &Behavior::temporary(&known, half_life)?, blend: &blend };
    let cases = Vec::from_iter(users.iter().filter_map(|&user| Case::last_of(whole.steps(user))));
    let ranks = ranks(scene, rows, &cases, Strategy::Auto, K, &|done| progress(0.7 + 0.3 * done))?;
    Ok(ranks.places.into_iter().map(ndcg).collect())
}

fn paired(before: &[f64], after: &[f64]) -> Figures {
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
    fn the_interval_goes_by_each_users_own_change() {
        let steady = paired(&[0.25, 1.0, 0.5, 0.75], &[0.0, 0.75, 0.25, 0.5]);
        assert_eq!(steady.interval, [-0.25, -0.25]);
        let [low, high] = paired(&[0.0, 0.0, 1.0, 1.0], &[1.0, 1.0, 0.0, 0.0]).interval;
        assert!(low == -high && (high - 1.96 / 3.0f64.sqrt()).abs() < 1e-12);
    }
}
