//! The list of kept generations, remembered for while the database is away.

use std::sync::Arc;

use anyhow::Result;
use arc_swap::ArcSwap;

use crate::generation::registry::{self, GenerationRecord, Registry};
use crate::store::{DataDir, Database, is_outage};

pub struct KeptGenerations {
    database: Database,
    registry: Registry,
    last_list: ArcSwap<Vec<GenerationRecord>>,
}

impl KeptGenerations {
    pub fn new(database: &Database, dir: &DataDir) -> Self {
        let registry = Registry::new(database, dir);
        Self { database: database.clone(), registry, last_list: ArcSwap::default() }
    }

    /// The one that all servers are to serve.
    pub async fn active_id(&self) -> Result<Option<i64>> {
        Ok(self.registry.pointer().await?.active_generation)
    }

    /// `name` is an id or a label.
    pub async fn id_of(&self, name: &str) -> Result<i64> {
        match registry::find(self.list().await?, name) {
            Ok(record) => Ok(record.id),
            // It may be newer than the list, so the outage is the answer.
            Err(_) if self.database.is_down() => Ok(self.registry.find(name).await?.id),
            Err(unknown) => Err(unknown.into()),
        }
    }

    pub async fn ids(&self) -> Result<Vec<i64>> {
        Ok(self.list().await?.iter().map(|record| record.id).collect())
    }

    pub fn is_out_of_reach(&self) -> bool {
        self.database.is_down()
    }

    async fn list(&self) -> Result<Vec<GenerationRecord>> {
        if !self.is_out_of_reach() {
            match self.registry.list().await {
                Ok(list) => self.last_list.store(Arc::new(list)),
                Err(error) if is_outage(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Vec::clone(&self.last_list.load()))
    }
}
