//! What the cells of one column are like.

use std::borrow::Cow;
use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::Name;
use crate::catalog::item::elements;
use crate::error::quoted;
use crate::import::events::cells::{is_blank, rough_number, text_of};
use crate::import::spelling::{
    IdColumn, name_without_apostrophe, whole_number, without_apostrophe, without_fraction,
};

const SAMPLED_CELLS: usize = 250;
/// A sample keeps the start of a longer cell.
const SAMPLED_BYTES: usize = 200;
/// So many are sampled even when the other columns have used up the room.
const FEWEST_SAMPLED: usize = 8;
/// As many as a column of types, labels or statuses has, and as long as each may be.
const FEW_VALUES: usize = 24;
const SHORT_BYTES: usize = 40;

pub struct Column {
    /// Its place in the table.
    pub at: usize,
    pub name: Name,
    /// How many cells are not blank. Each element of a list counts.
    pub filled: u64,
    /// Drawn evenly from those, and in the same way every time. In a short file, all of them.
    pub sample: Vec<String>,
    pub varies: bool,
    pub has_lists: bool,
    /// Every value, while they are few and short. A sample misses the rare ones.
    few: Option<BTreeSet<String>>,
    ids: IdColumn,
    /// The last cell, while each has been one more than the cell before it, or a fresh start.
    count: Option<u64>,
}

impl Column {
    pub(super) fn new(at: usize, name: &str) -> Self {
        let (filled, sample, varies, has_lists, ids) = Default::default();
        let (name, few) = (Name::new(name), Some(BTreeSet::new()));
        Self { at, name, filled, sample, varies, has_lists, few, ids, count: Some(0) }
    }

    /// `room` is how many bytes the samples of all columns may still grow by.
    pub(super) fn observe(&mut self, cell: &Value, room: &mut usize) {
        self.has_lists |= cell.is_array();
        for text in elements(cell).iter().filter_map(text_of).filter(|text| !is_blank(text)) {
            self.ids.observe(&text);
            self.count = self.count.and_then(|last| {
                let digits = whole_number(&text).unwrap_or(Cow::from(&*text));
                digits.parse().ok().filter(|&count: &u64| count <= 1 || count == last + 1)
            });
            if let Some(few) = self.few.as_mut().filter(|few| !few.contains(&*text)) {
                few.insert(text.to_string());
                self.few.take_if(|few| few.len() > FEW_VALUES || text.len() > SHORT_BYTES);
            }
            let text = &text[..text.floor_char_boundary(SAMPLED_BYTES)];
            self.varies = self.varies || self.sample.first().is_some_and(|first| first != text);
            self.filled += 1;
            let size = text.len() + size_of::<String>();
            if self.sample.len() < if size <= *room { SAMPLED_CELLS } else { FEWEST_SAMPLED } {
                *room = room.saturating_sub(size);
                self.sample.push(text.to_owned());
            } else if let place = xxh3_64(&self.filled.to_le_bytes()) % self.filled
                && let Some(sampled) = self.sample.get_mut(place as usize)
                && let Some(left) = (*room + sampled.len()).checked_sub(text.len())
            {
                (*room, *sampled) = (left, text.to_owned());
            }
        }
    }

    /// Whether it numbers the rows of the file, or the lines of each order.
    pub fn counts_rows(&self) -> bool {
        self.filled > 0 && self.count.is_some()
    }

    /// The share of the sample that passes. 0 if there is none.
    pub fn share(&self, passes: impl Fn(&str) -> bool) -> f64 {
        let passed = self.sample.iter().filter(|text| passes(text)).count();
        passed as f64 / self.sample.len().max(1) as f64
    }

    pub fn distinct(&self) -> BTreeSet<&str> {
        self.sample.iter().map(String::as_str).collect()
    }

    /// All of them if it has few, and else those of the sample.
    pub fn values(&self) -> BTreeSet<&str> {
        let all = self.few.as_ref().map(|few| few.iter().map(String::as_str).collect());
        all.unwrap_or_else(|| self.distinct())
    }

    pub fn has_few_values(&self) -> bool {
        self.few.is_some()
    }

    /// Whether most of its cells are numbers.
    pub fn has_numbers(&self) -> bool {
        self.share(|text| rough_number(text).is_some()) > 0.5
    }

    /// An id without what a data frame or a spreadsheet has made of it.
    pub fn id<'a>(&self, text: &'a str) -> Cow<'a, str> {
        without_apostrophe(text).map_or_else(|| self.ids.id(text), Cow::from)
    }

    /// As [`Self::id`]. An item's id may go on with letters after a spreadsheet's apostrophe.
    pub fn item_id<'a>(&self, text: &'a str) -> Cow<'a, str> {
        name_without_apostrophe(text).map_or_else(|| self.id(text), Cow::from)
    }

    /// The id in a cell, or `None` if it is blank. What is no id is left for the event to refuse.
    pub fn id_in(&self, cell: &Value) -> Result<Option<Value>> {
        let Some(text) = cell.as_str() else {
            return Ok(Some(without_fraction(cell).into_owned()));
        };
        if is_rounded(text) {
            bail!(
                "{} in {} is an id that a spreadsheet has rounded; export the column as text",
                quoted(text),
                quoted(&self.name.text)
            );
        }
        Ok(Some(self.id(text)).filter(|id| !is_blank(id)).map(Value::from))
    }
}

/// Such as `4.00638E+12`.
fn is_rounded(text: &str) -> bool {
    matches!(text.as_bytes(), [_, b'.' | b',', .., b'E', b'+', _, _])
        && text.replace(',', ".").parse::<f64>().is_ok()
}
