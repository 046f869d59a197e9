//! Writes to the catalogue. Each item that changes takes the next revision.

use std::collections::{BTreeSet, HashMap};
use std::ops::AddAssign;

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64;

use super::item::ID;
use super::table::find;
use super::{Attributes, Catalog, Item, StoredItem, no_such_item};
use crate::error::{api_bail, quoted};
use crate::store::{Param, Transaction, sql};

/// Well within the limit on a statement's parameters.
const ROWS_PER_STATEMENT: usize = 250;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Written {
    pub added: u64,
    pub replaced: u64,
    pub unchanged: u64,
    #[serde(skip)]
    pub deleted: u64,
}

impl AddAssign for Written {
    fn add_assign(&mut self, other: Self) {
        self.added += other.added;
        self.replaced += other.replaced;
        self.unchanged += other.unchanged;
        self.deleted += other.deleted;
    }
}

impl Catalog {
    /// Adds or replaces all of `items`, whose ids must differ, or none.
    pub async fn put(&self, items: &[StoredItem]) -> Result<Written> {
        let mut transaction = self.database.write().await?;
        let written = put_within(&mut transaction, items).await?;
        transaction.commit().await?;
        Ok(written)
    }

    /// Sets attributes, removes those that are null, and returns the item as JSON.
    pub async fn patch(&self, name: &str, changes: Attributes) -> Result<String> {
        let mut transaction = self.database.write().await?;
        let Item { id, mut attributes } = existing(&mut transaction, name).await?;
        attributes.insert(ID.into(), id.as_str().into());
        attributes.extend(changes);
        let item = Item::from_object(attributes)?;
        if item.id != id {
            api_bail!(InvalidRequest, "id cannot be changed: this item's is {}", quoted(&id));
        }
        let item = item.stored()?;
        put_within(&mut transaction, std::slice::from_ref(&item)).await?;
        transaction.commit().await?;
        Ok(item.json)
    }

    /// Returns the id of the item that was deleted.
    pub async fn delete(&self, name: &str) -> Result<String> {
        let mut transaction = self.database.write().await?;
        let Item { id, .. } = existing(&mut transaction, name).await?;
        delete_within(&mut transaction, &id).await?;
        transaction.commit().await?;
        Ok(id)
    }

    /// Forgets the deletions up to `revision`, which every generation must already reflect.
    pub async fn forget_deletions(&self, revision: i64) -> Result<()> {
        loop {
            let mut transaction = self.database.write().await?;
            let some = sql("DELETE FROM items WHERE revision IN
                 (SELECT revision FROM items WHERE digest IS NULL AND revision <= $1 LIMIT 2000)");
            let forgotten = some.bind(revision).execute(&mut transaction).await?;
            transaction.commit().await?;
            if forgotten == 0 {
                return Ok(());
            }
            self.database.give_way().await;
        }
    }
}

/// [`Catalog::put`] as part of a larger write transaction.
pub async fn put_within(transaction: &mut Transaction, items: &[StoredItem]) -> Result<Written> {
    let mut written = Written::default();
    for items in items.chunks(ROWS_PER_STATEMENT) {
        written += put_rows(transaction, items).await?;
    }
    Ok(written)
}

/// Leaves a tombstone. False if no item has the id.
pub async fn delete_within(transaction: &mut Transaction, id: &str) -> Result<bool> {
    let deletion = sql(
        "UPDATE items SET revision = (SELECT revision + 1 FROM state), size = $1, digest = NULL, json = NULL
         WHERE id = $2 AND digest IS NOT NULL",
    );
    if deletion.bind(id.len() as i64).bind(id).execute(&mut *transaction).await? == 0 {
        return Ok(false);
    }
    take_revisions(transaction, 1, -1).await?;
    sql("DELETE FROM aliases WHERE item = $1").bind(id).execute(transaction).await?;
    Ok(true)
}

async fn put_rows(transaction: &mut Transaction, items: &[StoredItem]) -> Result<Written> {
    let stored = sql("SELECT id, digest FROM items WHERE digest IS NOT NULL AND id IN");
    let stored = stored.list(items.iter().map(|item| &item.id)).all(&mut *transaction).await?;
    let stored: HashMap<String, i64> = stored.into_iter().collect();
    let digest = |item: &StoredItem| xxh3_64(item.json.as_bytes()).cast_signed();
    let changed: Vec<_> =
        items.iter().filter(|item| stored.get(&item.id) != Some(&digest(item))).collect();
    let added = items.len() - stored.len();
    if !changed.is_empty() {
        let first = take_revisions(transaction, changed.len() as i64, added as i64).await?;
        let rows = changed.iter().zip(first..).map(|(item, revision): (_, i64)| {
            let StoredItem { id, json } = item;
            [
                id.into(),
                revision.into(),
                (json.len() as i64).into(),
                digest(item).into(),
                json.into(),
            ]
        });
        let put = sql("INSERT INTO items (id, revision, size, digest, json) VALUES").rows(rows);
        let put = put.push(
            " ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, size = excluded.size,
            digest = excluded.digest, json = excluded.json",
        );
        put.execute(&mut *transaction).await?;
        record_names(transaction, &changed).await?;
    }
    Ok(Written {
        added: added as u64,
        replaced: (changed.len() - added) as u64,
        unchanged: (items.len() - changed.len()) as u64,
        deleted: 0,
    })
}

/// Brings the aliases and the attribute names in line with `items`.
async fn record_names(transaction: &mut Transaction, items: &[&StoredItem]) -> Result<()> {
    let earlier = sql("DELETE FROM aliases WHERE item IN").list(items.iter().map(|item| &item.id));
    earlier.execute(&mut *transaction).await?;
    let (mut aliases, mut names) = (BTreeSet::new(), BTreeSet::new());
    for (stored, left) in items.iter().zip((0..items.len()).rev()) {
        let item = Item::from_stored(&stored.json)?;
        aliases.extend(item.aliases().map(|alias| vec![alias.to_owned(), item.id.clone()]));
        names.extend(item.attributes.into_iter().map(|(name, _)| vec![name]));
        if left == 0 || aliases.len() + names.len() > ROWS_PER_STATEMENT * 4 {
            insert_new(transaction, "aliases (alias, item)", std::mem::take(&mut aliases)).await?;
            insert_new(transaction, "attribute_names (name)", std::mem::take(&mut names)).await?;
        }
    }
    Ok(())
}

async fn insert_new(
    transaction: &mut Transaction,
    table: &'static str,
    rows: BTreeSet<Vec<String>>,
) -> Result<()> {
    for rows in Vec::from_iter(rows).chunks(ROWS_PER_STATEMENT) {
        let rows = rows.iter().map(|cells| cells.iter().map(Param::from));
        let insert = sql(format!("INSERT INTO {table} VALUES")).rows(rows);
        insert.push(" ON CONFLICT DO NOTHING").execute(&mut *transaction).await?;
    }
    Ok(())
}

/// Returns the first of `count` new revisions.
pub(super) async fn take_revisions(
    transaction: &mut Transaction,
    count: i64,
    more_items: i64,
) -> Result<i64> {
    let last =
        sql("UPDATE state SET revision = revision + $1, items = items + $2 RETURNING revision");
    let last: i64 = last.bind(count).bind(more_items).value(transaction).await?;
    Ok(last - count + 1)
}

async fn existing(transaction: &mut Transaction, name: &str) -> Result<Item> {
    Item::from_stored(&find(transaction.into(), name).await?.ok_or_else(|| no_such_item(name))?)
}
