//! Chooses one separator for each column of lists in a file, since the other marks are then part of
//! its values: `Mind, Body` is one genre among `Action|Drama`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::column::is_list;
use super::lists::{MARKS, has_mark, split_at};
use crate::catalog::Attributes;
use crate::error::quoted;
use crate::import::formats::Typing;

const MOST_COLUMNS: usize = 32;
const SAMPLE_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Separators(BTreeMap<String, ListColumn>);

#[derive(Default)]
struct ListColumn {
    /// How many cells have each of `MARKS`, and how many have any.
    counts: [u64; MARKS.len()],
    marked: u64,
    sample: Vec<String>,
    sample_bytes: usize,
    separator: Option<char>,
}

impl Separators {
    pub fn observe(&mut self, values: &Attributes, typing: Typing) {
        for (name, value) in values.iter().filter(|_| typing != Typing::ExportedItem) {
            let Some(cell) = value.as_str() else { continue };
            if let Some(column) = self.0.get_mut(name) {
                column.observe(cell);
            } else if self.0.len() < MOST_COLUMNS && cell.contains(MARKS) && is_list(name) {
                self.0.entry(name.clone()).or_default().observe(cell);
            }
        }
    }

    /// Once all rows are observed. Returns a warning for each column in which a likelier mark stays.
    pub fn choose(&mut self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (name, column) in &mut self.0 {
            let Some(best) = column.best_mark() else { continue };
            (column.separator, column.sample) = (Some(MARKS[best]), Vec::new());
            warnings.extend((0..best).find(|&at| column.counts[at] > 0).map(|at| {
                format!(
                    "column {} is split at \"{}\", and not at the \"{}\" that {} of its cells have",
                    quoted(name),
                    MARKS[best],
                    MARKS[at],
                    column.counts[at]
                )
            }));
        }
        warnings
    }

    pub fn of(&self, name: &str) -> Option<char> {
        self.0.get(name)?.separator
    }
}

impl ListColumn {
    fn observe(&mut self, cell: &str) {
        let found = MARKS.map(|mark| has_mark(cell, mark));
        self.counts.iter_mut().zip(found).for_each(|(count, has)| *count += u64::from(has));
        self.marked += u64::from(found.contains(&true));
        if self.sample_bytes + cell.len() <= SAMPLE_BYTES {
            self.sample_bytes += cell.len() + size_of::<String>();
            self.sample.push(cell.into());
        }
    }

    /// The first mark if most cells have it. Otherwise the one that gives values which recur, and
    /// then the one that most cells have.
    fn best_mark(&self) -> Option<usize> {
        let seen = (0..MARKS.len()).filter(|&at| self.counts[at] > 0);
        let first = seen.clone().next().filter(|&at| self.counts[at] * 2 > self.marked);
        first.or_else(|| {
            seen.min_by_key(|&at| (self.distinct_letters(MARKS[at]), Reverse(self.counts[at])))
        })
    }

    fn distinct_letters(&self, mark: char) -> usize {
        let values = self.sample.iter().flat_map(|cell| split_at(cell, Some(mark)));
        let values = HashSet::<Value>::from_iter(values);
        let letters = values.iter().filter_map(Value::as_str).flat_map(str::chars);
        letters.filter(|letter| letter.is_alphanumeric()).count()
    }
}
