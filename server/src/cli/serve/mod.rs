//! `nextup serve`. The settings, the port and a named model are tried before a data dir is made.

mod background;
mod disk_reserve;
mod feed;
mod files;
mod restart;
mod startup;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use axum::extract::FromRef;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use self::files::StartupFiles;
use self::restart::RestartOnBusError;
use self::startup::despite_full_disk;
use super::doctor::has_gpu;
use super::output::Output;
use super::settings::Settings;
use super::worker::termination;
use crate::budget::Ledger;
use crate::error::is_disk_full;
use crate::http::{self, AppState, Components, Keys, MemoryMonitor, Readiness};
use crate::store::{Database, MemberRole, Members};

const TIME_TO_DRAIN: Duration = Duration::from_secs(20);
const TIME_TO_LEAVE: Duration = Duration::from_secs(3);

/// `on_ready` runs once the server can recommend.
pub async fn run(
    settings: &Settings,
    output: Output,
    files: StartupFiles,
    on_ready: impl AsyncFnOnce(&Components, &str) -> Result<()>,
) -> Result<()> {
    let (dir, (admin_key, api_key)) = (settings.dir()?, settings.keys()?);
    if !settings.listen.ip().is_loopback() && api_key.is_none() && !settings.allow_anonymous {
        bail!(
            "{} is open to other machines; set NEXTUP_API_KEY, or pass --allow-anonymous",
            settings.listen
        );
    }
    http::raise_descriptor_limit();
    let inherited = restart::resume().await?;
    let is_restart = inherited.is_some();
    let imports = files.check(settings, is_restart)?;
    let listener = inherited.map_or_else(|| startup::listen(settings.listen), Ok)?;
    let url = format!("http://{}", listener.local_addr()?);
    let earlier_lock = if dir.has_database() { Some(startup::lock(&dir).await?) } else { None };
    let gpu_fault = match startup::check_model(settings, &dir, &imports).await {
        // Nobody is watching a restart, and a trial needs disk. So it serves what it can, without a
        // GPU that is untried.
        Err(error) if is_restart || earlier_lock.is_some() && is_disk_full(&error) => {
            tracing::error!("{error:#}");
            has_gpu(settings.device.unwrap_or_default()).then(|| format!("{error:#}"))
        }
        checked => checked?,
    };
    let _lock = match earlier_lock {
        Some(lock) => lock,
        None => startup::lock(&dir).await?,
    };

    despite_full_disk("note the budget", startup::note_budget(settings, &dir))?;
    let database = Database::open(&dir).await?;
    let keys = Keys::new(admin_key, api_key, settings.allow_anonymous, &dir)?;
    let server = startup::assemble(settings, &database, keys).await?;
    gpu_fault.into_iter().for_each(|fault| server.manager.model.distrust_gpu(fault));
    if is_restart {
        server.manager.distrust_files();
    }
    server.manager.archive().check().await?;
    let (stop, started, terminated) =
        (CancellationToken::new(), CancellationToken::new(), termination()?);

    // Probes are answered from here on, however long the start takes.
    let state = AppState::new(&server, &database, &dir);
    let restart = RestartOnBusError::prepare(&listener, &dir)?;
    let serving = tokio::spawn({
        let router = http::router(state.clone(), &settings.cors_origins)?;
        let serving = http::serve(listener, router, Ledger::from_ref(&state), stop.clone());
        let monitor = Arc::<MemoryMonitor>::from_ref(&state);
        async move {
            tokio::select! {
                () = serving => {}
                () = monitor.record() => {}
            }
        }
    });
    let running = async {
        let imported = startup::import(settings, imports, &database, &dir).await;
        startup::open_generation(settings, &server, &database, imported).await?;
        restart.arm();
        Arc::<Readiness>::from_ref(&state).mark_started();
        started.cancel();
        let announcing = async {
            if !is_restart {
                let printed = output.print(&json!({"url": url}), || format!("listening on {url}"));
                despite_full_disk("print the address", printed)?;
            }
            background::announce_ready(&server, &database, &url).await;
            if is_restart { Ok(()) } else { on_ready(&server, &url).await }
        };
        let background = async {
            background::run(settings, &server, &database, &dir).await;
            Ok(())
        };
        tokio::try_join!(announcing, background).map(drop)
    };
    let working = async {
        match stop.run_until_cancelled(started.cancelled()).await {
            Some(()) if !settings.no_worker => background::run_jobs(&server, &stop).await,
            _ => Ok(()),
        }
    };
    let overdue = async {
        terminated.await;
        tracing::info!("stopping, once the requests in flight are answered");
        restart.disarm();
        stop.cancel();
        sleep(TIME_TO_DRAIN).await;
    };
    let stopped = async { tokio::try_join!(async { Ok(serving.await?) }, working) };
    let outcome = tokio::select! {
        stopped = stopped => stopped.map(drop),
        () = overdue => Err(anyhow!("stopped with requests unanswered after {TIME_TO_DRAIN:?}")),
        failed = running => failed,
    };
    restart.disarm();
    let leaving = async {
        server.placer.counter.store().await?;
        Members::new(&database, &dir).leave(MemberRole::Replica).await
    };
    if !matches!(timeout(TIME_TO_LEAVE, leaving).await, Ok(Ok(()))) {
        tracing::warn!("the database has not taken the last counts of placements");
    }
    outcome
}
