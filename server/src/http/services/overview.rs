//! What the database says about the whole installation, for the status and the metrics.

use anyhow::Result;

use crate::catalog::{Catalog, CatalogState};
use crate::generation::registry::{GenerationRecord, Pointer, Registry};
use crate::import::feed_problem;
use crate::jobs::{Job, Queue, Supervisor};
use crate::store::{DataDir, Database, Member, MemberRole, Members};

pub struct Overview {
    database: Database,
    catalog: Catalog,
    registry: Registry,
    queue: Queue,
    members: Members,
    /// On one machine, where there are no members: the only supervisor that there can be.
    sole_supervisor: Option<Supervisor>,
}

pub struct InstallationState {
    pub state: CatalogState,
    pub pointer: Pointer,
    /// The latest re-index that has started.
    pub latest_job: Option<Job>,
    /// Empty with the embedded database, as is `workers`.
    pub replicas: Vec<Member>,
    pub workers: Vec<Member>,
}

/// What only the metrics show.
pub struct Totals {
    pub generations: Vec<GenerationRecord>,
    pub jobs_by_status: Vec<(String, i64)>,
    pub replicas: usize,
    pub workers: usize,
}

impl Overview {
    pub fn new(database: &Database, dir: &DataDir, supervisor: &Supervisor) -> Self {
        Self {
            database: database.clone(),
            catalog: Catalog::new(database),
            registry: Registry::new(database, dir),
            queue: Queue::new(database),
            members: Members::new(database, dir),
            sole_supervisor: (!database.is_shared()).then(|| supervisor.clone()),
        }
    }

    pub fn is_one_machine(&self) -> bool {
        self.sole_supervisor.is_some()
    }

    pub async fn read(&self) -> Result<InstallationState> {
        Ok(InstallationState {
            state: self.catalog.state().await?,
            pointer: self.registry.pointer().await?,
            latest_job: self.queue.latest_started().await?,
            replicas: self.members.list(MemberRole::Replica).await?,
            workers: self.members.list(MemberRole::Worker).await?,
        })
    }

    pub async fn feed_problem(&self) -> Result<Option<String>> {
        feed_problem(&self.database).await
    }

    pub async fn totals(&self, snapshot: &InstallationState) -> Result<Totals> {
        let (replicas, workers) = match &self.sole_supervisor {
            Some(supervisor) => (1, supervisor.runs_in_this_data_dir()?.into()),
            None => (snapshot.replicas.len(), snapshot.workers.len()),
        };
        let generations = self.registry.list().await?;
        Ok(Totals {
            generations,
            jobs_by_status: self.queue.counts_by_status().await?,
            replicas,
            workers,
        })
    }
}
