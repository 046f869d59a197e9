//! Where a job runs a bundle's graphs, and how it gives up a GPU that fails.

use anyhow::Result;
use nextup_model::{Bundle, DeviceRequest, Error, GpuFault, GpuInfo, GpuQuota, Workload};

use super::context::JobContext;
use crate::budget::process;
use crate::evaluate::Subject;
use crate::generation;
use crate::inference::{DeviceChoice, GpuSkipped, gpu_not_used, limits_for_scoring};
use crate::serving::Overlay;

impl JobContext {
    /// A job that has given up its GPU stays on the CPU.
    pub fn find_device(&self) -> Result<DeviceChoice> {
        match self.progress.report().gpu_fault {
            Some(fault) => Ok(DeviceChoice::after_fault(fault)),
            None => Ok(DeviceChoice::find(self.device)?),
        }
    }

    pub fn report_device(&self, choice: &DeviceChoice) {
        if self.progress.report().gpu_fault.is_some() {
            return;
        }
        choice.warning().into_iter().for_each(|warning| self.progress.warn(warning));
        if choice.skipped == Some(GpuSkipped::ByFault) {
            self.progress.update(|report| report.gpu_fault = Some(choice.reason.clone()));
        }
    }

    /// `None` is the CPU.
    pub fn gpu_for(&self, bundle: &Bundle) -> Result<Option<GpuQuota>> {
        let choice = self.find_device()?.for_bundle(bundle, &self.budget)?;
        if bundle.workload() != Workload::Lookup {
            tracing::info!("running the model on {} ({})", choice.device(), choice.reason);
        }
        // The prepare stage has said what the settings leave out, but perhaps on another machine.
        if choice.skipped == Some(GpuSkipped::ByFault) {
            self.report_device(&choice);
        }
        self.open_gpu(&choice, bundle)
    }

    /// `bundle` is the model that a server will run beside the job.
    pub fn open_gpu(&self, choice: &DeviceChoice, bundle: &Bundle) -> Result<Option<GpuQuota>> {
        let active = (self.active.as_ref())
            .and_then(|folder| Bundle::open(&folder.join(generation::MODEL)).ok());
        let served = Vec::from_iter(active.iter().chain([bundle]));
        Ok(self.gpu.open(choice, &self.budget, &served)?)
    }

    pub fn report_gpu_memory(&self) {
        let Some(gpu) = self.gpu.get() else { return };
        let peak = gpu.peak_bytes();
        self.progress.update(|report| {
            report.peak_gpu_bytes = report.peak_gpu_bytes.max(Some(peak));
            report.sizes.gpu_budget_bytes = Some(gpu.budget_bytes());
        });
    }

    /// The GPU's fault during the work that ended in `outcome`, if it had one.
    pub fn gpu_fault<T>(&self, outcome: &Result<T>) -> Option<GpuFault> {
        self.report_gpu_memory();
        self.gpu.fault(self.device, outcome)
    }

    /// A fault that ends the process cannot be caught. So after repeated crashes in a stage that
    /// runs `bundle`'s graphs, the GPU is blamed, if there is one.
    pub fn gpu_fault_behind_crashes(&self, bundle: &Bundle) -> Result<Option<GpuFault>> {
        let choice = self.find_device()?.for_bundle(bundle, &self.budget)?;
        Ok(choice.gpu.map(|_| self.crashes_on_gpu()))
    }

    pub fn crashes_on_gpu(&self) -> GpuFault {
        let stage = self.progress.report().stage;
        GpuFault::Failing(format!("the worker keeps crashing on it, in the {stage} stage"))
    }

    /// From now on the job runs on the CPU, or fails if it was told to use CUDA.
    pub fn give_up_gpu(&self, fault: GpuFault) -> Result<()> {
        self.progress.update(|report| report.gpu_fault = Some(fault.to_string()));
        if self.device != DeviceRequest::Auto {
            return Err(Error::Gpu(fault).into());
        }
        self.progress.warn(gpu_not_used(fault));
        Ok(())
    }

    /// Runs `work` with the user tower and the reranker, in the memory that a server has for them and
    /// for its searches.
    pub fn with_subject<T: Send>(
        &self,
        overlay: &Overlay,
        work: impl FnOnce(Subject) -> Result<T> + Send,
    ) -> Result<T> {
        let generation = overlay.generation();
        if generation.bundle.workload() != Workload::Scoring {
            return work(Subject { overlay, towers: None, with_sequence: true });
        }
        process::trim_heap();
        let limits = limits_for_scoring(self.gpu_for(&generation.bundle)?, &self.budget);
        let loaded = generation.bundle.load(Some(generation.dim()), &limits)?;
        let threads = self.budget.split().serving.parallel_searches;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
        pool.install(|| work(Subject { overlay, towers: loaded.towers(), with_sequence: true }))
    }

    /// A process has one build of ONNX Runtime. So before a graph runs on the CPU, this loads the GPU
    /// build if `bundle` may yet want it.
    pub fn settle_runtime(&self, bundle: &Bundle) -> Result<()> {
        let choice = self.find_device()?.for_bundle(bundle, &self.budget)?;
        Ok(choice.gpu.iter().try_for_each(GpuInfo::load_runtime).map_err(Error::Gpu)?)
    }
}
