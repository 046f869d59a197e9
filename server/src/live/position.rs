//! How a command learns that the running server has taken up what the command wrote.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Live;
use crate::catalog::Catalog;
use crate::generation::registry::Registry;
use crate::store::files::AtPath;
use crate::store::{DataDir, Database};

const PATIENCE: Duration = Duration::from_secs(30);

/// Changes that a server follows in a fraction of a second.
const MOST_LEAD: i64 = 6000;
const STANDSTILL: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub struct Position {
    generation: i64,
    revision: i64,
}

impl Position {
    pub fn of(live: &Live) -> Self {
        Self { generation: live.generation.id, revision: live.revision() }
    }

    pub fn announce(self, dir: &DataDir) -> Result<()> {
        if Self::announced(dir) == Some(self) {
            return Ok(());
        }
        let path = dir.server_position();
        let file =
            File::options().write(true).create(true).truncate(false).open(&path).at(&path)?;
        file.write_all_at(format!("{:20} {:20}", self.generation, self.revision).as_bytes(), 0)
            .at(&path)
    }

    fn announced(dir: &DataDir) -> Option<Self> {
        let text = fs::read_to_string(dir.server_position()).ok()?;
        let mut numbers = text.split_whitespace().map(|number| number.parse().ok());
        Some(Self { generation: numbers.next()??, revision: numbers.next()?? })
    }
}

/// Returns once a running server answers with everything that is committed by now.
pub async fn wait_for_server(database: &Database, dir: &DataDir) -> Result<()> {
    let (revision, started) = (Catalog::new(database).state().await?.revision, Instant::now());
    while let Some(active) = Registry::new(database, dir).pointer().await?.active_generation
        && dir.has_server()?
        && !Position::announced(dir)
            .is_some_and(|at| at.generation == active && at.revision >= revision)
    {
        if started.elapsed() > PATIENCE {
            tracing::warn!(
                "the change is stored, but the server has not taken it up yet; see its log"
            );
            break;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

/// A server answers a write only once it has followed all earlier ones, so an import must not get
/// far ahead of it. Waits for it to come near `revision`. False if no server is following.
pub async fn let_server_catch_up(dir: &DataDir, revision: i64) -> Result<bool> {
    let started = Instant::now();
    while Position::announced(dir).is_some_and(|at| at.revision + MOST_LEAD < revision) {
        if started.elapsed() > STANDSTILL || !dir.has_server()? {
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Role;

    #[tokio::test]
    async fn an_import_waits_only_for_a_running_server_that_is_far_behind() {
        let folder = tempfile::tempdir().unwrap();
        let dir = DataDir::new(folder.path()).unwrap();
        let announce = |revision| Position { generation: 1, revision }.announce(&dir).unwrap();
        dir.create().unwrap();
        announce(0);
        assert!(!let_server_catch_up(&dir, MOST_LEAD + 1).await.unwrap());

        let _server = dir.lock(Role::Server).await.unwrap();
        let mut waiting = std::pin::pin!(let_server_catch_up(&dir, MOST_LEAD + 1));
        assert!(futures_util::FutureExt::now_or_never(&mut waiting).is_none());
        announce(1);
        assert!(waiting.await.unwrap());
    }
}
