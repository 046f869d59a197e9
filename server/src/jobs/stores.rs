//! Where a worker keeps things, on one machine or on several.

use anyhow::Result;

use crate::build::ChunkQueue;
use crate::generation::archive::Archive;
use crate::store::{Cluster, DataDir, Database};

pub struct Stores {
    pub database: Database,
    pub archive: Archive,
    /// `None` on one machine.
    pub cluster: Option<Cluster>,
    /// `None` unless the cluster has an object store.
    pub chunks: Option<ChunkQueue>,
}

impl Stores {
    pub fn new(database: &Database, dir: &DataDir) -> Result<Self> {
        let (archive, cluster) = (Archive::new(database, dir)?, Cluster::of(database, dir));
        let shared = cluster.as_ref().zip(archive.objects());
        let chunks = shared.map(|(cluster, objects)| ChunkQueue::new(cluster, objects));
        Ok(Self { database: database.clone(), archive, cluster, chunks })
    }

    /// Removes what belongs neither to a generation nor to an unfinished job.
    pub async fn remove_garbage(&self) -> Result<()> {
        self.archive.remove_local_garbage(&[]).await?;
        if let Some(chunks) = &self.chunks {
            chunks.forget_finished().await?;
        }
        self.archive.remove_leftovers().await?;
        self.archive.remove_stored_garbage().await
    }
}
