//! Scores one window of candidates, with the boosts.

use std::collections::BTreeSet;

use anyhow::Result;
use nextup_index::{Hit, Top};

use super::features::FeatureTable;
use super::rules::Rules;
use super::strategy::ListPlan;

/// Rows in one table of features.
const SCORED_AT_ONCE: usize = 1024;
/// With boosts, the candidates are taken to hold the best of so many windows.
const DEPTH: usize = 4;
/// Past so many lifted rows, a deeper search of all rows is quicker than a second one among those.
const MANY_LIFTED: usize = 5000;
const EXTRA_DEPTH: usize = 120;

/// The best `window` eligible rows should be among these.
///
/// A boosted row may be far from the query, and take a search of its own. But no row that the last
/// search missed scores more than its `DEPTH` windows did, so only the rows whose factor would
/// take that score into the window are searched for.
pub fn likely_best(plan: &ListPlan, rules: &Rules, window: usize) -> Result<Vec<Hit>> {
    let (ListPlan { sources, least_score, .. }, boosts) = (plan, &rules.boosts);
    if boosts.is_empty() {
        return score(plan, &sources.candidates(window, &rules.eligible)?);
    }
    let goes_deeper = !sources.are_blended() && boosts.lifted_rows > MANY_LIFTED;
    let mut depth = DEPTH * window + if goes_deeper { EXTRA_DEPTH } else { 0 };
    let count_for = |depth| if sources.are_blended() { window } else { depth };
    let (mut hits, mut rows) = (Vec::new(), sources.candidates(count_for(depth), &rules.eligible)?);
    let (mut searched, mut most_of_missed, mut is_last) = (0, f32::MAX, false);
    loop {
        let scored = score(plan, &rows)?;
        most_of_missed =
            nth_best(&scored, depth).map_or(most_of_missed, |score| score.min(most_of_missed));
        hits.extend(scored.into_iter().map(|hit| boosts.apply(hit, *least_score)));
        let bar = nth_best(&hits, window).unwrap_or(f32::NEG_INFINITY);
        let first = searched + usize::from(!boosts.is_mixed(searched));
        let Some(tier) =
            boosts.first_tier_past(first, most_of_missed, bar, *least_score).filter(|_| !is_last)
        else {
            return Ok(hits);
        };
        let mut lifted = boosts.rows_from(tier).and(&rules.eligible);
        hits.iter().for_each(|hit| lifted.remove(hit.row));
        depth = DEPTH * window;
        let are_few = lifted.count() <= depth;
        is_last = are_few || tier == searched;
        rows = if are_few {
            lifted.iter().collect()
        } else if is_last {
            let each = boosts.favoured(&lifted).map(|rows| sources.candidates(window, &rows));
            Vec::from_iter(BTreeSet::from_iter(each.collect::<Result<Vec<_>>>()?.concat()))
        } else {
            sources.candidates(count_for(depth), &lifted)?
        };
        searched = tier;
    }
}

pub fn best_of_all(plan: &ListPlan, rules: &Rules, count: usize) -> Result<Vec<Hit>> {
    let (mut top, mut rows) = (Top::new(count), rules.eligible.iter().peekable());
    while rows.peek().is_some() {
        let hits = score(plan, &Vec::from_iter(rows.by_ref().take(SCORED_AT_ONCE)))?;
        hits.into_iter().for_each(|hit| top.offer(rules.boosts.apply(hit, plan.least_score)));
    }
    Ok(top.into_best_first())
}

/// Without the boosts.
fn score(ListPlan { sources, ranker, .. }: &ListPlan, rows: &[u32]) -> Result<Vec<Hit>> {
    let mut hits = Vec::with_capacity(rows.len());
    for rows in rows.chunks(SCORED_AT_ONCE) {
        let features = FeatureTable::of(
            sources,
            rows.iter().copied().filter(|&row| sources.cover(row)).collect(),
        )?;
        hits.extend(
            features
                .iter()
                .filter_map(|(row, values)| Some(Hit { row, score: ranker.score(values)? })),
        );
    }
    Ok(hits)
}

/// Counted from 1.
fn nth_best(hits: &[Hit], n: usize) -> Option<f32> {
    let mut scores = Vec::from_iter(hits.iter().map(|hit| hit.score));
    (n <= scores.len()).then(|| *scores.select_nth_unstable_by(n - 1, |a, b| b.total_cmp(a)).1)
}
