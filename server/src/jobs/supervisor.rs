//! Keeps a worker process running, as a child that ends when its parent does.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::process::Command;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::queue::Queue;
use super::settings::WorkerSettings;
use super::stores::Stores;
use super::worker_priority;
use crate::budget::process;
use crate::generation::archive::Archive;
use crate::store::{Cluster, Database, LockKind, MemberRole, is_outage, retry_in_outage};

const PAUSE_AFTER_CRASH: Duration = Duration::from_millis(500);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(3);
const ANNOUNCE_EVERY: Duration = Duration::from_secs(1);
const TIME_TO_HAND_OVER: Duration = Duration::from_secs(3);
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(3);
/// After one worker has starved, those that start within this time stay out of the idle class.
const TIME_OUT_OF_IDLE_CLASS: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Supervisor {
    settings: WorkerSettings,
    database: Database,
    cluster: Option<Cluster>,
    /// Read once: after an upgrade in place, the kernel reports the path as deleted.
    program: PathBuf,
    /// 0 while there is no worker.
    worker_pid: Arc<AtomicU32>,
    requests: Arc<AtomicU32>,
}

impl Supervisor {
    pub fn new(database: &Database, settings: WorkerSettings) -> Result<Self> {
        let program = std::env::current_exe().context("cannot find the nextup program")?;
        let (worker_pid, requests) = Default::default();
        let cluster = Cluster::of(database, &settings.dir);
        Ok(Self { settings, database: database.clone(), cluster, program, worker_pid, requests })
    }

    /// While requests are many, the worker's priority is lowered.
    pub fn count_request(&self) {
        self.requests.fetch_add(1, Ordering::Relaxed);
    }

    /// Whether any supervisor does: this one, or that of another process.
    pub fn runs_in_this_data_dir(&self) -> Result<bool> {
        Ok(self.settings.dir.try_lock(LockKind::Supervisor)?.is_none())
    }

    pub fn worker_bytes(&self) -> Option<u64> {
        process::held_bytes(self.worker_pid.load(Ordering::Relaxed))
    }

    /// Takes jobs until `stop`, as a worker that other machines know of.
    pub async fn run(&self, stop: &CancellationToken) -> Result<()> {
        let Some(cluster) = &self.cluster else { return self.supervise(stop).await };
        let announcing = async {
            loop {
                // An outage is logged where it is found.
                _ = cluster.announce(MemberRole::Worker, None).await;
                tokio::time::sleep(ANNOUNCE_EVERY).await;
            }
        };
        let outcome = tokio::select! { outcome = self.supervise(stop) => outcome, never = announcing => never };
        _ = cluster.leave(MemberRole::Worker).await;
        outcome
    }

    /// Takes jobs until `stop`, once there is no worker anywhere.
    pub async fn stand_in(&self, stop: &CancellationToken) -> Result<()> {
        let no_workers = async {
            while let Some(cluster) = &self.cluster
                && !retry_in_outage(|| cluster.list(MemberRole::Worker)).await?.is_empty()
            {
                tokio::time::sleep(ANNOUNCE_EVERY).await;
            }
            Archive::new(&self.database, &self.settings.dir)?.check().await
        };
        match stop.run_until_cancelled(no_workers).await {
            Some(checked) => self.supervise(checked.map(|()| stop)?).await,
            None => Ok(()),
        }
    }

    /// Waits until no other process supervises this data dir, then runs workers until `stop`.
    async fn supervise(&self, stop: &CancellationToken) -> Result<()> {
        let dir = &self.settings.dir;
        let Some(_lock) =
            stop.run_until_cancelled(dir.lock(LockKind::Supervisor)).await.transpose()?
        else {
            return Ok(());
        };
        let mut starved_at = None;
        while !stop.is_cancelled() {
            let trouble = match self.run_worker(stop, &mut starved_at).await {
                Ok(None) => continue,
                Ok(Some(how)) => {
                    Queue::new(&self.database).record_crash(&dir.id()?, &how).await.err()
                }
                Err(error) => Some(error),
            };
            let pause = trouble.map_or(PAUSE_AFTER_CRASH, |error| {
                tracing::error!("jobs are held up: {error:#}");
                PAUSE_AFTER_ERROR
            });
            stop.run_until_cancelled(tokio::time::sleep(pause)).await;
        }
        let Some(_lock) = dir.try_lock(LockKind::Worker)? else { return Ok(()) };
        let stores = Stores::new(&self.database, dir)?;
        // A store that is silent must not hold up the end. The next worker cleans up too.
        let limit = stores.archive.objects().map_or(Duration::MAX, |_| TIME_TO_CLEAN_UP);
        match timeout(limit, stores.remove_garbage()).await {
            Ok(Err(error)) if !is_outage(&error) => Err(error),
            _ => Ok(()),
        }
    }

    /// Says how the worker died, if it did.
    async fn run_worker(
        &self,
        stop: &CancellationToken,
        starved_at: &mut Option<Instant>,
    ) -> Result<Option<String>> {
        let mut command = Command::new(&self.program);
        command.args(["worker", "--attached"]);
        self.settings.pass_to(&mut command);
        // Its own process group keeps Ctrl-C from it, so that it is stopped in order.
        let spawned = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .process_group(0)
            .kill_on_drop(true)
            .spawn();
        let mut child = spawned
            .with_context(|| format!("cannot start {} as a worker", self.program.display()))?;
        // The worker ends when this pipe closes, which it does however this process ends.
        let (mut stdin, pid) = (child.stdin.take(), child.id().unwrap_or(0));
        self.worker_pid.store(pid, Ordering::Relaxed);
        let may_idle = starved_at.is_none_or(|at| at.elapsed() > TIME_OUT_OF_IDLE_CLASS);
        let running = async {
            tokio::select! {
                status = child.wait() => return status,
                () = worker_priority::lower_while_busy(pid, &self.requests), if may_idle => {}
            }
            tracing::info!("the cores are always busy, so a new worker takes a share of them");
            (*starved_at, stdin) = (Some(Instant::now()), None);
            child.wait().await
        };
        let ended = stop.run_until_cancelled(running).await.transpose()?;
        self.worker_pid.store(0, Ordering::Relaxed);
        drop(stdin);
        if ended.is_none() && timeout(TIME_TO_HAND_OVER, child.wait()).await.is_err() {
            child.kill().await?;
        }
        Ok(ended.filter(|status| !status.success()).map(|status| format!("ended with {status}")))
    }
}
