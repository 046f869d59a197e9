//! Runs the steps of a request.
//!
//! A page is a slice of one ranking. A longer search may find rows that a shorter one missed, and
//! pages would then overlap. So candidates come in windows whose sizes do not depend on the page.
//! The first usually fills it.

use std::borrow::Cow;

use anyhow::Result;
use nextup_index::{Hit, Top};

use super::context::ScoringContext;
use super::features::FeatureTable;
use super::page::{self, RankedList, Response};
use super::query::{Query, ResolvedQuery, Resolver};
use super::rules::Rules;
use super::strategy::ListPlan;
use crate::budget::Reservation;

pub const FIRST_WINDOW: usize = 10;
const LARGEST_WINDOW: usize = 4096;
/// Scoring so many rows is as quick as looking for the best of them.
pub const FEW_ROWS: usize = 1000;
/// Rows in one table of features.
const SCORED_AT_ONCE: usize = 1024;
/// A place in the ranking, up to the page's end.
const PLACE_BYTES: u64 = 64;

/// This blocks. `memory` grows by the size of the answer.
pub fn answer(
    scoring: ScoringContext,
    query: &Query,
    memory: &mut Reservation,
) -> Result<Response> {
    let (count, mut resolver) = (query.request.page().end, Resolver::new(scoring.overlay));
    let mut working = memory.beside(count as u64 * PLACE_BYTES)?;
    let (resolved, eligible) = query.resolve(&mut resolver, &mut working)?;
    let mut rules = Rules::of(query, scoring.overlay, eligible);
    let lists = rank(scoring, &resolved, &mut rules, count, &mut working)?;
    let page = page::Page {
        overlay: scoring.overlay,
        request: &query.request,
        query: &resolved,
        rules: &rules,
    };
    page.response(lists, resolver.unknown, memory)
}

/// The first `count` rows of the ranking: those of the strategy, and then those of the fallback.
pub fn rank<'a>(
    scoring: ScoringContext<'a>,
    query: &'a ResolvedQuery,
    rules: &mut Rules,
    mut count: usize,
    memory: &mut Reservation,
) -> Result<Vec<RankedList<'a>>> {
    let (is_boosted, mut lists) = (!rules.boosts.is_empty(), Vec::new());
    let personal = ListPlan::personal(scoring, query, is_boosted)?;
    let popular = std::iter::once_with(|| ListPlan::popular(scoring, query, is_boosted));
    for plan in personal.into_iter().chain(popular.flatten()) {
        let hits = rank_list(&plan, query.exact, rules, count, memory)?;
        count -= hits.len();
        lists.push(RankedList { hits, plan });
        if count == 0 {
            break;
        }
    }
    Ok(lists)
}

fn rank_list(
    plan: &ListPlan,
    is_exact: bool,
    rules: &mut Rules,
    count: usize,
    memory: &mut Reservation,
) -> Result<Vec<Hit>> {
    let are_few = rules.eligible.count() <= FEW_ROWS;
    let scores_all = are_few || is_exact && !(plan.sources.are_exact() && rules.boosts.is_empty());
    // An exact ranking is the same in any windows.
    let mut window = if are_few {
        FEW_ROWS
    } else if is_exact {
        count
    } else {
        FIRST_WINDOW
    };
    loop {
        if let Some(hits) = rules.pick(count, memory)? {
            return Ok(hits);
        }
        let hits = if scores_all {
            best_of_all(plan, rules, window)?
        } else {
            let favoured = rules.boosts.favoured(&rules.eligible).map(Cow::Owned);
            let sets = [Cow::Borrowed(&rules.eligible)].into_iter().chain(favoured);
            let mut hits = Vec::new();
            for rows in plan.sources.candidates(window, sets)?.chunks(SCORED_AT_ONCE) {
                hits.extend(score(plan, rules, rows.iter().copied())?);
            }
            hits
        };
        rules.offer(hits, window, memory)?;
        window = (window * 4).min(LARGEST_WINDOW);
    }
}

fn best_of_all(plan: &ListPlan, rules: &Rules, count: usize) -> Result<Vec<Hit>> {
    let (mut top, mut rows) = (Top::new(count), rules.eligible.iter().peekable());
    while rows.peek().is_some() {
        let hits = score(plan, rules, rows.by_ref().take(SCORED_AT_ONCE))?;
        hits.into_iter().for_each(|hit| top.offer(hit));
    }
    Ok(top.into_best_first())
}

fn score(plan: &ListPlan, rules: &Rules, rows: impl Iterator<Item = u32>) -> Result<Vec<Hit>> {
    let features =
        FeatureTable::of(&plan.sources, rows.filter(|&row| plan.sources.cover(row)).collect())?;
    let hits = features
        .iter()
        .filter_map(|(row, values)| Some(Hit { row, score: plan.ranker.score(values)? }));
    Ok(hits.map(|hit| rules.boosts.apply(hit, plan.least_score)).collect())
}
