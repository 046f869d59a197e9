//! What a server does beside answering requests.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::disk_reserve;
use super::startup::despite_full_disk;
use crate::catalog::{self, Catalog, TotalsSample};
use crate::cli::job::watch;
use crate::cli::settings::Settings;
use crate::generation::registry::Registry;
use crate::http::Components;
use crate::import;
use crate::jobs::{Every, Queue, Repair, Schedule};
use crate::serving::{GenerationManager, keep_current, repeat};
use crate::store::{DataDir, Database};

const SCHEDULE_POLL: Duration = Duration::from_millis(250);
const EXPIRE_EVERY: Duration = Duration::from_secs(3600);
const STORE_COUNTS_EVERY: Duration = Duration::from_secs(1);
const FOLLOW_PLACEMENTS_EVERY: Duration = Duration::from_millis(250);
const FOLLOW_SECRETS_EVERY: Duration = Duration::from_secs(1);
const FORGET_COUNTS_EVERY: Duration = Duration::from_secs(10);
const SAMPLE_TOTALS_EVERY: Duration = Duration::from_secs(10);
const PAUSE_IN_FORGETTING: Duration = Duration::from_millis(100);

/// Runs for ever.
pub async fn run(settings: &Settings, server: &Components, database: &Database, dir: &DataDir) {
    tokio::join!(
        keep_current(&server.manager, database, dir),
        keep_indexed(settings, &server.manager, database, dir),
        disk_reserve::keep(dir),
        repeat("store the counts of placements", || async {
            sleep(STORE_COUNTS_EVERY).await;
            server.placer.counter.store().await
        }),
        repeat("follow the placements", || async {
            sleep(FOLLOW_PLACEMENTS_EVERY).await;
            server.recommender.tidy();
            server.placer.follow().await
        }),
        repeat("follow the secrets of tokens", || async {
            sleep(FOLLOW_SECRETS_EVERY).await;
            server.gate.secrets.follow().await
        }),
        repeat("remove old counts", || async {
            sleep(FORGET_COUNTS_EVERY).await;
            while catalog::forget_old(database).await? {
                sleep(PAUSE_IN_FORGETTING).await;
            }
            Ok(())
        }),
        repeat("sample the counts of items and events", || async {
            TotalsSample::take(database).await?;
            sleep(SAMPLE_TOTALS_EVERY).await;
            Ok(())
        }),
        repeat("erase old events", || async {
            sleep(EXPIRE_EVERY).await;
            settings.expire_events(database).await
        })
    );
}

/// Runs jobs until `stop`, except while the overlays have borrowed their share of the budget.
pub async fn run_jobs(server: &Components, stop: &CancellationToken) -> Result<()> {
    let until_borrowed_is = |wanted: bool| async move {
        while server.manager.has_changes_in_memory() != wanted {
            sleep(SCHEDULE_POLL).await;
        }
    };
    while stop.run_until_cancelled(until_borrowed_is(false)).await.is_some() && !stop.is_cancelled()
    {
        let pause = stop.child_token();
        let pausing = async {
            until_borrowed_is(true).await;
            pause.cancel();
            std::future::pending().await
        };
        let outcome = tokio::select! { ended = server.supervisor.run(&pause) => ended, never = pausing => never };
        despite_full_disk("clean up after the worker", outcome)?;
    }
    Ok(())
}

/// Returns once the server can recommend, and shows the first job's progress until then.
pub async fn announce_ready(server: &Components, database: &Database, url: &str) {
    let queue = Queue::new(database);
    loop {
        if let Some(searcher) = server.manager.active() {
            tracing::info!("ready at {url} with generation {}", searcher.generation.id);
            return;
        }
        if let Ok(Some(&job)) = queue.unfinished().await.as_deref().map(<[i64]>::first) {
            // This only shows progress. The job's outcome is logged by its worker.
            _ = watch(&queue, job).await;
        }
        sleep(Duration::from_millis(50)).await;
    }
}

/// Replaces a damaged generation, completes interrupted imports, and queues automatic jobs.
async fn keep_indexed(
    settings: &Settings,
    manager: &GenerationManager,
    database: &Database,
    dir: &DataDir,
) {
    let schedule = Mutex::new(Schedule::new(
        Queue::new(database),
        Catalog::new(database),
        Registry::new(database, dir),
        settings.choice(),
        settings.event_choice(),
        settings
            .reindex_every
            .map_or(Every::Refresh, |every| every.0.map_or(Every::Never, Every::Interval)),
        settings.train_every.and_then(|every| every.0),
    ));
    let repair = Mutex::new(Repair::new(database, dir, settings.choice()));
    repeat("keep the index up to date", || async {
        // A repair that fails must not hold up the rest.
        let repaired = repair.lock().await.consider(manager).await;
        import::finish_interrupted(database, dir, Arc::new(|_, _, _| ())).await?;
        if !import::is_under_way(database).await? {
            schedule.lock().await.consider(manager).await?;
        }
        sleep(SCHEDULE_POLL).await;
        repaired
    })
    .await;
}
