//! How a command learns that the running servers have applied what the command wrote.

use std::time::{Duration, Instant};

use anyhow::Result;
use fs_err::os::unix::fs::FileExt;

use crate::catalog::{Catalog, CatalogState};
use crate::generation::registry::Registry;
use crate::store::{DataDir, Database, Member, MemberRole, Members, ReplicaPosition};

const MAX_WAIT: Duration = Duration::from_secs(30);
/// Changes that a server follows in a fraction of a second.
const MAX_LAG: i64 = 6000;
const MAX_STALL: Duration = Duration::from_secs(3);

/// For the commands of this data dir. Those elsewhere read the members table.
pub fn announce(position: ReplicaPosition, dir: &DataDir) {
    if announced(dir) == Some(position) {
        return;
    }
    let ReplicaPosition { generation, revision, event_offset } = position;
    // Always of one length and in place, so that it needs no new space on a full disk.
    let line = format!("{generation:20} {revision:20} {event_offset:20}");
    let file = fs_err::OpenOptions::new().write(true).create(true).open(dir.server_position());
    // A command that waits in vain says so itself.
    if let Err(error) = file.and_then(|file| file.write_all_at(line.as_bytes(), 0)) {
        tracing::debug!("cannot announce the server's position: {error}");
    }
}

fn announced(dir: &DataDir) -> Option<ReplicaPosition> {
    let text = fs_err::read_to_string(dir.server_position()).ok()?;
    let mut numbers = text.split_whitespace().map(|number| number.parse().ok());
    Some(ReplicaPosition {
        generation: numbers.next()??,
        revision: numbers.next()??,
        event_offset: numbers.next()??,
    })
}

/// One for each running server, which has none until it serves a generation.
async fn positions(database: &Database, dir: &DataDir) -> Result<Vec<Option<ReplicaPosition>>> {
    let replicas = Members::new(database, dir).list(MemberRole::Replica).await?;
    let own = dir.has_server()?.then(|| announced(dir));
    Ok(replicas.iter().map(Member::position).chain(own).collect())
}

/// Returns once the running servers answer with everything that is committed by now.
pub async fn wait_for_server(database: &Database, dir: &DataDir) -> Result<()> {
    let CatalogState { revision, event_offset, .. } = Catalog::new(database).state().await?;
    let started = Instant::now();
    while let Some(active) = Registry::new(database, dir).pointer().await?.active_generation {
        let is_there = |at: ReplicaPosition| {
            at.generation == active && at.revision >= revision && at.event_offset >= event_offset
        };
        if positions(database, dir).await?.into_iter().all(|at| at.is_some_and(is_there)) {
            break;
        }
        if started.elapsed() > MAX_WAIT {
            tracing::warn!(
                "the change is stored, but a server has not taken it up yet; see its log"
            );
            break;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

/// A server answers a write only once it has followed all earlier ones, so an import must not get
/// far ahead of it. Waits for the servers to come near `revision`. False if one does not follow.
pub async fn let_server_catch_up(
    database: &Database,
    dir: &DataDir,
    revision: i64,
) -> Result<bool> {
    let started = Instant::now();
    while positions(database, dir)
        .await?
        .iter()
        .flatten()
        .any(|at| at.revision + MAX_LAG < revision)
    {
        if started.elapsed() > MAX_STALL {
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;
    use crate::store::LockKind;

    #[tokio::test]
    async fn an_import_waits_only_for_a_running_server_that_is_far_behind() {
        let folder = tempfile::tempdir().unwrap();
        let dir = DataDir::new(folder.path()).unwrap();
        let database = Database::open(&dir).await.unwrap();
        let announce =
            |revision| announce(ReplicaPosition { generation: 1, revision, event_offset: 0 }, &dir);
        announce(0);
        assert!(let_server_catch_up(&database, &dir, MAX_LAG + 1).await.unwrap());

        let _server = dir.lock(LockKind::Server).await.unwrap();
        let mut waiting = std::pin::pin!(let_server_catch_up(&database, &dir, MAX_LAG + 1));
        assert!(timeout(Duration::ZERO, &mut waiting).await.is_err());
        announce(1);
        assert!(waiting.await.unwrap());
    }
}
