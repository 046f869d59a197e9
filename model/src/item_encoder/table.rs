//! Vectors that were computed elsewhere, looked up by an item's id or alias.

use super::interface::{ItemContent, ItemEncoder, ItemInput};
use crate::bundle::TableSpec;

impl ItemEncoder for TableSpec {
    fn input(&self, item: &dyn ItemContent) -> ItemInput {
        ItemInput { names: item.names(), content: String::new() }
    }

    fn describe(&self, rows: u64) -> String {
        format!("a table of {rows} rows")
    }

    fn table(&self) -> Option<&TableSpec> {
        Some(self)
    }
}
