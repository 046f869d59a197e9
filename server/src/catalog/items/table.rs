//! Reads the stored items.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::item::{ALIASES, Item};
use super::text::TextFields;
use crate::error::{ApiError, ErrorCode, api_bail, quoted};
use crate::store::{Database, On, Transaction, sql};

pub const PAGE_ITEMS: u32 = 1000;
const NAMES_PER_QUERY: usize = 250;
/// A page ends with the item that takes it past this size.
const PAGE_BYTES: i64 = 512 << 10;

#[derive(Clone)]
pub struct Catalog {
    pub(super) database: Database,
}

#[derive(Clone, Copy, Debug, sqlx::FromRow)]
pub struct CatalogState {
    /// The revision of the latest write to an item.
    pub revision: i64,
    pub items: i64,
    pub events: i64,
    /// How far the event log has come.
    #[sqlx(rename = "activity")]
    pub event_offset: i64,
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
        sql("SELECT revision, items, events, activity FROM state").one(&self.database).await
    }

    /// The item that has this id or alias, as JSON.
    pub async fn get(&self, name: &str) -> Result<Option<String>> {
        find((&self.database).into(), name).await
    }

    /// Whether no item has ever had an attribute, aliases apart.
    pub async fn has_only_ids(&self) -> Result<bool> {
        let none = sql("SELECT NOT EXISTS (SELECT 1 FROM attribute_names WHERE name <> $1)");
        none.bind(ALIASES).value(&self.database).await
    }

    /// The first thousand names that an attribute has had.
    pub async fn attribute_names(&self) -> Result<Vec<String>> {
        sql("SELECT name FROM attribute_names ORDER BY name LIMIT 1000")
            .values(&self.database)
            .await
    }

    /// Whether an item has had an attribute that is text by its name.
    pub async fn has_usual_text(&self) -> Result<bool> {
        let names = self.attribute_names().await?;
        let fields = TextFields::default();
        Ok(!fields.among(names.iter().map(String::as_str)).is_empty()
            || self.first_items().await?.iter().any(|item| !fields.fields_of(item).is_empty()))
    }

    /// The attributes whose values are text, if none is known as text by its name.
    pub async fn text_by_values(&self) -> Result<TextFields> {
        if self.has_usual_text().await? {
            return Ok(TextFields::default());
        }
        let items = self.first_items().await?;
        Ok(TextFields::by_values(&Vec::from_iter(items.iter().map(|item| &item.attributes))))
    }

    async fn first_items(&self) -> Result<Vec<Item>> {
        let page = self.items_after(0, PAGE_ITEMS).await?;
        page.iter().filter_map(|record| record.json.as_deref()).map(Item::from_stored).collect()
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
        let counts = sql("SELECT (SELECT COUNT(*) FROM items WHERE revision <= $1)
                  - (SELECT COUNT(*) FROM items WHERE revision <= $1 AND digest IS NULL),
                    (SELECT COUNT(*) FROM items WHERE revision > $1)");
        counts.bind(revision).one(&self.database).await
    }

    /// The mean size of an item, from the first ones.
    pub async fn mean_item_bytes(&self) -> Result<Option<f64>> {
        let mean = sql("SELECT CAST(AVG(size) AS DOUBLE PRECISION)
            FROM (SELECT size FROM items WHERE digest IS NOT NULL LIMIT 20000) AS first");
        mean.value(&self.database).await
    }

    /// Those of `names` that are an item's id or alias.
    pub async fn known_among(&self, names: &[String]) -> Result<HashSet<String>> {
        let known = sql("SELECT id FROM items WHERE digest IS NOT NULL AND id IN").list(names);
        let known = known.push(" UNION SELECT alias FROM aliases WHERE alias IN").list(names);
        Ok(known.values(&self.database).await?.into_iter().collect())
    }

    /// Refuses a name that no item has ever had. `field` says in the message where it stood.
    pub async fn require_attribute(&self, field: &str, name: &str) -> Result<()> {
        if !self.has_had_attribute(name).await? {
            let (name, known) = (quoted(name), self.sample_of_attributes().await?);
            api_bail!(
                InvalidRequest,
                "{field} names the attribute {name}, which no item has had; they have {known:?}"
            );
        }
        Ok(())
    }

    pub async fn has_had_attribute(&self, name: &str) -> Result<bool> {
        let known = sql("SELECT EXISTS (SELECT 1 FROM attribute_names WHERE name = $1)");
        known.bind(name).value(&self.database).await
    }

    /// Some of the attributes' names, for a message.
    pub async fn sample_of_attributes(&self) -> Result<Vec<String>> {
        let names = sql("SELECT name FROM attribute_names ORDER BY name LIMIT 30");
        names.values(&self.database).await
    }

    async fn page(
        &self,
        key: &'static str,
        condition: &'static str,
        after: i64,
        limit: u32,
    ) -> Result<Vec<Record>> {
        let page = format!(
            "SELECT position, id, revision, json FROM items WHERE {key} > $1 {condition} AND {key} <= (
                 SELECT MAX(key) FROM (
                     SELECT key, SUM(size) OVER (ORDER BY key) - size AS bytes_before FROM (
                         SELECT {key} AS key, size FROM items WHERE {key} > $1 {condition}
                         ORDER BY {key} LIMIT $2
                     ) AS next
                 ) AS sized WHERE bytes_before < $3
             ) ORDER BY {key}"
        );
        sql(page).bind(after).bind(limit).bind(PAGE_BYTES).all(&self.database).await
    }
}

pub fn no_such_item(name: &str) -> ApiError {
    ErrorCode::NotFound.because(format!("no item has the id or alias {}", quoted(name)))
}

/// An id wins over an alias, and of items that share an alias the earliest wins.
pub(super) async fn find(on: On<'_>, name: &str) -> Result<Option<String>> {
    let found = sql(
        "SELECT COALESCE(
             (SELECT json FROM items WHERE id = $1),
             (SELECT json FROM aliases JOIN items ON id = item WHERE alias = $1 ORDER BY position LIMIT 1)
         )",
    );
    found.bind(name).value(on).await
}

/// For each of `names` that is an alias, the id of the item that [`find`] gives.
pub async fn resolve_aliases(
    transaction: &mut Transaction,
    names: &[&str],
) -> Result<HashMap<String, String>> {
    let mut ids = HashMap::new();
    for names in names.chunks(NAMES_PER_QUERY) {
        let found = sql("SELECT column1, (SELECT id FROM aliases JOIN items ON id = item
            WHERE alias = column1 ORDER BY position LIMIT 1) FROM (VALUES");
        let found = found.rows(names.iter().map(|&name| [name.into()])).push(
            ") AS names
            WHERE NOT EXISTS (SELECT 1 FROM items WHERE id = column1 AND digest IS NOT NULL)",
        );
        let found: Vec<(String, Option<String>)> = found.all(&mut *transaction).await?;
        ids.extend(found.into_iter().filter_map(|(alias, id)| Some((alias, id?))));
    }
    Ok(ids)
}
