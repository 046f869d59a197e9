//! A row of a table, and whether it is one of totals.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Column;
use crate::catalog::Attributes;
use crate::import::events::cells::{is_blank, text_of};
use crate::import::spelling::amount;

const TOTALS: &str = "total totals subtotal sum summe gesamt gesamtsumme totale totaal";

#[derive(Clone)]
pub struct TableRow {
    pub line: u64,
    pub form: RowForm,
    /// With the places of their columns. None is null.
    pub(super) cells: Vec<(usize, Value)>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum RowForm {
    Plain,
    /// Exactly as `export events` writes a line of a basket.
    Exported,
    /// A word such as `Total`, and otherwise only amounts.
    Totals,
}

impl TableRow {
    pub fn cell(&self, column: &Column) -> Option<&Value> {
        self.cells.iter().find(|(at, _)| *at == column.at).map(|(_, cell)| cell)
    }

    /// `None` if the cell is blank, or a list.
    pub fn text(&self, column: &Column) -> Option<Cow<'_, str>> {
        text_of(self.cell(column)?).filter(|text| !is_blank(text))
    }

    /// Takes the cell of another row, unless it has one.
    pub fn fill(&mut self, column: &Column, from: &Self) {
        if let (None, Some(cell)) = (self.text(column), from.cell(column)) {
            self.cells.retain(|(at, _)| *at != column.at);
            self.cells.push((column.at, cell.clone()));
        }
    }

    pub fn has_only_amounts(&self) -> bool {
        self.cells.iter().all(|(_, cell)| cell.as_str().and_then(amount).is_some())
    }
}

/// Such as `Total`, `Grand total:`, `Total (12 orders)` or a spreadsheet's subtotal, `Ann Total`.
pub fn names_totals(cell: &str) -> bool {
    let words = cell.split([' ', ':']).filter(|word| !word.is_empty());
    let mut words = words.skip_while(|word| word.eq_ignore_ascii_case("grand"));
    let is_total = |word: &str| TOTALS.split(' ').any(|total| total.eq_ignore_ascii_case(word));
    words.next().is_some_and(is_total) || words.last().is_some_and(is_total)
}

pub(super) fn is_totals(values: &Attributes) -> bool {
    let cells = || values.values().filter_map(Value::as_str).filter(|cell| !is_blank(cell));
    cells().any(names_totals) && cells().all(|cell| names_totals(cell) || amount(cell).is_some())
}
