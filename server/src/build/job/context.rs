//! The resources of one job in one worker process.

use std::path::PathBuf;

use nextup_model::DeviceRequest;
use tokio::runtime::Handle;

use super::progress::Progress;
use crate::budget::Budget;
use crate::catalog::{Catalog, Events};
use crate::inference::WorkerGpu;

pub struct JobContext {
    /// The job's own. It is removed when the job ends, unless it has become a generation.
    pub folder: PathBuf,
    /// The active generation's folder.
    pub active: Option<PathBuf>,
    pub device: DeviceRequest,
    pub gpu: WorkerGpu,
    pub budget: Budget,
    pub catalog: Catalog,
    pub events: Events,
    pub progress: Progress,
    /// For reaching the database from blocking code.
    pub runtime: Handle,
}
