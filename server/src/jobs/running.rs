//! A job that this worker holds: its lease, its reports and its end. The same for every kind.

use std::time::Duration;

use anyhow::Result;
use nextup_model::DeviceRequest;
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::time::sleep;

use super::lease::{Lease, LeaseLost};
use super::settings::WorkerSettings;
use super::stores::Stores;
use crate::budget::PeakMemory;
use crate::build::{JobContext, Progress, Report};
use crate::catalog::{Catalog, Events};
use crate::error::ApiError;
use crate::generation::registry::Registry;
use crate::inference::WorkerGpu;
use crate::store::{is_outage, retry_in_outage};

const REPORT_EVERY: Duration = Duration::from_millis(250);
/// A worker that is stopped may be back at once, or never.
const RESERVED_AFTER_STOP: Duration = Duration::from_secs(3);

pub enum JobOutcome {
    Finished(Option<ApiError>),
    /// To the next process of this data dir, which has the files.
    HandedOver,
    Stopped,
}

pub struct RunningJob<'a> {
    pub settings: &'a WorkerSettings,
    /// Reads of its database wait out an outage.
    pub stores: Stores,
    pub lease: Lease,
    pub progress: Progress,
    /// Whether one more crash at the same point fails the job.
    pub is_last_try: bool,
    pub peak: PeakMemory,
}

impl RunningJob<'_> {
    pub fn registry(&self) -> Registry {
        Registry::new(&self.stores.database, &self.settings.dir)
    }

    pub async fn active_generation(&self) -> Result<Option<i64>> {
        Ok(self.registry().pointer().await?.active_generation)
    }

    /// What the blocking part of the job works with. `device` overrides the worker's.
    pub fn context(&self, active: Option<i64>, device: Option<DeviceRequest>) -> JobContext {
        let (dir, database) = (&self.settings.dir, &self.stores.database);
        JobContext {
            folder: dir.generation(self.lease.job),
            active: active.map(|id| dir.generation(id)),
            device: device.unwrap_or(self.settings.device),
            gpu: WorkerGpu::default(),
            budget: self.settings.budget,
            catalog: Catalog::new(database),
            events: Events::new(database),
            progress: self.progress.clone(),
            runtime: Handle::current(),
        }
    }

    pub async fn save_report(&self) -> Result<()> {
        retry_in_outage(|| async { self.lease.report(&self.report()).await }).await
    }

    /// Stores the report too.
    pub async fn save_checkpoint(&self, checkpoint: &impl Serialize) -> Result<()> {
        retry_in_outage(|| async { self.lease.save(checkpoint, &self.report()).await }).await
    }

    /// Each report renews the lease. Returns only if that is lost.
    pub async fn keep_reporting(&self) -> anyhow::Error {
        loop {
            sleep(REPORT_EVERY).await;
            match self.lease.report(&self.report()).await {
                Err(error) if error.is::<LeaseLost>() => return error,
                Err(error) if !is_outage(&error) => {
                    tracing::warn!("cannot report the job's progress: {error:#}")
                }
                _ => {}
            }
        }
    }

    pub async fn record(&self, outcome: Result<JobOutcome>) -> Result<()> {
        let (id, report) = (self.lease.job, self.report());
        let error = match outcome {
            Ok(JobOutcome::Finished(error)) => error,
            Err(error) if !is_outage(&error) => Some(error.into()),
            // Whether the last write arrived, the next worker reads from the checkpoint.
            Ok(JobOutcome::HandedOver) | Err(_) => {
                return retry_in_outage(|| self.lease.hand_over(&report, self.settings.lease_time))
                    .await;
            }
            Ok(JobOutcome::Stopped) => {
                return retry_in_outage(|| self.lease.hand_over(&report, RESERVED_AFTER_STOP))
                    .await;
            }
        };
        retry_in_outage(|| self.lease.finish(&report, error.as_ref())).await?;
        if let Some(error) = error {
            tracing::error!("job {id} failed: {error}");
        }
        Ok(())
    }

    pub fn report(&self) -> Report {
        let (peak, objects) = (self.peak.bytes(), self.stores.archive.objects());
        self.progress.update(|report| {
            report.peak_memory_bytes = report.peak_memory_bytes.max(peak);
            report.memory_bytes = self.peak.current_bytes();
            report.waits_for_store = objects.is_some_and(|objects| objects.is_down());
        });
        self.progress.report()
    }
}
