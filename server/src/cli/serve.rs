//! `nextup serve`. The settings, the port and the model are tried before a data dir is made.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use nextup_model::DeviceRequest;
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::doctor::{has_gpu, try_apart};
use super::import::{describe_events, describe_items, show_import};
use super::job::watch;
use super::output::Output;
use super::settings::Settings;
use super::worker::termination;
use crate::budget::{Ledger, ModelNeeds, process};
use crate::catalog::{Catalog, Events};
use crate::generation::registry::{Registry, active_in};
use crate::generation::{Generation, NewerFormat};
use crate::http::{self, Keys, Service};
use crate::import::{self, EventImport, Files, Import, StartupImport};
use crate::inference::{self, ModelChoice};
use crate::jobs::{Queue, Repair, Schedule, Supervisor};
use crate::metrics::Metrics;
use crate::recommend::Recommender;
use crate::serving::{GenerationManager, repeat};
use crate::store::{DataDir, Database, Lock, LockKind, MemberRole, Members, files};

const TIME_TO_DRAIN: Duration = Duration::from_secs(20);
const SCHEDULE_POLL: Duration = Duration::from_millis(250);
const EXPIRE_EVERY: Duration = Duration::from_secs(3600);
const STORE_COUNTS_EVERY: Duration = Duration::from_secs(5);
const TIME_TO_LEAVE: Duration = Duration::from_secs(3);
const BACKLOG: u32 = 1024;

/// `on_ready` runs once the server can recommend.
pub async fn run(
    settings: &Settings,
    output: Output,
    items: Vec<PathBuf>,
    events: Vec<PathBuf>,
    on_ready: impl AsyncFnOnce(&Service, &str) -> Result<()>,
) -> Result<()> {
    let (dir, (admin_key, api_key)) = (settings.dir()?, settings.keys()?);
    if !settings.listen.ip().is_loopback() && api_key.is_none() && !settings.allow_anonymous {
        bail!(
            "{} is open to other machines; set NEXTUP_API_KEY, or pass --allow-anonymous",
            settings.listen
        );
    }
    let memory_bytes = settings.budget().reader_bytes();
    let [items, events] =
        [items, events].map(|paths| Files { paths, memory_bytes, ..Files::default() });
    items.check()?;
    events.check()?;
    let listener = listen(settings.listen)?;
    let url = format!("http://{}", listener.local_addr()?);
    let earlier_lock = if dir.has_database() { Some(lock(&dir).await?) } else { None };
    // A replica runs what a worker has tried, and must not wait for the store in order to start.
    let is_replica = settings.no_worker && dir.database_url().is_some();
    let gpu_fault = if is_replica { None } else { check_model(settings, &dir).await? };
    let _lock = match earlier_lock {
        Some(lock) => lock,
        None => lock(&dir).await?,
    };

    files::write_atomically(
        &dir.server_budget(),
        settings.budget().host_bytes.to_string().as_bytes(),
    )?;
    let database = Database::open(&dir).await?;
    let keys = Keys::new(admin_key, api_key, settings.allow_anonymous, &dir)?;
    let service = Arc::new(assemble(settings, &database, keys).await?);
    gpu_fault.into_iter().for_each(|fault| service.manager.model.distrust_gpu(fault));
    service.manager.archive.check().await?;
    let (stop, started, terminated) =
        (CancellationToken::new(), CancellationToken::new(), termination()?);

    // Probes are answered from here on, however long the start takes.
    let serving = tokio::spawn({
        let (service, stop) = (service.clone(), stop.clone());
        let router = http::router(service.clone(), &settings.cors_origins);
        async move {
            let recording = service.keep_memory_log();
            tokio::select! { () = http::serve(listener, router, &service.ledger, &stop) => {}, () = recording => {} }
        }
    });
    let running = async {
        import_files(settings, items, events, &database, &dir).await?;
        start(settings, &service, &database).await?;
        started.cancel();
        output.print(&json!({"url": url}), || format!("listening on {url}"))?;
        let announcing = async {
            announce_ready(&service, &url).await;
            on_ready(&service, &url).await
        };
        let background = async {
            tokio::join!(
                service.manager.follow(),
                keep_indexed(settings, &service, &database, &dir),
                repeat("store the counts of placements", || async {
                    sleep(STORE_COUNTS_EVERY).await;
                    service.recommender.placements.store().await
                }),
                repeat("erase old events", || async {
                    sleep(EXPIRE_EVERY).await;
                    settings.expire_events(&database).await
                })
            );
            Ok(())
        };
        tokio::try_join!(announcing, background).map(drop)
    };
    let working = async {
        match stop.run_until_cancelled(started.cancelled()).await {
            Some(()) if !settings.no_worker => service.supervisor.run(&stop).await,
            _ => Ok(()),
        }
    };
    let overdue = async {
        terminated.await;
        tracing::info!("stopping, once the requests in flight are answered");
        stop.cancel();
        sleep(TIME_TO_DRAIN).await;
    };
    let outcome = tokio::select! { ended = async { tokio::try_join!(async { Ok(serving.await?) }, working) } => ended.map(drop),
        () = overdue => Err(anyhow!("stopped with requests unanswered after {TIME_TO_DRAIN:?}")),
        failed = running => failed,
    };
    let leaving = async {
        service.recommender.placements.store().await?;
        service.members.leave(MemberRole::Replica).await
    };
    if !matches!(timeout(TIME_TO_LEAVE, leaving).await, Ok(Ok(()))) {
        tracing::warn!("the database has not taken the last counts of placements");
    }
    outcome
}

async fn import_files(
    settings: &Settings,
    items: Files,
    events: Files,
    database: &Database,
    dir: &DataDir,
) -> Result<()> {
    if !items.paths.is_empty() {
        let (paths, text_fields) =
            (items.paths.clone(), settings.choice().text_fields.unwrap_or_default());
        let import = Import { files: items, text_fields, ..Import::default() };
        match StartupImport::Items
            .if_changed(database, paths, import.run(database, dir, show_import()))
            .await?
        {
            Some(imported) => tracing::info!("imported {}", describe_items(&imported)),
            None => tracing::info!("--items is as it was last imported"),
        }
    }
    if !events.paths.is_empty() {
        let (paths, import) = (
            events.paths.clone(),
            EventImport {
                files: events,
                kept_from: settings.events_kept_from(),
                ..EventImport::default()
            },
        );
        match StartupImport::Events
            .if_changed(database, paths, import.run(database, dir, show_import()))
            .await?
        {
            Some(imported) => tracing::info!("imported {}", describe_events(&imported)),
            None => tracing::info!("--events is as it was last imported"),
        }
    }
    process::trim_heap();
    Ok(())
}

async fn start(settings: &Settings, service: &Service, database: &Database) -> Result<()> {
    service.recommender.check_policy().await?;
    settings.expire_events(database).await?;
    // A failure is logged by the loop that tries again, and the admin routes stay open to mend it.
    _ = service.manager.follow_pointer().await;
    service.started.store(true, Ordering::Relaxed);
    Ok(())
}

fn listen(address: SocketAddr) -> Result<TcpListener> {
    let bound = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bound().map_err(|error: std::io::Error| {
        anyhow!(
            "cannot listen on {address}: {error}. Free that port, or choose another with --listen"
        )
    })
}

async fn lock(dir: &DataDir) -> Result<Lock> {
    dir.create()?;
    // Other commands hold it for an instant, to see whether there is a server.
    let locked = timeout(Duration::from_secs(1), dir.lock(LockKind::Server)).await.ok();
    locked.with_context(|| {
        format!(
            "another server is using {}; stop it, or choose another --data-dir",
            dir.path().display()
        )
    })?
}

/// A model that has built the active generation has been tried, so a restart does not wait for it.
/// A GPU is tried all the same where it is asked for, or where a crash would be the server's.
///
/// Returns what is wrong with a GPU that `auto` has found.
async fn check_model(settings: &Settings, dir: &DataDir) -> Result<Option<String>> {
    let (worker, choice) = (settings.for_worker()?, settings.choice());
    match active_in(dir).await?.map(|id| Generation::open(id, &dir.generation(id))) {
        Some(Ok(generation)) => {
            inference::require_servable(&generation, &worker.budget)?;
            if !choice.describes(&generation.manifest.settings, &generation.bundle) {
                let gpu_fault = try_apart(&worker, &choice).await?;
                tracing::warn!(
                    "generation {} was built with other model settings, and is served until you re-index",
                    generation.id
                );
                return Ok(gpu_fault);
            }
            let is_asked_for =
                matches!(worker.device, DeviceRequest::Cuda(_)) && !settings.no_worker;
            if is_asked_for || (generation.bundle.scores_by_graph() && has_gpu(worker.device)) {
                return try_apart(&worker, &ModelChoice::default()).await;
            }
            Ok(None)
        }
        Some(Err(error)) if error.is::<NewerFormat>() => Err(error),
        Some(Err(_)) => Ok(worker.budget.require(ModelNeeds::default()).map(|()| None)?),
        None => try_apart(&worker, &choice).await,
    }
}

async fn assemble(settings: &Settings, database: &Database, keys: Keys) -> Result<Service> {
    let (dir, budget) = (settings.dir()?, settings.budget());
    let (manager, share) = (
        Arc::new(
            GenerationManager::new(
                database,
                &dir,
                budget,
                settings.device.unwrap_or_default(),
                settings.policy().event_weights,
            )
            .await?,
        ),
        budget.split().serving,
    );
    let metrics = Arc::new(Metrics::new()?);
    Ok(Service {
        members: Members::new(database, &dir),
        database: database.clone(),
        memory_log: Default::default(),
        catalog: Catalog::new(database),
        events: Events::new(database),
        registry: Registry::new(database, &dir),
        queue: Queue::new(database),
        recommender: Recommender::new(
            manager.clone(),
            database,
            settings.policy(),
            share,
            metrics.clone(),
        )?,
        manager,
        supervisor: Supervisor::new(database, settings.for_worker()?)?,
        choice: settings.choice(),
        event_choice: settings.event_choice(),
        budget,
        ledger: Ledger::new(share.request_bytes),
        keys,
        metrics,
        started: false.into(),
    })
}

/// Replaces a damaged generation, completes interrupted imports, and queues the jobs that nobody has to ask for.
async fn keep_indexed(settings: &Settings, service: &Service, database: &Database, dir: &DataDir) {
    let Service { queue, catalog, registry, choice, manager, .. } = service;
    let every = settings.reindex_every.and_then(|interval| interval.0);
    let schedule = tokio::sync::Mutex::new(Schedule::new(
        queue.clone(),
        catalog.clone(),
        registry.clone(),
        choice.clone(),
        settings.event_choice(),
        every,
    ));
    let repair = tokio::sync::Mutex::new(Repair::new(database, dir, choice.clone()));
    repeat("keep the index up to date", || async {
        repair.lock().await.consider(manager).await?;
        import::finish_interrupted(database, dir, Arc::new(|_, _, _| ())).await?;
        if !import::is_under_way(database).await? {
            schedule.lock().await.consider(manager).await?;
        }
        sleep(SCHEDULE_POLL).await;
        Ok(())
    })
    .await;
}

async fn announce_ready(service: &Service, url: &str) {
    loop {
        if let Some(searcher) = service.manager.active() {
            tracing::info!("ready at {url} with generation {}", searcher.generation.id);
            return;
        }
        if let Ok(Some(&job)) = service.queue.unfinished().await.as_deref().map(<[i64]>::first) {
            // This only shows progress. The job's outcome is logged by its worker.
            _ = watch(&service.queue, job).await;
        }
        sleep(Duration::from_millis(50)).await;
    }
}
