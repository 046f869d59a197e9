//! How a column spells its items, and how many of them the catalogue has.

use std::borrow::Cow;
use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;
use tokio::runtime::Handle;

use crate::catalog::Catalog;
use crate::catalog::item::elements;
use crate::import::events::table::{Column, Table, TableRow};
use crate::import::spelling::{amount, name_without_apostrophe};

const SEPARATORS: [char; 4] = ['|', ';', ',', ' '];
const NAMES_PER_QUERY: usize = 250;

#[derive(Clone, Copy)]
pub struct ItemColumn<'a> {
    pub column: &'a Column,
    /// Between the items of one cell.
    separator: Option<char>,
    /// Whether `7.0` stays as it is, as it does in an export and beside a catalogue that has it so.
    is_verbatim: bool,
    /// The share of its values that the catalogue has.
    pub known: f64,
}

impl<'a> ItemColumn<'a> {
    /// Of the ways to read the column, it takes that under which the catalogue has the most.
    pub fn new(column: &'a Column, table: &Table, catalog: Option<&Catalog>) -> Result<Self> {
        let plain = Self { column, separator: None, is_verbatim: table.is_own_form, known: 0.0 };
        let is_used = |separator: &char| {
            let mut cells = column.sample.iter().filter(|text| text.contains(*separator));
            // `1,234` and `7,0` are numbers, but `101,102` is two ids.
            let has_numbers = cells.clone().all(|text| amount(text).is_some())
                && cells.clone().any(|text| text.find(*separator) < Some(3))
                && cells.clone().all(|text| {
                    text.ends_with(",0")
                        || text.rsplit(*separator).next().is_some_and(|last| last.len() == 3)
                });
            !table.is_own_form && !has_numbers && cells.next().is_some()
        };
        let split = SEPARATORS
            .into_iter()
            .find(is_used)
            .map(|mark| Self { separator: Some(mark), ..plain });
        let likeliest = split.filter(Self::has_ids_of_one_shape).unwrap_or(plain);
        let Some(catalog) = catalog else { return Ok(likeliest) };
        let (mut best, mut asked) = (likeliest, Vec::new());
        for mut reading in [plain, Self { is_verbatim: true, ..plain }].into_iter().chain(split) {
            let names = reading.sampled_ids();
            if !names.is_empty() && !asked.contains(&names) {
                let known = Handle::current().block_on(catalog.known_among(&names))?;
                reading.known = known.len() as f64 / names.len() as f64;
                // One word of a title may be an id by chance.
                if reading.known > best.known
                    && (reading.separator.is_none()
                        || reading.known >= 0.5
                        || likeliest.separator.is_some())
                {
                    best = reading;
                }
                asked.push(names);
            }
        }
        Ok(best)
    }

    /// One for each element of a list, so that other lists of the row stay in step. `None` is blank.
    pub fn read(&self, row: &TableRow) -> Result<Vec<Option<Value>>> {
        let mut ids = Vec::new();
        for cell in row.cell(self.column).map(elements).unwrap_or_default() {
            let Some(text) = cell.as_str() else {
                ids.push(self.column.id_in(cell)?);
                continue;
            };
            for part in self.parts(text) {
                ids.push(match (name_without_apostrophe(&part), self.is_verbatim) {
                    (Some(id), _) => Some(id.into()),
                    (None, true) => Some(part).filter(|id| !id.is_empty()).map(Value::from),
                    (None, false) => self.column.id_in(&part.into())?,
                });
            }
        }
        Ok(ids)
    }

    fn parts<'t>(&self, text: &'t str) -> Vec<Cow<'t, str>> {
        match (printed_list(text).filter(|_| !self.is_verbatim), self.separator) {
            (Some(list), _) => list.into_iter().map(Cow::from).collect(),
            (None, Some(mark)) => text
                .split(mark)
                .map(str::trim)
                .filter(|part| !part.is_empty())
                .map(Cow::from)
                .collect(),
            (None, None) => vec![text.into()],
        }
    }

    fn sampled_ids(&self) -> Vec<String> {
        let id = |part: Cow<str>| match self.is_verbatim {
            true => part.into_owned(),
            false => self.column.item_id(&part).into_owned(),
        };
        let parts = self.column.sample.iter().flat_map(|text| self.parts(text)).map(id);
        let ids = BTreeSet::from_iter(parts.filter(|id| !id.contains('\0')));
        let step = ids.len().div_ceil(NAMES_PER_QUERY).max(1);
        ids.into_iter().step_by(step).collect()
    }

    /// Such as `N1 N2`, and not `Blue mug` or `SKU 12`.
    fn has_ids_of_one_shape(&self) -> bool {
        let stem =
            |id: &String| id.trim_end_matches(|letter: char| letter.is_ascii_digit()).to_owned();
        // The last id of a sampled cell may be cut short.
        let ids = self.sampled_ids();
        let stems = BTreeSet::from_iter(ids.iter().map(stem));
        stems.len() == 1
            && ids.iter().filter(|id| stems.contains(*id)).count() <= usize::from(ids.len() > 2)
    }
}

/// The ids in a list as JSON, Python, NumPy or Spark prints it: `["1","2"]`, `['1' '2']`, `[1, 2]`.
fn printed_list(text: &str) -> Option<Vec<&str>> {
    let inner = text.strip_prefix('[')?.strip_suffix(']').filter(|inner| !inner.contains('{'))?;
    Some(match inner.chars().next() {
        Some(quote @ ('"' | '\'')) => inner.split(quote).skip(1).step_by(2).collect(),
        _ if inner.contains(',') => inner.split(',').map(str::trim).collect(),
        _ => inner.split_whitespace().collect(),
    })
}
