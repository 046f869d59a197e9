//! The checks of `nextup doctor`, and what they find.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use nextup_model::{
    DeviceRequest, Error, GpuFault, ItemTower, ModelSource, NodePlacement, Overflow,
};
use rustix::fs::{Access, access};
use serde::Serialize;

use crate::budget::{Budget, PeakMemory, process};
use crate::catalog::Catalog;
use crate::cli::output::Meter;
use crate::generation::archive::Archive;
use crate::generation::registry::active_in;
use crate::inference::{
    self, ChosenImageModel, ChosenModel, DeviceChoice, ImageTrial, ModelChoice, ModelTrial,
    WorkerGpu,
};
use crate::jobs::WorkerSettings;
use crate::store::{Database, blocking};

/// Tells a command that has started again why.
const FAULT: &str = "NEXTUP_GPU_FAULT";

pub fn earlier_fault() -> Option<String> {
    std::env::var(FAULT).ok()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only what a job does.
    Trial,
    StressOnGpu,
    Stress,
}

#[derive(Serialize)]
pub struct Examination {
    pub version: &'static str,
    pub runtime: Option<String>,
    pub kernel: &'static str,
    pub device: String,
    pub device_reason: String,
    pub model: ModelSource,
    pub model_bytes: u64,
    pub item: Option<ItemTower>,
    /// A few words on the item encoder.
    #[serde(skip)]
    pub item_encoder: String,
    /// The part of the model that is computed from the page cache.
    #[serde(skip)]
    pub mapped_model_bytes: u64,
    #[serde(flatten)]
    pub placement: Option<NodePlacement>,
    /// `None` after a fault of the GPU.
    #[serde(flatten)]
    pub trial: Option<ModelTrial>,
    pub overflow: Option<Overflow>,
    pub pictures: Option<ImageTrial>,
    /// The most that the process held on the card while it worked as a job does.
    pub gpu_bytes: Option<u64>,
    pub gpu_budget_bytes: Option<u64>,
    #[serde(serialize_with = "as_text")]
    pub gpu_fault: Option<GpuFault>,
    pub peak_memory_bytes: u64,
    pub job_share_bytes: u64,
    pub budget_bytes: u64,
    pub warnings: Vec<String>,
}

fn as_text<S: serde::Serializer>(fault: &Option<GpuFault>, to: S) -> Result<S::Ok, S::Error> {
    fault.as_ref().map(GpuFault::to_string).serialize(to)
}

impl Examination {
    pub fn passed(&self) -> Result<&ModelTrial> {
        self.gpu_fault.clone().map_or(Ok(()), |fault| Err(Error::Gpu(fault)))?;
        self.trial.as_ref().context("the model was not run")
    }
}

struct Examiner {
    choice: ModelChoice,
    active: Option<PathBuf>,
    scratch: PathBuf,
    budget: Budget,
    depth: Depth,
    peak: PeakMemory,
}

pub async fn examine(
    worker: WorkerSettings,
    mut choice: ModelChoice,
    depth: Depth,
) -> Result<Examination> {
    let WorkerSettings { dir, budget, device, .. } = worker;
    let active = active_in(&dir).await?;
    if let Some(id) = active.filter(|_| dir.object_store().is_some()) {
        Archive::new(&Database::open(&dir).await?, &dir)?.fetch(id).await?;
    }
    if let Some(field) = choice.pictures.field.as_ref().filter(|_| choice.pictures.is_on())
        && active.is_none()
        && !choice.has_text_settings()
        && dir.has_database()
    {
        // A job takes no text model for a catalogue of pictures alone.
        let catalog = Catalog::new(&Database::open(&dir).await?);
        if catalog.state().await?.items > 0 && !inference::has_text_beside(&catalog, field).await? {
            choice.model = Some(ModelSource::None);
        }
    }
    let active = active.map(|id| dir.generation(id));
    blocking(move || {
        let examiner = Examiner {
            choice,
            active,
            scratch: scratch_for(dir.path()),
            budget,
            depth,
            peak: PeakMemory::start(),
        };
        let mut found =
            examiner.on(match earlier_fault().filter(|_| device == DeviceRequest::Auto) {
                Some(fault) => DeviceChoice::after_fault(fault),
                None => DeviceChoice::find(device)?,
            })?;
        if let Some(fault) = found.gpu_fault.as_ref().filter(|_| device == DeviceRequest::Auto) {
            // CUDA cannot be unloaded, and the CPU is to have the whole share, as a job would.
            let mut again = Command::new(std::env::current_exe()?);
            let error =
                again.args(std::env::args_os().skip(1)).env(FAULT, fault.to_string()).exec();
            return Err(error).context("cannot start again on the CPU");
        }
        if process::is_in_memory(dir.path()) {
            found.warnings.push(
                "the data dir is on tmpfs, where the index takes memory beyond the budget".into(),
            );
        }
        if let Some(bytes) = process::machine_bytes().filter(|&bytes| bytes < budget.host_bytes) {
            found
                .warnings
                .push(format!("the budget is more than the {} that there is", ByteSize(bytes)));
        }
        Ok(found)
    })
    .await
}

/// Where the data dir is or will be, since the system's temporary folder may be in memory.
fn scratch_for(data_dir: &Path) -> PathBuf {
    let nearest = data_dir.ancestors().find(|folder| folder.exists());
    let writable = nearest.filter(|folder| access(*folder, Access::WRITE_OK).is_ok());
    writable.map_or_else(std::env::temp_dir, PathBuf::from)
}

impl Examiner {
    fn on(&self, device: DeviceChoice) -> Result<Examination> {
        let Self { choice, active, scratch, budget, .. } = self;
        let downloading = Meter::new().for_downloads();
        let chosen =
            choice.resolve(active.as_deref(), device.clone(), budget, scratch, downloading)?;
        let (encoder, model_bytes) = (chosen.bundle.item_encoder(), chosen.bundle.bytes()?);
        let mut found = Examination {
            version: env!("CARGO_PKG_VERSION"),
            runtime: None,
            kernel: nextup_index::kernel::Kernel::best().name(),
            device: chosen.device.device().to_string(),
            device_reason: chosen.device.reason.clone(),
            model: chosen.source.clone(),
            model_bytes,
            item: chosen.bundle.declared_item_tower().cloned(),
            item_encoder: String::new(),
            mapped_model_bytes: encoder.mapped_bytes(model_bytes),
            placement: None,
            trial: None,
            overflow: None,
            pictures: None,
            gpu_bytes: None,
            gpu_budget_bytes: None,
            gpu_fault: None,
            peak_memory_bytes: 0,
            job_share_bytes: budget.split().job.total_bytes,
            budget_bytes: budget.host_bytes,
            warnings: chosen.warnings.iter().cloned().chain(chosen.device.warning()).collect(),
        };
        let gpu = WorkerGpu::default();
        let outcome = (self.run(&chosen, &gpu, &mut found))
            .and_then(|()| self.run_image_model(device, &chosen, &gpu, &mut found));
        found.gpu_fault = gpu.fault(chosen.device.request, &outcome);
        if found.gpu_fault.is_none() {
            outcome?;
        }
        found.gpu_bytes = found.gpu_bytes.or(gpu.get().map(|gpu| gpu.peak_bytes()));
        let rows = found.trial.as_ref().and_then(|trial| trial.rows);
        found.item_encoder = encoder.describe(rows.unwrap_or(0));
        found.gpu_budget_bytes = gpu.get().map(|gpu| gpu.budget_bytes());
        (found.runtime, found.peak_memory_bytes) =
            (nextup_model::runtime_description(), self.peak.bytes());
        Ok(found)
    }

    fn run_image_model(
        &self,
        mut device: DeviceChoice,
        text: &ChosenModel,
        gpu: &WorkerGpu,
        found: &mut Examination,
    ) -> Result<()> {
        let Self { choice, active, scratch, budget, .. } = self;
        let folder = tempfile::TempDir::with_prefix_in("building-", scratch)?;
        let downloading = Meter::new().for_downloads();
        let chosen = ChosenImageModel::resolve(
            &choice.pictures,
            active.as_deref(),
            folder.path(),
            downloading,
        )?;
        let Some(chosen) = chosen else { return Ok(()) };
        if gpu.get().is_none() && nextup_model::runtime_description().is_some() {
            // A job has a process for each model. This one has loaded the runtime's CPU build.
            device.gpu = None;
        }
        let device = device.for_image_model(&chosen.model, budget)?;
        found.warnings.extend(device.warning().filter(|warning| !found.warnings.contains(warning)));
        let trial = chosen.try_on(gpu.open(&device, budget, &[&text.bundle])?, budget)?;
        if let Some(both) = &mut found.trial {
            both.smallest_budget_bytes =
                both.smallest_budget_bytes.max(trial.smallest_budget_bytes);
        }
        found.pictures = Some(trial);
        Ok(())
    }

    fn run(&self, chosen: &ChosenModel, gpu: &WorkerGpu, found: &mut Examination) -> Result<()> {
        let (bundle, budget) = (&chosen.bundle, &self.budget);
        let quota = gpu.open(&chosen.device, budget, &[bundle])?;
        let stresses = match self.depth {
            Depth::Trial => false,
            Depth::StressOnGpu => {
                quota.is_some() && bundle.item_encoder().text_settings().is_some()
            }
            Depth::Stress => true,
        };
        budget.require(inference::needs(bundle, quota.is_some())?)?;
        // Tracing works even on a GPU that computes wrongly, so it comes first. Its error can wait.
        let placement = stresses.then(|| inference::placement(bundle, quota.clone(), budget));
        let placed = placement.transpose().map(|placement| found.placement = placement);
        let trial = found.trial.insert(inference::try_model(bundle, quota.clone(), budget)?);
        placed?;
        found.gpu_bytes = gpu.get().map(|gpu| gpu.peak_bytes());
        found.warnings.extend(trial.budget_for_item_graph_bytes.map(|bytes| {
            format!(
                "only stored rows are served: the item graph takes a budget of {}",
                ByteSize(bytes)
            )
        }));
        let on_cpu = found.placement.iter().flat_map(|placement| &placement.computed_on_cpu);
        let on_cpu = Vec::from_iter(on_cpu.cloned()).join(", ");
        if quota.is_some() && !on_cpu.is_empty() {
            found
                .warnings
                .push(format!("the GPU leaves these to the CPU, which is slow: {on_cpu}"));
        }
        found.overflow =
            stresses.then(|| inference::overflow(bundle, quota, budget)).transpose()?;
        Ok(())
    }
}
