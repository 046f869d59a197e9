//! One of the items of a row, and the cells that belong to it.

use std::borrow::Cow;

use serde_json::Value;

use super::{Column, TableRow};
use crate::import::events::cells::{is_blank, text_of};

#[derive(Clone, Copy)]
pub struct Line<'r> {
    pub row: &'r TableRow,
    pub at: usize,
    /// How many the row has.
    pub count: usize,
}

impl<'r> Line<'r> {
    /// A list gives each item its own. One value beside several items is not that of any.
    pub fn own_cell(&self, column: &Column) -> Option<&'r Value> {
        let cell = match self.row.cell(column)? {
            Value::Array(list) => list.get(self.at).filter(|_| list.len() == self.count),
            cell => (self.count == 1).then_some(cell),
        };
        cell.filter(|cell| !cell.is_null())
    }

    /// Its own, or what the row says of all its items. `None` if that is blank.
    pub fn text(&self, column: &Column) -> Option<Cow<'r, str>> {
        text_of(self.own_cell(column).or(self.row.cell(column))?).filter(|text| !is_blank(text))
    }
}
