//! Stores the vectors that are sent for a model that is a table.
//!
//! An item whose vector changes takes the next revision, so that servers and jobs follow a vector
//! as they follow any write. Like a row of the table, a vector needs no item and outlives it.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Catalog;
use super::table::resolve_aliases;
use super::write::take_revisions;
use crate::error::{api_bail, quoted};
use crate::store::{Transaction, sql};

/// Of the widest vectors, this many take 1 MiB.
pub const VECTORS_PER_STATEMENT: usize = 64;

pub struct SentVector {
    /// An id or an alias.
    pub name: String,
    /// With the bias last, if one was sent.
    pub numbers: Vec<f32>,
}

/// A sent vector as it is stored.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExportedVector {
    /// The key of the table that it was sent for.
    pub table: String,
    /// An item's id, or a name that no item had yet.
    pub id: String,
    /// With the bias last, if one was sent.
    pub vector: Vec<f32>,
}

#[derive(Debug, Default, PartialEq)]
pub struct StoredVectors {
    /// Those that were new or differed.
    pub changed: usize,
    /// The ids of the items that they are for. The other vectors have no item yet.
    pub items: Vec<String>,
}

impl Catalog {
    /// Adds or replaces all of `vectors` for the table with this key, or none.
    pub async fn put_vectors(&self, table: &str, vectors: &[SentVector]) -> Result<StoredVectors> {
        let mut transaction = self.database.write().await?;
        let names = Vec::from_iter(vectors.iter().map(|sent| &*sent.name));
        let ids = resolve_aliases(&mut transaction, &names).await?;
        let names = Vec::from_iter(names.iter().map(|&name| ids.get(name).map_or(name, |id| id)));
        require_distinct(&names)?;

        let mut stored = StoredVectors::default();
        for (names, vectors) in
            names.chunks(VECTORS_PER_STATEMENT).zip(vectors.chunks(VECTORS_PER_STATEMENT))
        {
            let rows = names.iter().zip(vectors).map(|(&name, sent)| (table, name, &*sent.numbers));
            let changed = HashSet::<String>::from_iter(store(&mut transaction, rows).await?);
            let items = existing_among(&mut transaction, names).await?;
            let revised = Vec::from_iter(items.iter().filter(|&id| changed.contains(id)));
            revise(&mut transaction, &revised).await?;
            stored.changed += changed.len();
            stored.items.extend(items);
        }
        transaction.commit().await?;
        Ok(stored)
    }

    /// Removes the vectors that were sent under `name`, and under all names of its item. False if
    /// there were none.
    pub async fn delete_vector(&self, table: &str, name: &str) -> Result<bool> {
        let mut transaction = self.database.write().await?;
        let ids = resolve_aliases(&mut transaction, &[name]).await?;
        let id = ids.get(name).map_or(name, |id| id);
        let sent = format!(
            "FROM sent_vectors WHERE table_key = $1 AND name IN
             (SELECT $2 UNION SELECT alias FROM aliases WHERE item = $2 AND {ALIAS_IS_NO_ID})"
        );
        // Other items may share an alias, and so its vector.
        let served = sql(format!(
            "SELECT id FROM items WHERE digest IS NOT NULL AND id IN
             (SELECT $2 UNION SELECT item FROM aliases WHERE alias IN (SELECT name {sent}))"
        ));
        let items: Vec<String> = served.bind(table).bind(id).values(&mut transaction).await?;
        let deletion = sql(format!("DELETE {sent}"));
        if deletion.bind(table).bind(id).execute(&mut transaction).await? == 0 {
            return Ok(false);
        }
        for some in items.chunks(VECTORS_PER_STATEMENT) {
            revise(&mut transaction, &Vec::from_iter(some)).await?;
        }
        transaction.commit().await?;
        Ok(true)
    }

    /// The next ones, of any table.
    pub async fn vectors_after(
        &self,
        last: Option<&ExportedVector>,
    ) -> Result<Vec<ExportedVector>> {
        let (table, name) = last.map_or(("", ""), |last| (&last.table, &last.id));
        let page = sql("SELECT table_key, name, vector FROM sent_vectors
            WHERE (table_key, name) > ($1, $2) ORDER BY table_key, name LIMIT $3");
        let page = page.bind(table).bind(name).bind(VECTORS_PER_STATEMENT as i64);
        let exported = |(table, id, bytes)| ExportedVector { table, id, vector: numbers(bytes) };
        Ok(page.all(&self.database).await?.into_iter().map(exported).collect())
    }

    /// Stores up to [`VECTORS_PER_STATEMENT`] under the names that they had, aliases too, so that each
    /// item gets the one that it got before. Returns how many were new or differed.
    pub async fn restore_vectors(&self, vectors: &[ExportedVector]) -> Result<u64> {
        // One statement cannot write a row twice.
        let latest = HashMap::<_, _>::from_iter(
            vectors.iter().map(|one| ((&*one.table, &*one.id), &*one.vector)),
        );
        let rows = latest.into_iter().map(|((table, name), vector)| (table, name, vector));
        let mut transaction = self.database.write().await?;
        let changed = store(&mut transaction, rows).await?;
        if !changed.is_empty() {
            let served =
                sql("SELECT id FROM items WHERE digest IS NOT NULL AND id IN").list(&changed);
            let served =
                served.push(" UNION SELECT item FROM aliases WHERE alias IN").list(&changed);
            let items: Vec<String> = served.values(&mut transaction).await?;
            for some in items.chunks(VECTORS_PER_STATEMENT) {
                revise(&mut transaction, &Vec::from_iter(some)).await?;
            }
        }
        transaction.commit().await?;
        Ok(changed.len() as u64)
    }

    pub async fn has_vectors_for(&self, table: &str) -> Result<bool> {
        let any = sql("SELECT EXISTS (SELECT 1 FROM sent_vectors WHERE table_key = $1)");
        any.bind(table).value(&self.database).await
    }

    /// How many were sent for other tables than this one.
    pub async fn count_vectors_of_others(&self, table: Option<&str>) -> Result<i64> {
        let count = sql("SELECT COUNT(*) FROM sent_vectors WHERE table_key <> $1");
        count.bind(table.unwrap_or_default()).value(&self.database).await
    }

    /// For each of at most [`VECTORS_PER_STATEMENT`] items, the vector that was sent under its id,
    /// or else under an alias before the item came.
    pub async fn vectors_of(&self, table: &str, ids: &[&str]) -> Result<Vec<Option<Vec<f32>>>> {
        let found = sql(format!(
            "SELECT column1, COALESCE(
                 (SELECT vector FROM sent_vectors WHERE table_key = ? AND name = column1),
                 (SELECT vector FROM sent_vectors WHERE table_key = ? AND name IN
                     (SELECT alias FROM aliases WHERE item = column1 AND {ALIAS_IS_NO_ID})
                  ORDER BY name LIMIT 1)
             ) FROM (VALUES"
        ));
        let found = found.bind(table).bind(table).rows(ids.iter().map(|&id| [id.into()]));
        let found = found.push(") AS ids").kept_if(ids.len() == VECTORS_PER_STATEMENT);
        let mut found: HashMap<String, Option<Vec<u8>>> =
            HashMap::from_iter(found.all(&self.database).await?);
        Ok(ids.iter().map(|&id| found.remove(id).flatten().map(numbers)).collect())
    }
}

/// An id wins over an alias.
const ALIAS_IS_NO_ID: &str =
    "NOT EXISTS (SELECT 1 FROM items WHERE id = alias AND digest IS NOT NULL)";

/// Each row has a table's key and a name. Returns the names whose vectors were new or differed.
async fn store<'a>(
    transaction: &mut Transaction,
    rows: impl Iterator<Item = (&'a str, &'a str, &'a [f32])>,
) -> Result<Vec<String>> {
    let rows = rows.map(|(table, name, vector)| {
        [table.into(), name.into(), bytemuck::cast_slice::<_, u8>(vector).into()]
    });
    let put = sql("INSERT INTO sent_vectors (table_key, name, vector) VALUES").rows(rows);
    let put = put.push(
        " ON CONFLICT (table_key, name) DO UPDATE SET vector = excluded.vector
        WHERE sent_vectors.vector <> excluded.vector RETURNING name",
    );
    put.values(transaction).await
}

fn numbers(bytes: Vec<u8>) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|&number| f32::from_le_bytes(number)).collect()
}

fn require_distinct(names: &[&str]) -> Result<()> {
    let mut positions = HashMap::new();
    for (at, name) in names.iter().enumerate() {
        if let Some(first) = positions.insert(name, at) {
            api_bail!(InvalidRequest, "[{first}] and [{at}] are both for {}", quoted(name));
        }
    }
    Ok(())
}

async fn existing_among(transaction: &mut Transaction, ids: &[&str]) -> Result<Vec<String>> {
    let existing = sql("SELECT id FROM items WHERE digest IS NOT NULL AND id IN");
    existing.list(ids.iter().copied()).values(transaction).await
}

/// Gives each item a new revision, and leaves it as it is.
async fn revise(transaction: &mut Transaction, ids: &[&String]) -> Result<()> {
    if !ids.is_empty() {
        let first = take_revisions(transaction, ids.len() as i64, 0).await?;
        let rows = ids.iter().zip(first..).map(|(&id, next): (_, i64)| [id.into(), next.into()]);
        let update = sql("UPDATE items SET revision = column2 FROM (VALUES").rows(rows);
        update.push(") AS revised WHERE id = column1").execute(transaction).await?;
    }
    Ok(())
}
