//! The steps of a start.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nextup_model::{DeviceRequest, Workload};
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::timeout;

use super::disk_reserve;
use super::files::StartupImports;
use crate::budget::Ledger;
use crate::budget::ModelNeeds;
use crate::catalog::Catalog;
use crate::cli::doctor::{has_gpu, try_apart};
use crate::cli::settings::Settings;
use crate::error::{ErrorCode, is_disk_full};
use crate::generation::NewerFormat;
use crate::generation::registry::{active_in, pointer};
use crate::http::{Components, Gate, JobDefaults, Keys};
use crate::inference::{self, ModelChoice};
use crate::jobs::Supervisor;
use crate::metrics::Metrics;
use crate::placement::Placer;
use crate::public::Secrets;
use crate::recommend::Recommender;
use crate::serving::{GenerationManager, integrity};
use crate::store::{DataDir, Database, Lock, LockKind, files};

const BACKLOG: u32 = 4096;

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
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

/// Takes the data dir for this server, and with it the disk that an earlier one kept in reserve.
pub async fn lock(dir: &DataDir) -> Result<Lock> {
    dir.create()?;
    // Other commands hold it for an instant, to see whether there is a server.
    let locked = timeout(Duration::from_secs(1), dir.lock(LockKind::Server)).await.ok();
    let lock = locked.with_context(|| {
        format!(
            "another server is using {}; stop it, or choose another --data-dir",
            dir.path().display()
        )
    })??;
    disk_reserve::release(dir);
    Ok(lock)
}

/// A model that has built the active generation has been tried, so a restart does not wait for it.
/// A GPU is tried all the same where it is asked for, or where a crash would be the server's.
///
/// Returns what is wrong with a GPU that `auto` has found.
pub async fn check_model(
    settings: &Settings,
    dir: &DataDir,
    imports: &StartupImports,
) -> Result<Option<String>> {
    // A replica runs what a worker has tried, and must not wait for the store in order to start.
    if settings.no_worker && dir.database_url().is_some() {
        return Ok(None);
    }
    let (worker, choice) = (settings.for_worker()?, settings.choice());
    match active_in(dir).await?.map(|id| integrity::open(id, &dir.generation(id))) {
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
            if is_asked_for
                || (generation.bundle.workload() == Workload::Scoring && has_gpu(worker.device))
            {
                return try_apart(&worker, &ModelChoice::default()).await;
            }
            Ok(None)
        }
        Some(Err(error)) if error.is::<NewerFormat>() => Err(error),
        Some(Err(_)) => Ok(worker.budget.require(ModelNeeds::default()).map(|()| None)?),
        None if leaves_model_open(settings) && may_lack_text(dir, imports).await? => {
            Ok(worker.budget.require(ModelNeeds::default()).map(|()| None)?)
        }
        None => match try_apart(&worker, &choice).await {
            // A server that starts empty may never get text, and so need no model.
            Err(error)
                if leaves_model_open(settings)
                    && !choice.pictures.is_on()
                    && ErrorCode::of(&error) == ErrorCode::Model
                    && is_empty(dir).await? =>
            {
                tracing::warn!(
                    "items that have text cannot be indexed until this is mended: {error:#}"
                );
                Ok(None)
            }
            tried => tried,
        },
    }
}

/// Whether the items are to decide if there is a model. Whoever names a GPU expects one.
fn leaves_model_open(settings: &Settings) -> bool {
    !settings.choice().has_text_settings()
        && !matches!(settings.device, Some(DeviceRequest::Cuda(_)))
}

/// Whether there is something to serve, and as yet no text in it for a model to encode.
async fn may_lack_text(dir: &DataDir, imports: &StartupImports) -> Result<bool> {
    if !dir.has_database() {
        return Ok(!imports.is_empty());
    }
    let catalog = Catalog::new(&Database::open(dir).await?);
    let state = catalog.state().await?;
    Ok((!imports.is_empty() || state.items + state.events > 0) && catalog.has_only_ids().await?)
}

async fn is_empty(dir: &DataDir) -> Result<bool> {
    Ok(!dir.has_database() || Catalog::new(&Database::open(dir).await?).has_only_ids().await?)
}

/// Tries the default model if the start's own files have brought the first text.
pub async fn import(
    settings: &Settings,
    imports: StartupImports,
    database: &Database,
    dir: &DataDir,
) -> Result<()> {
    let (catalog, choice) = (Catalog::new(database), settings.choice());
    let is_untried = !imports.is_empty()
        && leaves_model_open(settings)
        && !settings.no_worker
        && pointer(database).await?.active_generation.is_none()
        && catalog.has_only_ids().await?;
    imports.run(database, dir).await?;
    if is_untried && !catalog.has_only_ids().await? {
        // A text encoder's GPU is the job's alone, which finds any fault for itself.
        try_apart(&settings.for_worker()?, &choice).await?;
    }
    Ok(())
}

/// For the commands that run beside the server, which keep to its budget.
pub fn note_budget(settings: &Settings, dir: &DataDir) -> Result<()> {
    let bytes = settings.budget().host_bytes.to_string();
    files::write_atomically(&dir.server_budget(), bytes.as_bytes())
}

pub async fn assemble(settings: &Settings, database: &Database, keys: Keys) -> Result<Components> {
    let (dir, budget, policy) = (settings.dir()?, settings.budget(), settings.policy());
    let (device, weights) = (settings.device.unwrap_or_default(), policy.event_weights.clone());
    let pictures = settings.choice().pictures;
    let manager =
        Arc::new(GenerationManager::new(database, &dir, budget, device, weights, pictures).await?);
    let (metrics, share) = (Arc::new(Metrics::new()?), budget.split().serving);
    let recommender = Recommender::new(manager.clone(), database, policy, share, metrics.clone())?;
    let request_memory = Ledger::new(share.request_bytes);
    let job_defaults = JobDefaults { model: settings.choice(), events: settings.event_choice() };
    let secrets = Secrets::open(database).await?;
    Ok(Components {
        gate: Arc::new(Gate::new(secrets, settings.gate(), &request_memory, &metrics)),
        manager,
        recommender: Arc::new(recommender),
        placer: Arc::new(Placer::open(database, &request_memory).await?),
        request_memory,
        supervisor: Supervisor::new(database, settings.for_worker()?)?,
        keys: Arc::new(keys),
        metrics,
        job_defaults: Arc::new(job_defaults),
        budget,
    })
}

/// `imported` is the outcome of importing `--items` and `--events`.
pub async fn open_generation(
    settings: &Settings,
    server: &Components,
    database: &Database,
    imported: Result<()>,
) -> Result<()> {
    match pointer(database).await?.active_generation {
        Some(_) => despite_full_disk("import the files", imported)?,
        None => imported?,
    }
    server.recommender.check_policy().await?;
    despite_full_disk("erase old events", settings.expire_events(database).await)?;
    // A failure is logged by the loop that tries again, and the admin routes stay open to mend it.
    _ = server.manager.follow_pointer().await;
    Ok(())
}

/// A server on a full disk can still recommend, so what it cannot write does not stop its start.
pub fn despite_full_disk(purpose: &str, outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(error) if is_disk_full(&error) => tracing::error!("cannot {purpose}: {error:#}"),
        outcome => outcome?,
    }
    Ok(())
}
