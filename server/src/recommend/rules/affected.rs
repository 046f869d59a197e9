//! The rows that blocks, burials and boosts apply to.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::boosts::Boosts;
use crate::budget::Reservation;
use crate::catalog::Attributes;
use crate::filter::{Filter, Parser};
use crate::recommend::query::{CheckedRule, Effect, Filters, Request};
use crate::recommend::row_cache::Cached;
use crate::recommend::selector::Selector;
use crate::store::RowSet;

#[derive(Clone, Default)]
pub struct AffectedRows {
    pub blocked: Option<Arc<RowSet>>,
    pub buried: Option<Arc<RowSet>>,
    pub boosts: Boosts,
    /// It holds the memory of the sets that come from the cache.
    _shared: Option<Arc<Cached<AffectedRows>>>,
}

/// The placement's rules as they hold for one request.
#[derive(Clone, Copy)]
pub struct RulesInForce<'a> {
    pub request: &'a Request,
    pub now: Timestamp,
    pub item: Option<&'a Attributes>,
}

impl<'a> RulesInForce<'a> {
    pub fn all(self) -> impl Iterator<Item = (u64, &'a CheckedRule)> + Clone {
        self.request.merchandising.iter().flat_map(move |rules| rules.in_force(self.now))
    }

    /// Those that `is_wanted` takes and that have a filter.
    pub fn parsed(
        self,
        is_wanted: impl Fn(&CheckedRule) -> bool,
    ) -> Result<Vec<(&'a CheckedRule, Filter)>> {
        let mut parser = Parser::new(self.now, self.item);
        let wanted = self.all().map(|(_, rule)| rule).filter(|rule| is_wanted(rule));
        let filters = wanted.filter_map(|rule| Some((rule, rule.effect.filter()?)));
        filters.map(|(rule, filter)| Ok((rule, parser.parse("a rule's filter", filter)?))).collect()
    }
}

impl AffectedRows {
    /// `filters` give the request's own boosts.
    pub fn of(
        rules: RulesInForce,
        filters: &Filters,
        selector @ Selector { overlay, cache }: Selector,
        memory: &mut Reservation,
    ) -> Result<Self> {
        let mut affected = Self::default();
        if let Some(placement) = &rules.request.merchandising {
            let in_force = rules.all().fold(0, |bits, (bit, _)| bits | bit);
            let key =
                rules.request.at.is_none().then_some([placement.id, in_force, overlay.version()]);
            let shared = cache.get_or(key, || {
                let (fixed, mut held) = (rules.parsed(|rule| !rule.uses_item)?, memory.beside(0)?);
                Ok((Self::default().with(&fixed, &[], selector, &mut held)?, held))
            })?;
            affected = Self { _shared: Some(shared.clone()), ..shared.value.clone() };
        }
        affected.with(&rules.parsed(|rule| rule.uses_item)?, &filters.boosts, selector, memory)
    }

    /// `memory` grows by the sets that are added.
    fn with(
        mut self,
        rules: &[(&CheckedRule, Filter)],
        boosts: &[(Filter, f32)],
        selector @ Selector { overlay, .. }: Selector,
        memory: &mut Reservation,
    ) -> Result<Self> {
        if rules.is_empty() && boosts.is_empty() {
            return Ok(self);
        }
        let of_rules =
            rules.iter().filter(|(rule, _)| matches!(rule.effect, Effect::Boost(..))).count();
        let set_bytes = RowSet::bytes_for(overlay.rows());
        let sets =
            self.boosts.row_sets_with(of_rules + boosts.len()) + (rules.len() - of_rules).min(2);
        memory.grow(sets as u64 * set_bytes)?;
        let filters = rules.iter().map(|rule| &rule.1).chain(boosts.iter().map(|boost| &boost.0));
        // Joining a rule's rows to the others takes two more.
        let selecting = 2 + filters.map(Filter::row_sets).max().unwrap_or(0);
        let _selecting = memory.beside(selecting as u64 * set_bytes)?;
        let join = |all: &mut Option<Arc<RowSet>>, more: RowSet| {
            *all = Some(Arc::new(all.iter().fold(more, |more, all| more.or(all))));
        };
        for (rule, filter) in rules {
            let rows = selector.select(filter, memory);
            match rule.effect {
                Effect::Boost(_, factor) => self.boosts.add(rows, factor, overlay.rows()),
                Effect::Bury(_) => join(&mut self.buried, rows),
                Effect::Block(_) => join(&mut self.blocked, rows),
                Effect::Require(_) => {
                    join(&mut self.blocked, RowSet::first(overlay.rows()).without(&rows))
                }
                Effect::Pin { .. } => {}
            }
        }
        for (filter, factor) in boosts {
            self.boosts.add(selector.select(filter, memory), *factor, overlay.rows());
        }
        Ok(self)
    }
}
