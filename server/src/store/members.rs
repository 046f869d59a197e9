//! The cluster's members, for callers that treat one machine as a cluster with none.

use anyhow::Result;

use super::{Cluster, DataDir, Database, Member, MemberRole};

#[derive(Clone)]
pub struct Members(Option<Cluster>);

impl Members {
    pub fn new(database: &Database, dir: &DataDir) -> Self {
        Self(Cluster::of(database, dir))
    }

    pub async fn leave(&self, role: MemberRole) -> Result<()> {
        let Some(cluster) = &self.0 else { return Ok(()) };
        cluster.leave(role).await
    }

    pub async fn list(&self, role: MemberRole) -> Result<Vec<Member>> {
        let Some(cluster) = &self.0 else { return Ok(Vec::new()) };
        cluster.list(role).await
    }
}
