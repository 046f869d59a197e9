//! Follows the feed of `--items` for as long as the server runs.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::budget::process;
use crate::catalog::Catalog;
use crate::cli::import::describe_items;
use crate::import::{Feed, Refresh};
use crate::serving::repeat;
use crate::store::{DataDir, Database};

const POLL: Duration = Duration::from_millis(500);
/// A server that has a catalogue starts after this, however slow its feed is.
const LONGEST_START: Duration = Duration::from_secs(5);

/// How the latest refresh has ended, once one has.
type Outcome = Option<Result<(), String>>;

/// Returns after the first refresh. Unless that `is_needed` or brings the first items, it may return sooner.
pub async fn start(feed: Feed, is_needed: bool, database: &Database, dir: &DataDir) -> Result<()> {
    let is_empty = Catalog::new(database).state().await?.items == 0;
    let (is_once, (sender, mut outcome)) = (feed.every.is_none(), watch::channel(None));
    tokio::spawn(follow(feed, sender, database.clone(), dir.clone()));
    let wait = if is_needed || is_empty { Duration::MAX } else { LONGEST_START };
    match timeout(wait, outcome.wait_for(Option::is_some)).await {
        Ok(Ok(outcome)) => match &*outcome {
            Some(Err(problem)) if is_once && is_empty => bail!("{problem}"),
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}

async fn follow(feed: Feed, outcome: watch::Sender<Outcome>, database: Database, dir: DataDir) {
    let is_done = AtomicBool::new(false);
    repeat("refresh --items", || async {
        if is_done.load(Relaxed) {
            std::future::pending::<()>().await;
        }
        let is_first = outcome.borrow().is_none();
        let refresh = feed.refresh(&database, &dir, is_first).await;
        let refresh = refresh
            .inspect_err(|error| _ = outcome.send_replace(Some(Err(format!("{error:#}")))))?;
        match &refresh {
            Refresh::NotNow => {
                sleep(POLL).await;
                return Ok(());
            }
            Refresh::Unchanged if is_first => tracing::info!("--items is as it was last imported"),
            Refresh::Unchanged => {}
            Refresh::Imported(imported) => tracing::info!("imported {}", describe_items(imported)),
            Refresh::Failed(problem) => tracing::error!("{problem}"),
        }
        process::trim_heap();
        let ended = if let Refresh::Failed(problem) = refresh { Err(problem) } else { Ok(()) };
        is_done.store(ended.is_ok() && feed.every.is_none(), Relaxed);
        outcome.send_replace(Some(ended));
        Ok(())
    })
    .await;
}
