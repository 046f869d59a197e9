//! The catalogue and the events: the only truth about which items exist, and what users did.

mod event;
mod events;
mod html;
pub mod item;
mod text;
pub mod time;
mod write;

use std::collections::HashSet;

use anyhow::Result;
pub use event::{EVENT_FIELDS, Event, EventWeights, weight_from};
pub use events::{
    EARLIEST, Events, NumberedEvent, PAGE_EVENTS, Place, StoredEvent, add_rows_within,
};
pub use item::{Attributes, Item, StoredItem};
use sqlx::{AssertSqlSafe, QueryBuilder};
pub use text::{TextFields, usual_name, without_type};
pub use write::{Written, delete_within, put_within};

use crate::refusal::{Code, Refusal, quoted, refuse};
use crate::store::{Backend, Database};

pub const PAGE_ITEMS: u32 = 1000;
/// A page ends with the item that takes it past this size.
const PAGE_BYTES: i64 = 512 << 10;

#[derive(Clone)]
pub struct Catalog {
    database: Database,
}

#[derive(Clone, Copy, Debug, sqlx::FromRow)]
pub struct CatalogState {
    /// That of the latest write.
    pub revision: i64,
    pub items: i64,
    pub events: i64,
}

/// An item as it was last written.
#[derive(sqlx::FromRow)]
pub struct Record {
    pub position: i64,
    pub id: String,
    pub revision: i64,
    /// `None` if it was deleted.
    pub json: Option<String>,
}

impl Catalog {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone() }
    }

    pub async fn state(&self) -> Result<CatalogState> {
        let state = sqlx::query_as("SELECT revision, items, events FROM state");
        Ok(state.fetch_one(self.database.reader()).await?)
    }

    /// The item that has this id or alias, as JSON.
    pub async fn get(&self, name: &str) -> Result<Option<String>> {
        find(self.database.reader(), name).await
    }

    /// The next items in order of arrival.
    pub async fn items_after(&self, position: i64, limit: u32) -> Result<Vec<Record>> {
        self.page("position", "AND digest IS NOT NULL", position, limit).await
    }

    /// The next writes, deletions among them, in the order in which they were committed.
    pub async fn changes_after(&self, revision: i64) -> Result<Vec<Record>> {
        self.page("revision", "", revision, PAGE_ITEMS).await
    }

    /// How many items stand as they did at `revision`, and how many were written or deleted since.
    pub async fn count_around(&self, revision: i64) -> Result<(i64, i64)> {
        let counts = sqlx::query_as(
            "SELECT (SELECT COUNT(*) FROM items WHERE revision <= $1)
                  - (SELECT COUNT(*) FROM items WHERE revision <= $1 AND digest IS NULL),
                    (SELECT COUNT(*) FROM items WHERE revision > $1)",
        );
        Ok(counts.bind(revision).fetch_one(self.database.reader()).await?)
    }

    /// The mean size of an item, from the first ones.
    pub async fn mean_item_bytes(&self) -> Result<Option<f64>> {
        let mean = sqlx::query_scalar(
            "SELECT AVG(size) FROM (SELECT size FROM items WHERE digest IS NOT NULL LIMIT 20000) AS s",
        );
        Ok(mean.fetch_one(self.database.reader()).await?)
    }

    /// Those of `names` that are an item's id or alias.
    pub async fn known_among(&self, names: &[String]) -> Result<HashSet<String>> {
        let mut query = QueryBuilder::<Backend>::new("");
        for start in [
            "SELECT id FROM items WHERE digest IS NOT NULL AND id",
            " UNION SELECT alias FROM aliases WHERE alias",
        ] {
            let mut list = query.push(start).push(" IN (").separated(", ");
            names.iter().for_each(|name| _ = list.push_bind(name));
            list.push_unseparated(")");
        }
        let known =
            query.build_query_scalar().persistent(false).fetch_all(self.database.reader()).await?;
        Ok(known.into_iter().collect())
    }

    /// Refuses a name that no item has ever had. `field` says in the message where it stood.
    pub async fn require_attribute(&self, field: &str, name: &str) -> Result<()> {
        if !self.has_had_attribute(name).await? {
            let (name, known) = (quoted(name), self.sample_of_attributes().await?);
            refuse!(
                InvalidRequest,
                "{field} names the attribute {name}, which no item has had; they have {known:?}"
            );
        }
        Ok(())
    }

    pub async fn has_had_attribute(&self, name: &str) -> Result<bool> {
        let known =
            sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM attribute_names WHERE name = $1)");
        Ok(known.bind(name).fetch_one(self.database.reader()).await?)
    }

    /// Some of the attributes' names, for a message.
    pub async fn sample_of_attributes(&self) -> Result<Vec<String>> {
        let names = sqlx::query_scalar("SELECT name FROM attribute_names ORDER BY name LIMIT 30");
        Ok(names.fetch_all(self.database.reader()).await?)
    }

    async fn page(
        &self,
        key: &'static str,
        condition: &'static str,
        after: i64,
        limit: u32,
    ) -> Result<Vec<Record>> {
        let sql = format!(
            "SELECT position, id, revision, json FROM items WHERE {key} > $1 {condition} AND {key} <= (
                 SELECT MAX(key) FROM (
                     SELECT key, SUM(size) OVER (ORDER BY key) - size AS bytes_before FROM (
                         SELECT {key} AS key, size FROM items WHERE {key} > $1 {condition}
                         ORDER BY {key} LIMIT $2
                     ) AS next
                 ) AS sized WHERE bytes_before < $3
             ) ORDER BY {key}"
        );
        let page = sqlx::query_as(AssertSqlSafe(sql)).bind(after).bind(i64::from(limit));
        Ok(page.bind(PAGE_BYTES).fetch_all(self.database.reader()).await?)
    }
}

pub fn no_such_item(name: &str) -> Refusal {
    Code::NotFound.because(format!("no item has the id or alias {}", quoted(name)))
}

/// An id wins over an alias, and of items that share an alias the earliest wins.
async fn find(
    executor: impl sqlx::Executor<'_, Database = Backend>,
    name: &str,
) -> Result<Option<String>> {
    let found = sqlx::query_scalar(
        "SELECT COALESCE(
             (SELECT json FROM items WHERE id = $1),
             (SELECT json FROM aliases JOIN items ON id = item WHERE alias = $1 ORDER BY position LIMIT 1)
         )",
    );
    Ok(found.bind(name).fetch_one(executor).await?)
}
