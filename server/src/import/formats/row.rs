//! A row of a file, in any format.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::catalog::Attributes;

pub struct Row {
    /// In a file that has no lines, the number of the row. Each file of a folder or a zip starts anew.
    pub line: u64,
    pub typing: Typing,
    /// An error here affects only this row.
    pub values: Result<Attributes>,
}

/// How far the types of the values can be trusted.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Typing {
    /// Text that may stand for any type.
    Cells,
    /// JSON, in which a list, a price or a date may still be text.
    Json,
    /// Parquet, likewise.
    Columns,
    /// A line exactly as `export items` writes it.
    ExportedItem,
    /// A line with a basket, exactly as `export events` writes it.
    ExportedEvent,
}

pub type OnRow<'a> = &'a mut dyn FnMut(Row) -> Result<()>;
/// Also given the row's file within a folder or a zip, or else the empty text.
pub type OnPartRow<'a> = &'a mut dyn FnMut(&str, Row) -> Result<()>;
/// Gives the rows of one file of a folder or a zip. The flag says that it is only looked into.
pub type ReadPart<'a, 'b> = &'a mut (dyn FnMut(&str, bool, OnRow) -> Result<()> + 'b);
