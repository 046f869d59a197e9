//! What an import of events is asked to do, and what it reports.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

use super::EventFields;
use crate::catalog::{Event, EventWeights};
use crate::import::Files;
use crate::import::history::{ImportOutcome, RejectedRow};

#[derive(Clone, Default)]
pub struct EventImport {
    pub files: Files,
    pub fields: EventFields,
    /// Events from before this are past their retention.
    pub kept_from: Option<Timestamp>,
    /// A type that has a weight here gets no weight of 0 from what it means.
    pub weights: EventWeights,
}

#[derive(Default, Serialize)]
pub struct ImportedEvents {
    pub rows: u64,
    pub users: u64,
    pub added: u64,
    /// Rows that were stored already.
    pub duplicates: u64,
    /// Rows that were stored otherwise, such as ratings with another weight, and now are right.
    pub corrected: u64,
    /// Rows from before their user was erased, which are not stored.
    pub erased: u64,
    /// Rows that are past the retention, which are not stored.
    pub expired: u64,
    pub skipped_rows: u64,
    /// The first of those.
    #[serde(skip)]
    pub rejected: Vec<RejectedRow>,
    /// Those of the `rows` that have a basket and no user.
    pub events_of_guests: u64,
    /// Lines of cancelled orders. These and the next three are left out, and are not among the `rows`.
    pub cancelled: u64,
    /// Returns that have no value.
    pub returned: u64,
    /// Rows of guests that have no basket.
    pub without_user: u64,
    /// Lines of an order that name no item, and rows of a type that never does.
    pub without_item: u64,
    /// Events that an earlier import stored for rows that are now left out.
    pub removed: u64,
    /// Events whose item the catalogue does not have, and how many such items they name.
    pub events_of_unknown_items: u64,
    pub unknown_items: u64,
    /// For each field of an event, the column that gave it.
    pub fields: Map<String, Value>,
    /// One for each scale that the files' ratings are on.
    pub ratings: Vec<ImportedRatings>,
    pub unused_columns: Vec<String>,
    pub warnings: Vec<String>,
    /// The first events, in a dry run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preview: Vec<Event>,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct ImportedRatings {
    pub scale: String,
    pub likes: u64,
    pub dislikes: u64,
}

impl ImportedEvents {
    pub(super) fn outcome(&self) -> ImportOutcome {
        let Self { rows, added, corrected, removed, skipped_rows, .. } = *self;
        let rejected = self.rejected.clone();
        ImportOutcome { rows, added, changed: corrected, deleted: removed, skipped_rows, rejected }
    }
}
