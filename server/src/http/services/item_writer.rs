//! Writes to the catalogue that apply to every request once they are answered.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::catalog::{Attributes, Catalog, StoredItem, Written};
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

    async fn store_and_apply<T>(&self, write: impl Future<Output = Result<T>>) -> Result<T> {
        self.manager.require_room_for_writes()?;
        let outcome = write.await?;
        self.manager.follow_writes().await.context("the write is stored, but not applied yet")?;
        Ok(outcome)
    }
}
