//! How a column spells its items, and how many of them the catalogue has.

use std::borrow::Cow;
use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;
use tokio::runtime::Handle;

use super::lists;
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
    /// The brackets of a printed list.
    brackets: [char; 2],
    /// What stands before each id in a cell that describes its items, as in `sku: A, qty: 2`.
    key: Option<&'static str>,
    /// Whether `7.0` stays as it is, as it does in an export and beside a catalogue that has it so.
    is_verbatim: bool,
    /// The share of its values that the catalogue has.
    pub known: f64,
}

impl<'a> ItemColumn<'a> {
    /// Of the ways to read the column, it takes that under which the catalogue has the most.
    pub fn new(column: &'a Column, table: &Table, catalog: Option<&Catalog>) -> Result<Self> {
        let (brackets, is_verbatim) = (lists::brackets_of(column), table.is_own_form);
        let plain = Self { column, separator: None, brackets, key: None, is_verbatim, known: 0.0 };
        let keys = lists::keys_of(column).filter(|_| !table.is_own_form);
        let keyed = Vec::from_iter(keys.map(|key| Self { key: Some(key), ..plain }));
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
        let likeliest = keyed.first().copied().or(split.filter(Self::has_ids_of_one_shape));
        let likeliest = likeliest.unwrap_or(plain);
        let Some(catalog) = catalog else { return Ok(likeliest) };
        let (mut best, mut asked) = (likeliest, Vec::new());
        let whole = [plain, Self { is_verbatim: true, ..plain }];
        for mut reading in whole.into_iter().chain(keyed).chain(split) {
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
        let list = match self.key {
            Some(key) => Some(lists::values_of(key, text).map(Cow::from).collect()),
            None => lists::printed(text, self.brackets).filter(|_| !self.is_verbatim),
        };
        match (list, self.separator) {
            (Some(list), _) => list,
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
