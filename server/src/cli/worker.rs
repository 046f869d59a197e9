//! `nextup worker`: a supervisor, or with `--attached` the process that it starts.

use std::io::Read;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::output::tell_failure;
use super::settings::Settings;
use crate::budget::{ModelNeeds, process};
use crate::generation::archive::Archive;
use crate::jobs::{self, Supervisor};
use crate::store::{Database, LockKind};

const NICENESS: i32 = 10;

pub async fn run(settings: &Settings, attached: bool) -> Result<()> {
    let (worker, stop, terminated) =
        (settings.for_worker()?, CancellationToken::new(), termination()?);
    let on_signal = stop.clone().drop_guard();
    tokio::spawn(async move {
        terminated.await;
        drop(on_signal);
    });
    if attached {
        let on_end_of_input = stop.clone().drop_guard();
        std::thread::spawn(move || {
            _ = std::io::stdin().read(&mut [0]);
            drop(on_end_of_input);
        });
        return jobs::work(&worker, stop.cancelled()).await;
    }
    worker.budget.require(ModelNeeds::default())?;
    let database = Database::open(&worker.dir).await?;
    Archive::new(&database, &worker.dir)?.check().await?;
    match worker.dir.try_lock(LockKind::Supervisor)? {
        Some(_) => match worker.dir.database_url() {
            Some(url) => tracing::info!("taking jobs from {url}"),
            None => tracing::info!("taking jobs from {}", worker.dir.path().display()),
        },
        None => {
            tracing::info!("another worker serves this data dir; this one takes over when it ends")
        }
    }
    Supervisor::new(&database, worker)?.run(&stop).await
}

/// So that serving wins the CPU. Threads inherit it, so it comes before any is started.
pub fn lower_priority() {
    _ = rustix::process::nice(NICENESS);
}

/// Ends a worker, whose stage may still be running on other threads.
pub fn end(outcome: Result<()>) -> ! {
    if let Err(error) = &outcome {
        tell_failure(error);
    }
    process::exit_at_once(outcome.is_err().into())
}

/// Completes at SIGTERM or Ctrl-C. From this call on, neither ends the process by itself.
pub fn termination() -> Result<impl Future<Output = ()> + use<>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
