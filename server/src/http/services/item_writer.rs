//! Writes to the catalogue that apply to every request once they are answered.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::catalog::{Attributes, Catalog, SentVector, StoredItem, StoredVectors, Written};
use crate::serving::GenerationManager;
use crate::store::Database;

pub struct ItemWriter {
    catalog: Catalog,
    manager: Arc<GenerationManager>,
}

impl ItemWriter {
    pub fn new(manager: &Arc<GenerationManager>, database: &Database) -> Self {
        Self { catalog: Catalog::new(database), manager: manager.clone() }
    }

    pub async fn put(&self, items: Vec<StoredItem>) -> Result<Written> {
        self.store_and_apply(async move { self.catalog.put(&items).await }).await
    }

    /// Returns the item as JSON.
    pub async fn patch(&self, name: &str, changes: Attributes) -> Result<String> {
        self.store_and_apply(self.catalog.patch(name, changes)).await
    }

    /// Returns the item's id.
    pub async fn delete(&self, name: &str) -> Result<String> {
        self.store_and_apply(self.catalog.delete(name)).await
    }

    pub async fn put_vectors(&self, table: &str, vectors: &[SentVector]) -> Result<StoredVectors> {
        self.store_and_apply(self.catalog.put_vectors(table, vectors)).await
    }

    /// False if none was sent under that name.
    pub async fn delete_vector(&self, table: &str, name: &str) -> Result<bool> {
        self.store_and_apply(self.catalog.delete_vector(table, name)).await
    }

    async fn store_and_apply<T>(&self, write: impl Future<Output = Result<T>>) -> Result<T> {
        self.manager.require_room_for_writes()?;
        let outcome = write.await?;
        self.manager.follow_writes().await.context("the write is stored, but not applied yet")?;
        Ok(outcome)
    }
}
