//! Cuts the page out of the ranking, and gives its rows their ids, fields and explanations.

use std::cmp::Reverse;
use std::rc::Rc;

use anyhow::Result;
use nextup_index::Hit;

use super::explain::{AppliedRule, Explanation, explain};
use super::response::{Recommended, Response, Source};
use crate::budget::Reservation;
use crate::catalog::Attributes;
use crate::catalog::item::elements;
use crate::filter::{Filter, cells_of};
use crate::recommend::query::{CheckedRule, Effect, ResolvedQuery, Strategy};
use crate::recommend::rules::{Entry, Rules, RulesInForce};
use crate::recommend::strategy::ListPlan;
use crate::serving::Overlay;

/// What a returned item or value takes beside its text, which is held twice: parsed and as JSON.
const ENTRY_BYTES: usize = 192;

pub struct RankedList<'a> {
    /// In the order in which the rules picked them.
    pub hits: Vec<Hit>,
    pub plan: Rc<ListPlan<'a>>,
    pub is_buried: bool,
}

pub struct Page<'a, 'b> {
    pub overlay: &'a Overlay,
    pub in_force: RulesInForce<'a>,
    pub query: &'a ResolvedQuery,
    pub rules: &'a Rules<'a>,
    pub lists: &'a [RankedList<'b>],
}

impl RankedList<'_> {
    pub fn entries<'e>(lists: &[Self]) -> impl Iterator<Item = Entry<'e>> {
        lists.iter().enumerate().flat_map(|(list, Self { hits, is_buried, .. })| {
            hits.iter().map(move |&hit| Entry::Ranked { hit, list, is_buried: *is_buried })
        })
    }
}

impl Page<'_, '_> {
    /// `entries` go up to the page's end. `memory` grows by the size of the answer.
    pub fn response(
        &self,
        mut entries: Vec<Entry>,
        unknown_items: Vec<String>,
        memory: &mut Reservation,
    ) -> Result<Response> {
        let (request, generation) = (self.in_force.request, self.overlay.generation());
        entries.drain(..request.page().start.min(entries.len()));
        if !self.rules.diversifies() {
            sort_ranked(&mut entries);
        }
        let explains = request.explain == Some(true);
        let moving = self.in_force.parsed(|rule| {
            explains && matches!(rule.effect, Effect::Boost(..) | Effect::Bury(_))
        })?;
        let mut items = Vec::with_capacity(entries.len());
        for entry in entries {
            let explanation = explains.then(|| self.explanation(entry, &moving)).transpose()?;
            let item = self.item(entry, explanation)?;
            memory.grow(bytes_of(&item))?;
            items.push(item);
        }
        let unused =
            request.context.keys().filter(|name| !generation.bundle.reads_user_field(name));
        Ok(Response {
            uses_fallback: items.iter().any(|item| self.is_fallback(item.source)),
            items,
            generation: generation.id,
            unknown_items,
            unused_context: unused.cloned().collect(),
            placement: request.placement.clone().map(|name| name.0),
            arm: None,
            recommendation_id: String::new(),
        })
    }

    fn item(&self, entry: Entry, explain: Option<Explanation>) -> Result<Recommended> {
        let (source, score) = match entry {
            Entry::Ranked { hit, list, .. } => {
                let plan = &self.lists[list].plan;
                let source = if plan.is_personal { Source::Personal } else { Source::Popular };
                // The fallback's scores are on another scale than those before them.
                (source, if self.is_fallback(source) { 0.0 } else { plan.ranker.shown(hit.score) })
            }
            Entry::Pinned { .. } => (Source::Pinned, 0.0),
            Entry::Explored { .. } => (Source::Explore, 0.0),
        };
        let (row, names) = (entry.row(), self.in_force.request.fields.as_ref());
        let fields = names.map(|names| fields_of(self.overlay, row, names)).transpose()?;
        Ok(Recommended { id: self.overlay.id(row)?, score, source, fields, explain })
    }

    /// `moving` are the boosts and burials in force.
    fn explanation(&self, entry: Entry, moving: &[(&CheckedRule, Filter)]) -> Result<Explanation> {
        let Self { overlay, query, rules, lists, .. } = *self;
        match entry {
            Entry::Ranked { hit: Hit { row, .. }, list, .. } => {
                let cells =
                    if moving.is_empty() { Vec::new() } else { cells_of(&overlay.item(row)?) };
                let applying = moving.iter().filter(|(_, filter)| filter.holds_for(&cells));
                let explanation = explain(
                    overlay,
                    &query.history,
                    &lists[list].plan,
                    row,
                    rules.boosts.factor(row),
                )?;
                Ok(explanation.with(applying.filter_map(|(rule, _)| AppliedRule::of(rule))))
            }
            Entry::Pinned { rule, .. } => {
                Ok(Explanation::unranked(overlay, entry.row()).with(AppliedRule::of(rule)))
            }
            Entry::Explored { .. } => Ok(Explanation::unranked(overlay, entry.row())),
        }
    }

    fn is_fallback(&self, source: Source) -> bool {
        source == Source::Popular && self.query.strategy != Strategy::Popular
    }
}

/// A later window may hold better rows than an earlier one. The other entries keep their places.
fn sort_ranked(entries: &mut [Entry]) {
    let order = |entry: &Entry| match *entry {
        Entry::Ranked { hit, list, .. } => Some((list, Reverse(hit))),
        _ => None,
    };
    let mut sorted = Vec::from_iter(entries.iter().copied().filter(|entry| order(entry).is_some()));
    sorted.sort_by_key(order);
    let places = entries.iter_mut().filter(|entry| order(entry).is_some());
    places.zip(sorted).for_each(|(place, entry)| *place = entry);
}

fn fields_of(overlay: &Overlay, row: u32, names: &[String]) -> Result<Attributes> {
    let mut fields = overlay.item(row)?.into_object();
    Ok(names.iter().filter_map(|name| fields.swap_remove_entry(name)).collect())
}

fn bytes_of(item: &Recommended) -> u64 {
    let values = item.fields.iter().flatten().flat_map(|(name, value)| {
        elements(value).iter().map(|value| value.as_str().map_or(0, str::len)).chain([name.len()])
    });
    let causes = item.explain.iter().flat_map(|why| &why.history).map(|cause| cause.id.len() + 64);
    let rules = item
        .explain
        .iter()
        .flat_map(|why| &why.rules)
        .map(|rule| rule.name.as_ref().map_or(0, String::len));
    values
        .chain(causes)
        .chain(rules)
        .chain([item.id.len()])
        .map(|text| (text * 3 + ENTRY_BYTES) as u64)
        .sum()
}
