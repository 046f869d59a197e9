//! The servers and workers that share a database, as each tells of itself.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::{DataDir, Database, sql, timestamp};

/// A member tells of itself every second, and counts as gone after this many milliseconds.
const SILENCE: i64 = 5000;
const FORGOTTEN_AFTER: i64 = 3_600_000;

#[derive(Clone)]
pub struct Members {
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
pub struct Position {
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

impl Members {
    /// With an embedded database there are none.
    pub fn new(database: &Database, dir: &DataDir) -> Self {
        Self { database: database.clone(), dir: dir.clone() }
    }

    pub async fn announce(&self, part: MemberRole, position: Option<Position>) -> Result<()> {
        if !self.database.is_shared() {
            return Ok(());
        }
        let announcement = sql("INSERT INTO members (data_dir, role, name, generation, revision, activity, seen_at)
            SELECT $1, $2, $3, $4, $5, $6, now FROM clock ON CONFLICT (data_dir, role) DO UPDATE
            SET name = $3, generation = $4, revision = $5, activity = $6, seen_at = excluded.seen_at");
        (announcement.bind(self.dir.id()?).bind(part.name()).bind(self.dir.name()?))
            .bind(position.map(|at| at.generation))
            .bind(position.map(|at| at.revision))
            .bind(position.map(|at| at.event_offset))
            .execute(&self.database)
            .await
            .map(drop)
    }

    /// Also forgets those that have long been silent.
    pub async fn leave(&self, part: MemberRole) -> Result<()> {
        if self.database.is_shared() {
            let leaving = sql("DELETE FROM members WHERE (data_dir = $1 AND role = $2)
                OR seen_at < (SELECT now FROM clock) - $3");
            let leaving = leaving.bind(self.dir.id()?).bind(part.name()).bind(FORGOTTEN_AFTER);
            leaving.execute(&self.database).await?;
        }
        Ok(())
    }

    pub async fn list(&self, part: MemberRole) -> Result<Vec<Member>> {
        if !self.database.is_shared() {
            return Ok(Vec::new());
        }
        let rows = sql("SELECT name, generation, revision, activity, seen_at FROM members, clock
            WHERE role = $1 AND seen_at > now - $2 ORDER BY name");
        let rows = rows.bind(part.name()).bind(SILENCE).all(&self.database).await?;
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
    pub fn position(&self) -> Option<Position> {
        Some(Position {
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
