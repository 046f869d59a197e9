//! The tasks that keep a server's searchers in step with what other processes write.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;

use super::manager::GenerationManager;
use super::position;
use super::repeat::repeat;
use crate::store::{Cluster, DataDir, Database, LockKind, MemberRole, NoRoom};

const POLL: Duration = Duration::from_millis(100);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
/// The first check reads every file, which must not hold up a start.
const CHECK_FILES_EVERY: Duration = Duration::from_secs(3);
const PROBE_STORE_EVERY: Duration = Duration::from_secs(15);
const CLEAN_UP_EVERY: Duration = Duration::from_secs(5);
const PAUSE_WITHOUT_ROOM: Duration = Duration::from_secs(30);

/// Runs for ever.
pub async fn keep_current(manager: &GenerationManager, database: &Database, dir: &DataDir) {
    let writes = repeat("follow the catalogue", || async {
        manager.apply_writes().await?;
        if let Some(searcher) = manager.active() {
            position::announce(searcher.position(), dir);
        }
        sleep(POLL).await;
        Ok(())
    });
    let events = repeat("follow the events", || async {
        manager.feed.apply_events(&manager.searchers.all()).await?;
        sleep(POLL).await;
        Ok(())
    });
    let pointer = repeat("serve the active generation", || async {
        manager.follow_pointer().await?;
        manager.close_unused().await?;
        sleep(POLL).await;
        Ok(())
    });
    let vectors = repeat("encode new items", || async {
        // The active generation goes first, and the others only when it has no work.
        for searcher in manager.active().iter().chain(manager.searchers.all().iter()) {
            if back_off(manager.vectors.encode_some(searcher).await).await? {
                return Ok(());
            }
        }
        manager.vectors.wait_for_work().await;
        Ok(())
    });
    let pictures = repeat("encode new pictures", || async {
        for searcher in manager.active().iter().chain(manager.searchers.all().iter()) {
            if back_off(manager.pictures.encode_some(searcher).await).await? {
                return Ok(());
            }
        }
        sleep(POLL).await;
        Ok(())
    });
    let files = repeat("check the generation's files", || async {
        sleep(CHECK_FILES_EVERY).await;
        manager.check_files().await?;
        manager.return_to_disk().await
    });
    let store = repeat("read the object store", || async {
        sleep(PROBE_STORE_EVERY).await;
        manager.archive().probe().await
    });
    let as_replica = async {
        if let Some(cluster) = Cluster::of(database, dir) {
            tokio::join!(
                repeat("tell the other machines of this one", || heartbeat(manager, &cluster)),
                repeat("empty the local cache", || clean_up(manager, dir))
            );
        }
    };
    tokio::join!(writes, events, pointer, vectors, pictures, files, store, as_replica);
}

/// Vectors that find no room are fetched and encoded anew at the next try, so that comes late.
async fn back_off<T>(outcome: Result<T>) -> Result<T> {
    if outcome.as_ref().is_err_and(|error| error.is::<NoRoom>()) {
        sleep(PAUSE_WITHOUT_ROOM).await;
    }
    outcome
}

/// Returns when the position has changed, or when the next heartbeat is due.
async fn heartbeat(manager: &GenerationManager, cluster: &Cluster) -> Result<()> {
    let position = || manager.active().map(|searcher| searcher.position());
    let (announced, since) = (position(), Instant::now());
    cluster.announce(MemberRole::Replica, announced).await?;
    loop {
        sleep(POLL).await;
        if position() != announced || since.elapsed() > HEARTBEAT_EVERY {
            return Ok(());
        }
    }
}

/// Does a job's clean-up on a replica that runs no jobs.
async fn clean_up(manager: &GenerationManager, dir: &DataDir) -> Result<()> {
    sleep(CLEAN_UP_EVERY).await;
    let open = Vec::from_iter(manager.searchers.all().iter().map(|one| one.generation.id));
    manager.archive().remove_local_garbage(&open).await?;
    if dir.try_lock(LockKind::Supervisor)?.is_some() {
        manager.vectors.trim_cache().await?;
    }
    Ok(())
}
