//! The columns that have no role yet, and the words in which a doubt is put to the user.

use anyhow::{Error, Result, anyhow};

use crate::error::quoted;
use crate::import::events::table::{Column, Table};
use crate::import::events::{EventFields, OptionalField};

pub const MOST_LISTED_COLUMNS: usize = 30;

pub struct Chooser<'a> {
    pub table: &'a Table,
    pub fields: &'a EventFields,
    pub warnings: Vec<String>,
    is_taken: Vec<bool>,
}

impl<'a> Chooser<'a> {
    /// The columns that flags name are taken from the start. Fails if one is missing.
    pub fn new(table: &'a Table, fields: &'a EventFields) -> Result<Self> {
        let is_taken = vec![false; table.columns.len()];
        let mut chooser = Self { table, fields, warnings: Vec::new(), is_taken };
        for (field, name) in fields.named() {
            let column = table.column(name).ok_or_else(|| chooser.missing(field, &quoted(name)))?;
            chooser.take([column]);
        }
        Ok(chooser)
    }

    pub fn named(&self, field: &OptionalField) -> Option<&'a Column> {
        self.table.column(field.name()?)
    }

    pub fn free(&self) -> impl Iterator<Item = &'a Column> + Clone {
        self.table.columns.iter().filter(|column| !self.is_taken[column.at])
    }

    /// The free column with the least rank.
    pub fn best<R: Ord>(&self, rank: impl Fn(&Column) -> Option<R>) -> Option<&'a Column> {
        let ranked = self.free().filter_map(|column| Some((rank(column)?, column)));
        ranked.min_by(|(one, _), (other, _)| one.cmp(other)).map(|(_, column)| column)
    }

    /// Takes the column that the flag names, or else the one that `find` gives.
    pub fn choose(
        &mut self,
        field: &OptionalField,
        find: impl FnOnce(&mut Self) -> Result<Option<&'a Column>>,
    ) -> Result<Option<&'a Column>> {
        let column = if *field == OptionalField::Usual { find(self)? } else { self.named(field) };
        self.take(column);
        Ok(column)
    }

    pub fn take(&mut self, columns: impl IntoIterator<Item = &'a Column>) {
        columns.into_iter().for_each(|column| self.is_taken[column.at] = true);
    }

    pub fn missing(&self, field: &str, what: &str) -> Error {
        let found = self.table.columns.iter().take(MOST_LISTED_COLUMNS);
        anyhow!(
            "{what} is not among the fields {}. Name it with --{field}-field, or give a table that has \
             no header one with --columns",
            Vec::from_iter(found.map(|column| quoted(&column.name.text))).join(", ")
        )
    }
}

/// The flag that chooses a column, as it can be pasted into a shell.
pub fn flag(field: &str, column: &Column) -> String {
    let name = &column.name.text;
    match name.chars().all(|letter| letter.is_alphanumeric() || "_.:".contains(letter)) {
        true => format!("--{field}-field {name}"),
        false if name.starts_with('-') => {
            format!("--{field}-field='{}'", name.replace('\'', r"'\''"))
        }
        false => format!("--{field}-field '{}'", name.replace('\'', r"'\''")),
    }
}
