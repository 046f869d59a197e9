//! Several machines: the servers and workers that share a database, and their heartbeats.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::{DataDir, Database, sql, timestamp};

/// A member sends a heartbeat every second, and counts as gone after this many milliseconds.
const SILENCE: i64 = 5000;
const FORGOTTEN_AFTER: i64 = 3_600_000;

/// Whatever only makes sense with several machines takes one of these.
#[derive(Clone)]
pub struct Cluster {
    database: Database,
    dir: DataDir,
}

#[derive(Clone, Copy)]
pub enum MemberRole {
    Replica,
    Worker,
}

/// How far a server has followed the database.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReplicaPosition {
    pub generation: i64,
    pub revision: i64,
    pub event_offset: i64,
}

#[derive(Serialize, ToSchema)]
pub struct Member {
    /// The host's name, and the start of the id of its data dir.
    pub name: String,
    /// The one that a replica serves.
    pub generation: Option<i64>,
    /// That of the latest write to items that a replica has applied.
    pub revision: Option<i64>,
    pub seen_at: Timestamp,
    #[serde(skip)]
    event_offset: Option<i64>,
}

impl Cluster {
    /// `None` with an embedded database, which no other machine can use.
    pub fn of(database: &Database, dir: &DataDir) -> Option<Self> {
        database.is_shared().then(|| Self { database: database.clone(), dir: dir.clone() })
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    /// What the other members know this one by.
    pub fn own_name(&self) -> Result<String> {
        self.dir.name()
    }

    /// The heartbeat.
    pub async fn announce(
        &self,
        role: MemberRole,
        position: Option<ReplicaPosition>,
    ) -> Result<()> {
        let announcement = sql("INSERT INTO members (data_dir, role, name, generation, revision, activity, seen_at)
            SELECT $1, $2, $3, $4, $5, $6, now FROM clock ON CONFLICT (data_dir, role) DO UPDATE
            SET name = $3, generation = $4, revision = $5, activity = $6, seen_at = excluded.seen_at");
        (announcement.bind(self.dir.id()?).bind(role.name()).bind(self.dir.name()?))
            .bind(position.map(|at| at.generation))
            .bind(position.map(|at| at.revision))
            .bind(position.map(|at| at.event_offset))
            .execute(&self.database)
            .await
            .map(drop)
    }

    /// Also forgets those that have long been silent.
    pub async fn leave(&self, role: MemberRole) -> Result<()> {
        let leaving = sql("DELETE FROM members WHERE (data_dir = $1 AND role = $2)
            OR seen_at < (SELECT now FROM clock) - $3");
        let leaving = leaving.bind(self.dir.id()?).bind(role.name()).bind(FORGOTTEN_AFTER);
        leaving.execute(&self.database).await.map(drop)
    }

    pub async fn list(&self, role: MemberRole) -> Result<Vec<Member>> {
        let rows = sql("SELECT name, generation, revision, activity, seen_at FROM members, clock
            WHERE role = $1 AND seen_at > now - $2 ORDER BY name");
        let rows = rows.bind(role.name()).bind(SILENCE).all(&self.database).await?;
        let member = |(name, generation, revision, event_offset, seen_at)| Member {
            name,
            generation,
            revision,
            event_offset,
            seen_at: timestamp(seen_at),
        };
        Ok(rows.into_iter().map(member).collect())
    }
}

impl Member {
    pub fn position(&self) -> Option<ReplicaPosition> {
        Some(ReplicaPosition {
            generation: self.generation?,
            revision: self.revision?,
            event_offset: self.event_offset?,
        })
    }
}

impl MemberRole {
    fn name(self) -> &'static str {
        match self {
            Self::Replica => "replica",
            Self::Worker => "worker",
        }
    }
}
