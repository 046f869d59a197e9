//! The checked rows of an import, in temporary files. Their ids and types are settled only once
//! whole columns have been seen.

use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;

use super::columns::FileColumns;
use super::fields::FileFields;
use super::messages::OWN_ID;
use crate::catalog::Item;
use crate::catalog::item::ALIASES;
use crate::import::formats::Typing;
use crate::store::Strings;

/// On disk, a row starts with its index into this.
pub const TYPINGS: [Typing; 5] =
    [Typing::Cells, Typing::Json, Typing::Columns, Typing::ExportedItem, Typing::ExportedEvent];

pub struct ItemRows {
    pub folder: PathBuf,
    /// As the files spell them.
    pub ids: Strings,
    pub rows: Strings,
    pub columns: FileColumns,
    /// Each with the number of rows up to its end.
    pub files: Vec<(u64, FileFields)>,
}

impl ItemRows {
    pub fn fields(&self, row: u32) -> Option<&FileFields> {
        let at = self.files.partition_point(|(end, _)| *end <= row.into());
        self.files.get(at).map(|(_, fields)| fields)
    }

    pub fn id(&self, row: u32) -> Cow<'_, str> {
        let cell = self.ids.get(row);
        let fields = self.fields(row).filter(|_| self.typing(row) == Some(Typing::Cells));
        fields.map_or(cell.into(), |fields| fields.ids.id(cell))
    }

    /// Adds to `former` the names under which an earlier import may have stored the row.
    pub fn item(&self, row: u32, former: &mut Vec<String>) -> Result<Item> {
        let (typing, fields) =
            self.typing(row).zip(self.fields(row)).context("a row on disk is lost")?;
        let mut item = Item::from_stored(&self.rows.get(row)[1..])?;
        let mut respell = |name: &mut String, new: String| {
            former.extend((*name != new).then(|| std::mem::replace(name, new)));
        };
        respell(&mut item.id, self.id(row).into());
        let aliases = item.attributes.get_mut(ALIASES).and_then(Value::as_array_mut);
        for alias in aliases.into_iter().flatten().filter(|_| typing == Typing::Cells) {
            if let Value::String(alias) = alias {
                let new = fields.aliases.id(alias).into();
                respell(alias, new);
            }
        }
        if let Some(Value::String(id)) = item.attributes.shift_remove(OWN_ID) {
            former.push(id);
        }
        self.columns.convert(&mut item.attributes, typing, &fields.separators);
        Ok(item)
    }

    fn typing(&self, row: u32) -> Option<Typing> {
        TYPINGS.get(self.rows.get(row).get(..1)?.parse::<usize>().ok()?).copied()
    }
}
