//! Puts pinned and explored items between those of the ranking.

use std::collections::BTreeMap;

use anyhow::Result;
use nextup_index::Hit;
use rustc_hash::FxHashSet;

use super::affected::RulesInForce;
use super::explore::Exploration;
use super::groups::Groups;
use crate::recommend::query::{CheckedRule, Effect};
use crate::serving::Overlay;
use crate::store::RowSet;

/// With `group_by`, so many items to explore are read for their groups.
const MOST_GROUPED: usize = 64;

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    /// From the list of that number.
    Ranked {
        hit: Hit,
        list: usize,
        is_buried: bool,
    },
    Pinned {
        row: u32,
        rule: &'a CheckedRule,
    },
    Explored {
        row: u32,
    },
}

#[derive(Default)]
pub struct Slots<'a> {
    /// By place, counted from 0.
    pins: BTreeMap<usize, Entry<'a>>,
    pub exploration: Exploration,
    /// The groups as the pins leave them, if exploring has to keep to them.
    groups: Option<Groups>,
    /// Of any item that may be explored.
    most_groups: usize,
}

impl Entry<'_> {
    pub fn row(&self) -> u32 {
        match *self {
            Self::Ranked { hit: Hit { row, .. }, .. }
            | Self::Pinned { row, .. }
            | Self::Explored { row } => row,
        }
    }
}

impl<'a> Slots<'a> {
    /// Takes the pinned rows out of `eligible`. Where two want one place, the earlier rule has it.
    pub fn pin(rules: RulesInForce<'a>, overlay: &Overlay, eligible: &mut RowSet) -> Self {
        let mut pins = BTreeMap::new();
        for (_, rule) in rules.all() {
            let Effect::Pin { items, position } = &rule.effect else { continue };
            let mut place = position - 1;
            for row in items.iter().filter_map(|name| overlay.resolve(&name.0)) {
                if eligible.contains(row) {
                    eligible.remove(row);
                    while pins.contains_key(&place) {
                        place += 1;
                    }
                    pins.insert(place, Entry::Pinned { row, rule });
                }
            }
        }
        Self { pins, ..Self::default() }
    }

    pub fn pinned_rows(&self) -> impl Iterator<Item = u32> {
        self.pins.values().map(Entry::row)
    }

    /// From now on explored items keep to these groups, which the pins are counted in.
    pub fn keep_to(&mut self, groups: &Groups, overlay: &Overlay) -> Result<()> {
        self.exploration.rows.truncate(MOST_GROUPED);
        for &row in &self.exploration.rows {
            self.most_groups = self.most_groups.max(groups.of(overlay, row)?.len());
        }
        self.groups = (self.most_groups > 0).then(|| groups.clone());
        Ok(())
    }

    /// How much of the ranking it takes to fill `count` places.
    pub fn needs(&self, count: usize) -> usize {
        let free = count - self.pins.range(..count).count();
        // An explored item takes a ranked one's room in each of its groups.
        free + self.most_groups
            * self.exploration.among_first(free).min(self.exploration.rows.len())
    }

    /// The first `count` places. If the ranking runs out, the remaining pins move up.
    pub fn fill(
        mut self,
        ranking: impl Iterator<Item = Entry<'a>>,
        count: usize,
        overlay: &Overlay,
    ) -> Result<Vec<Entry<'a>>> {
        let (mut ranking, mut entries) = (ranking.peekable(), Vec::new());
        let mut untried = std::mem::take(&mut self.exploration.rows).into_iter();
        let (explores, mut placed, mut slot) = (untried.len() > 0, FxHashSet::default(), 0);
        let mut admit = |row: u32| -> Result<bool> {
            let is_new = !explores || placed.insert(row);
            self.groups
                .as_mut()
                .filter(|_| is_new)
                .map_or(Ok(is_new), |groups| groups.admit(overlay, row))
        };
        while entries.len() < count {
            if let Some(pin) = self.pins.remove(&entries.len()) {
                entries.push(pin);
                continue;
            }
            // Exploring does not lengthen a list that the request wants short.
            let is_open = matches!(ranking.peek(), Some(Entry::Ranked { is_buried: false, .. }));
            let is_due =
                self.exploration.among_first(slot + 1) > self.exploration.among_first(slot);
            slot += 1;
            let explored = untried.by_ref().take(if is_open && is_due { usize::MAX } else { 0 });
            let mut next = None;
            for entry in explored.map(|row| Entry::Explored { row }).chain(&mut ranking) {
                if admit(entry.row())? {
                    next = Some(entry);
                    break;
                }
            }
            match next.or_else(|| Some(self.pins.pop_first()?.1)) {
                Some(entry) => entries.push(entry),
                None => break,
            }
        }
        Ok(entries)
    }
}
