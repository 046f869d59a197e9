//! What an import of items is asked to do, and what it reports.

use serde::Serialize;

use crate::catalog::{Attributes, TextFields, Written};
use crate::import::Files;
use crate::import::history::{ImportOutcome, RejectedRow};

#[derive(Clone, Default)]
pub struct Import {
    pub files: Files,
    pub id_field: Option<String>,
    pub alias_field: Option<String>,
    pub text_fields: TextFields,
    /// The language or store view to read, where an item has rows in several.
    pub language: Option<String>,
    /// Whether the items that the files lack are deleted.
    pub replace: bool,
}

#[derive(Default, Serialize)]
pub struct ImportedItems {
    pub rows: u64,
    pub items: u64,
    #[serde(flatten)]
    pub written: Written,
    /// In a dry run, those that would be deleted.
    pub deleted: u64,
    /// Those that were stored under another spelling of their id.
    #[serde(skip)]
    pub renamed: u64,
    /// Those that `replace` would have deleted, had no row been skipped.
    #[serde(skip)]
    pub not_deleted: u64,
    pub skipped_rows: u64,
    /// The first of those.
    #[serde(skip)]
    pub rejected: Vec<RejectedRow>,
    pub id_field: Option<String>,
    pub alias_field: Option<String>,
    pub text_fields: Vec<String>,
    pub warnings: Vec<String>,
    pub dry_run: bool,
    /// The first items of a dry run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preview: Vec<Attributes>,
}

impl ImportedItems {
    pub(super) fn outcome(&self) -> ImportOutcome {
        let Self { rows, written: Written { added, replaced, .. }, deleted, skipped_rows, .. } =
            *self;
        let rejected = self.rejected.clone();
        ImportOutcome { rows, added, changed: replaced, deleted, skipped_rows, rejected }
    }
}
