//! Where a spool waits until it is applied in full.

use std::path::Path;

use anyhow::Result;

use super::batch::BatchText;
use super::local::LocalSpools;
use super::shared::SharedSpools;
use crate::import::OnImportProgress;
use crate::store::{DataDir, Database, Transaction};

pub enum SpoolStore<'a> {
    Local(LocalSpools<'a>),
    Shared(SharedSpools<'a>),
}

impl<'a> SpoolStore<'a> {
    pub fn new(database: &'a Database, dir: &'a DataDir) -> Self {
        match database.is_shared() {
            false => Self::Local(LocalSpools { database, dir }),
            true => Self::Shared(SharedSpools { database, dir }),
        }
    }

    /// Takes the file over and marks it as ready.
    pub async fn add(&self, name: &str, file: &Path, progress: &OnImportProgress) -> Result<()> {
        match self {
            Self::Local(spools) => spools.add(name, file).await,
            Self::Shared(spools) => spools.add(name, file, progress).await,
        }
    }

    /// The first spool that is ready. While another machine applies that, this `waits` or gives none.
    pub async fn next_ready(&self, waits: bool) -> Result<Option<String>> {
        match self {
            Self::Local(spools) => spools.next_ready().await,
            Self::Shared(spools) => spools.next_ready(waits).await,
        }
    }

    pub async fn next_batch(&self, name: &str) -> Result<Option<BatchText>> {
        match self {
            Self::Local(spools) => spools.next_batch(name).await,
            Self::Shared(spools) => spools.next_batch(name).await,
        }
    }

    /// Records that the batch up to `end` is applied. False if another process has done it meanwhile.
    pub async fn advance(
        &self,
        transaction: &mut Transaction,
        name: &str,
        end: i64,
    ) -> Result<bool> {
        match self {
            Self::Local(_) => LocalSpools::advance(transaction, name, end).await.map(|()| true),
            Self::Shared(_) => SharedSpools::advance(transaction, name, end).await,
        }
    }
}
