//! The latest imports and the rows that they rejected, for those who did not see the command run.

use std::sync::LazyLock;

use anyhow::Result;
use jiff::Timestamp;
use regex::Regex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::store::{Database, now_millis, sql, timestamp};

const KEPT_OF_EACH_KIND: i64 = 3;
const MOST_LISTED: usize = 50;
const MOST_TEXT_BYTES: usize = 500;

static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?s:[^"\\]|\\.)*("|$)"#).expect("a constant pattern"));

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ImportKind {
    Items,
    Events,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ImportRecord {
    pub kind: ImportKind,
    pub finished_at: Timestamp,
    /// The first 50.
    pub files: Vec<String>,
    /// Why nothing was imported.
    pub error: Option<String>,
    #[serde(flatten)]
    pub outcome: ImportOutcome,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct ImportOutcome {
    /// Those that were read, without the skipped ones.
    pub rows: u64,
    pub added: u64,
    /// Items that were replaced, or events that were corrected.
    pub changed: u64,
    pub deleted: u64,
    pub skipped_rows: u64,
    /// The first 50 of the skipped rows.
    pub rejected: Vec<RejectedRow>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct RejectedRow {
    pub file: String,
    /// Such as `line 7`.
    pub place: String,
    pub reason: String,
}

impl RejectedRow {
    pub(super) fn list_in(mut self, rejected: &mut Vec<Self>) {
        if rejected.len() < MOST_LISTED {
            shorten(&mut self.reason);
            rejected.push(self);
        }
    }
}

impl ImportRecord {
    /// All that are kept, as rows and as JSON.
    pub const MOST_BYTES: u64 = 1 << 20;

    /// Newest first.
    pub async fn all(database: &Database) -> Result<Vec<Self>> {
        let rows = sql("SELECT json FROM import_history ORDER BY number DESC");
        let rows: Vec<String> = rows.values(database).await?;
        Ok(rows.iter().map(|json| serde_json::from_str(json)).collect::<Result<_, _>>()?)
    }

    pub(super) fn new(
        kind: ImportKind,
        files: impl Iterator<Item = String>,
        outcome: Result<ImportOutcome, String>,
    ) -> Self {
        let (mut error, mut outcome) =
            (outcome.as_ref().err().cloned(), outcome.unwrap_or_default());
        error.iter_mut().for_each(shorten);
        // A cell of a row may name a user, and an erasure would not find it here.
        if kind == ImportKind::Events {
            for text in outcome.rejected.iter_mut().map(|row| &mut row.reason).chain(&mut error) {
                *text = QUOTED.replace_all(text, "\"…\"").into_owned();
            }
        }
        let files = files.take(MOST_LISTED).collect();
        Self { kind, finished_at: timestamp(now_millis()), files, error, outcome }
    }

    /// The import stands or has failed already, so a failure here is only logged.
    pub(super) async fn store(&self, database: &Database) {
        if let Err(error) = self.insert(database).await {
            tracing::warn!("cannot note the import for the console: {error:#}");
        }
    }

    async fn insert(&self, database: &Database) -> Result<()> {
        let kind = if self.kind == ImportKind::Items { "items" } else { "events" };
        let mut transaction = database.write().await?;
        let insert = sql("INSERT INTO import_history (number, kind, json)
            SELECT COALESCE(MAX(number), 0) + 1, $1, $2 FROM import_history");
        insert.bind(kind).bind(serde_json::to_string(self)?).execute(&mut transaction).await?;
        let old = sql("DELETE FROM import_history WHERE kind = $1 AND number <= (
            SELECT number FROM import_history WHERE kind = $1 ORDER BY number DESC LIMIT 1 OFFSET $2)");
        old.bind(kind).bind(KEPT_OF_EACH_KIND).execute(&mut transaction).await?;
        transaction.commit().await
    }
}

fn shorten(text: &mut String) {
    if text.len() > MOST_TEXT_BYTES {
        text.truncate(text.floor_char_boundary(MOST_TEXT_BYTES));
        text.push('…');
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::quoted;
    use crate::store::DataDir;

    #[tokio::test]
    async fn each_kind_keeps_its_latest_and_no_cell_of_an_event_is_stored() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(&DataDir::new(folder.path()).unwrap()).await.unwrap();
        let error = format!("line 2: {} is no time; fix it", quoted("ann \"the\\ user"));
        for kind in [ImportKind::Events].into_iter().chain([ImportKind::Items; 5]) {
            ImportRecord::new(kind, std::iter::empty(), Err(error.clone())).store(&database).await;
        }
        let records = ImportRecord::all(&database).await.unwrap();
        let errors = Vec::from_iter(records.iter().flat_map(|record| record.error.as_deref()));
        assert_eq!(errors, [&error, &error, &error, "line 2: \"…\" is no time; fix it"]);
    }
}
