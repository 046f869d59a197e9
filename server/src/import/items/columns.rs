//! Gives cells their types. A column is of one type, so `1984` stays text among titles.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::Value;

use super::column::{ColumnKind, FileColumn, PRICE_WORDS, has_word, may_convert};
use super::separators::Separators;
use crate::catalog::Attributes;
use crate::catalog::item::MAX_ITEM_VALUES;
use crate::error::quoted;
use crate::import::Files;
use crate::import::formats::Typing;
use crate::import::spelling::{DateOrder, Evidence, amount, without_formula};

#[derive(Default)]
pub struct FileColumns {
    by_name: BTreeMap<String, FileColumn>,
    /// The first line in the form of an export that has a price as text, and that attribute.
    exact_price: Option<(u64, String)>,
    has_year_first: bool,
}

impl FileColumns {
    pub fn new(files: &Files) -> Self {
        Self { has_year_first: files.date_order == Some(DateOrder::YearFirst), ..Self::default() }
    }

    pub fn observe(&mut self, values: &Attributes, typing: Typing, line: u64) {
        if typing == Typing::ExportedItem && self.exact_price.is_none() {
            let mut amounts =
                values.iter().filter(|(_, value)| value.as_str().and_then(amount).is_some());
            self.exact_price = amounts
                .find(|(name, _)| has_word(name, &PRICE_WORDS))
                .map(|(name, _)| (line, quoted(name)));
        }
        for (name, value) in values.iter().filter(|(name, _)| may_convert(name, typing)) {
            if !self.by_name.contains_key(name) && self.by_name.len() < MAX_ITEM_VALUES {
                self.by_name.insert(name.clone(), FileColumn::new(name, self.has_year_first));
            }
            if let Some(column) = self.by_name.get_mut(name) {
                let cells = crate::catalog::item::elements(value).iter().filter_map(Value::as_str);
                cells.for_each(|cell| column.observe(cell.trim(), line));
            }
        }
    }

    /// Once all rows are observed. Fails for a column that can be read in two ways, and returns a
    /// warning for each column of amounts in which text stays.
    pub fn choose_types(&mut self, files: &Files) -> Result<Vec<String>> {
        let (mut marks, mut order, mut warnings) =
            (Evidence::default(), Evidence::default(), Vec::new());
        for column in self.by_name.values_mut() {
            match column.choose_kind() {
                ColumnKind::Number => marks.add(&column.marks),
                ColumnKind::Date => order.add(&column.order),
                _ => {}
            }
        }
        for (name, column) in &mut self.by_name {
            let name = quoted(name);
            if let Err((line, problem)) = column.choose_convention(files, &marks, &order) {
                bail!("nothing was imported: line {line}, column {name}: {problem}");
            }
            warnings.extend(column.warning().map(|warning| format!("column {name} {warning}")));
        }
        warnings.extend(self.exact_price.as_ref().map(|(line, name)| {
            format!("{name} in line {line} stays text, as the line is in the form of an export; write it as a number")
        }));
        Ok(warnings)
    }

    pub fn convert(&self, values: &mut Attributes, typing: Typing, separators: &Separators) {
        for (name, value) in values.iter_mut().filter(|(name, _)| may_convert(name, typing)) {
            let Some(column) = self.by_name.get(name) else { continue };
            let cells = match value {
                Value::Array(list) if column.kind != Some(ColumnKind::List) => &mut list[..],
                one => std::slice::from_mut(one),
            };
            for value in cells {
                let Some(cell) = value.as_str().map(str::trim) else { continue };
                let bare = without_formula(cell).filter(|_| typing == Typing::Cells);
                if let Some(converted) = column
                    .convert(bare.unwrap_or(cell), typing, separators.of(name))
                    .or(bare.map(Value::from))
                {
                    *value = converted;
                }
            }
        }
    }
}
