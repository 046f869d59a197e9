//! Runs the steps of a request.
//!
//! A page is a slice of one ranking. A longer search may find rows that a shorter one missed, and
//! pages would then overlap. So candidates come in windows whose sizes do not depend on the page.
//! The first usually fills it.

use std::rc::Rc;

use anyhow::Result;
use nextup_index::Hit;

use super::context::ScoringContext;
use super::page::{Page, RankedList, Response};
use super::query::{Query, ResolvedQuery, Resolver};
use super::row_cache::RowCache;
use super::rules::{AffectedRows, Exploration, Rules, RulesInForce, Slots};
use super::selector::Selector;
use super::strategy::ListPlan;
use super::window::{best_of_all, likely_best};
use crate::budget::Reservation;

pub const FIRST_WINDOW: usize = 10;
const LARGEST_WINDOW: usize = 4096;
/// Scoring so many rows is as quick as looking for the best of them.
pub const FEW_ROWS: usize = 1000;
/// A place in the ranking, up to the page's end.
const PLACE_BYTES: u64 = 96;

/// This blocks. `memory` grows by the size of the answer.
pub fn answer(
    scoring: ScoringContext,
    query: &Query,
    cache: &RowCache,
    memory: &mut Reservation,
) -> Result<Response> {
    let (request, overlay) = (&query.request, scoring.overlay);
    let (count, mut resolver) = (request.page().end, Resolver::new(overlay));
    let mut working = memory.beside(count as u64 * PLACE_BYTES)?;
    let item = query.item_in_view(overlay)?;
    let about_item =
        query.filters.uses_item.then(|| query.filters.about(request, item.as_ref())).transpose()?;
    let filters = about_item.as_ref().unwrap_or(&query.filters);
    let (resolved, eligible) = query.resolve(filters, &mut resolver, cache, &mut working)?;

    let in_force = RulesInForce { request, now: filters.now, item: item.as_ref() };
    let affected = AffectedRows::of(in_force, filters, Selector { overlay, cache }, &mut working)?;
    let mut eligible =
        affected.blocked.iter().fold(eligible, |rows, blocked| rows.without(blocked));
    let mut slots = Slots::pin(in_force, overlay, &mut eligible);
    let mut rules = Rules::of(request, overlay, eligible, &affected);
    slots.exploration = Exploration::of(request, scoring, &rules.eligible, cache, &working)?;
    rules.share_groups_with(&mut slots)?;

    let lists = rank(scoring, &resolved, &mut rules, slots.needs(count), &mut working)?;
    let entries = slots.fill(RankedList::entries(&lists), count, overlay)?;
    let page = Page { overlay, in_force, query: &resolved, rules: &rules, lists: &lists };
    page.response(entries, resolver.unknown, memory)
}

/// The first `count` rows of the ranking: those of the strategy, then those of the fallback, and
/// then the buried ones of each.
pub fn rank<'a>(
    scoring: ScoringContext<'a>,
    query: &'a ResolvedQuery,
    rules: &mut Rules,
    mut count: usize,
    memory: &mut Reservation,
) -> Result<Vec<RankedList<'a>>> {
    let (is_boosted, mut lists) = (!rules.boosts.is_empty(), Vec::<RankedList>::new());
    let personal = ListPlan::personal(scoring, query, is_boosted)?;
    let popular = std::iter::once_with(|| ListPlan::popular(scoring, query, is_boosted));
    for plan in personal.into_iter().chain(popular.flatten()) {
        let hits = rank_list(&plan, query.exact, rules, count, memory)?;
        count -= hits.len();
        lists.push(RankedList { hits, plan: Rc::new(plan), is_buried: false });
        if count == 0 {
            return Ok(lists);
        }
    }
    if rules.turn_to_buried() {
        for plan in Vec::from_iter(lists.iter().map(|list| list.plan.clone())) {
            let hits = rank_list(&plan, query.exact, rules, count, memory)?;
            count -= hits.len();
            lists.push(RankedList { hits, plan, is_buried: true });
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
            best_of_all(plan, rules, window)
        } else {
            likely_best(plan, rules, window)
        };
        rules.offer(hits?, window, memory)?;
        window = (window * 4).min(LARGEST_WINDOW);
    }
}
