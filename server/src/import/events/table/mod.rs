//! The rows of one file, kept on disk, and a profile of each column.
//!
//! What a column means shows only in all of its cells. So a file is first read into a table, and
//! its events are then read from that.

mod column;
mod line;
mod name;
mod row;

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
pub use column::Column;
pub use line::Line;
pub use name::Name;
pub use row::{RowForm, TableRow, names_totals};
use serde_json::Value;
use tempfile::TempDir;
use xxhash_rust::xxh3::Xxh3Default;

use crate::catalog::{Attributes, EVENT_FIELDS};
use crate::import::formats::Typing;
use crate::store::{Strings, StringsWriter};

/// Lines of JSON may have new names without end. Past this, only those that are wanted are kept.
const MOST_COLUMNS: usize = 1000;
const SAMPLE_BYTES: usize = 2 << 20;

pub struct Table {
    pub columns: Vec<Column>,
    /// It is JSON with an event's own fields and no others, as an export is. Nothing in it is guessed.
    pub is_own_form: bool,
    rows: Strings,
    folder: TempDir,
}

pub struct TableWriter {
    columns: Vec<Column>,
    places: HashMap<String, usize>,
    is_own_form: bool,
    sample_room: usize,
    rows: StringsWriter,
    folder: TempDir,
}

impl TableWriter {
    pub fn create(within: &Path) -> Result<Self> {
        let folder = tempfile::tempdir_in(within)?;
        let rows = StringsWriter::create(&folder.path().join("rows"))?;
        let (columns, places) = Default::default();
        Ok(Self { columns, places, is_own_form: true, sample_room: SAMPLE_BYTES, rows, folder })
    }

    pub fn push(
        &mut self,
        line: u64,
        typing: Typing,
        values: Attributes,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<()> {
        self.is_own_form = self.is_own_form
            && !matches!(typing, Typing::Cells | Typing::Columns)
            && !values.get("id").is_some_and(Value::is_number)
            && values.keys().all(|name| EVENT_FIELDS.contains(&name.as_str()));
        let form = match typing {
            Typing::ExportedEvent => RowForm::Exported,
            Typing::Cells if row::is_totals(&values) => RowForm::Totals,
            _ => RowForm::Plain,
        };
        let mut cells = Vec::with_capacity(values.len());
        for (usual, (name, cell)) in values.into_iter().enumerate() {
            let Some(at) = self.place_of(name, usual, &is_wanted) else { continue };
            if form != RowForm::Totals {
                self.columns[at].observe(&cell, &mut self.sample_room);
            }
            cells.extend((!cell.is_null()).then_some((at, cell)));
        }
        self.rows.push(&serde_json::to_string(&(line, form, cells))?)
    }

    pub fn finish(self) -> Result<Table> {
        let Self { columns, is_own_form, rows, folder, .. } = self;
        Ok(Table { columns, is_own_form, rows: rows.finish()?, folder })
    }

    fn place_of(
        &mut self,
        name: String,
        usual: usize,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<usize> {
        if self.columns.get(usual).is_some_and(|column| column.name.text == name) {
            return Some(usual);
        }
        if let Some(&at) = self.places.get(&name) {
            return Some(at);
        }
        let at = self.columns.len();
        (at < MOST_COLUMNS || at < 2 * MOST_COLUMNS && is_wanted(&name)).then(|| {
            self.columns.push(Column::new(at, &name));
            self.places.insert(name, at);
            at
        })
    }
}

impl Table {
    /// It is the same for the same file.
    pub fn digest(&self) -> String {
        let names = self.columns.iter().map(|column| &*column.name.text);
        let mut hasher = Xxh3Default::new();
        for text in names.chain((0..self.count()).map(|number| self.rows.get(number))) {
            hasher.update(text.as_bytes());
            hasher.update(&[0]);
        }
        format!("{:032x}", hasher.digest128())
    }

    pub fn count(&self) -> u32 {
        self.rows.rows()
    }

    pub fn row(&self, number: u32) -> Result<TableRow> {
        let (line, form, cells) = serde_json::from_str(self.rows.get(number))?;
        Ok(TableRow { line, form, cells })
    }

    pub fn rows(&self) -> impl Iterator<Item = Result<TableRow>> {
        (0..self.count()).map(|number| self.row(number))
    }

    /// At most `count` rows, from all over the file.
    pub fn some_rows(&self, count: u32) -> impl Iterator<Item = Result<TableRow>> {
        let step = self.count().div_ceil(count).max(1) as usize;
        (0..self.count()).step_by(step).map(|number| self.row(number))
    }

    /// For further files, which are deleted with the table.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name.text == name)
    }
}
