//! Where a job runs a bundle's graphs, and what it does when its GPU fails it.

use std::path::Path;

use anyhow::Result;
use nextup_model::{Bundle, DeviceRequest, Error, GpuFault, GpuQuota, Workload};

use super::{Build, Checkpoint, Stage};
use crate::budget::process;
use crate::evaluate::Subject;
use crate::generation;
use crate::inference::{DeviceChoice, GpuSkipped, gpu_not_used, limits_for_scoring};
use crate::serving::Overlay;

impl Build {
    /// A job that has given up its GPU stays on the CPU.
    pub(super) fn find_device(&self) -> Result<DeviceChoice> {
        match self.progress.report().gpu_fault {
            Some(fault) => Ok(DeviceChoice::after_fault(fault)),
            None => Ok(DeviceChoice::find(self.device)?),
        }
    }

    pub(super) fn report_device(&self, choice: &DeviceChoice) {
        if self.progress.report().gpu_fault.is_some() {
            return;
        }
        choice.warning().into_iter().for_each(|warning| self.progress.warn(warning));
        if choice.skipped == Some(GpuSkipped::ByFault) {
            self.progress.update(|report| report.gpu_fault = Some(choice.reason.clone()));
        }
    }

    /// `None` is the CPU.
    pub(super) fn gpu_for(&self, bundle: &Bundle) -> Result<Option<GpuQuota>> {
        let choice = self.find_device()?.for_bundle(bundle, &self.budget)?;
        if bundle.workload() != Workload::Lookup {
            tracing::info!("running the model on {} ({})", choice.device(), choice.reason);
        }
        // The prepare stage has said what the settings leave out, but perhaps on another machine.
        if choice.skipped == Some(GpuSkipped::ByFault) {
            self.report_device(&choice);
        }
        let active = (self.active.as_ref())
            .and_then(|folder| Bundle::open(&folder.join(generation::MODEL)).ok());
        let served = Vec::from_iter(active.iter().chain([bundle]));
        Ok(self.gpu.open(&choice, &self.budget, &served)?)
    }

    pub(super) fn report_gpu_memory(&self) {
        let Some(gpu) = self.gpu.get() else { return };
        let peak = gpu.peak_bytes();
        self.progress.update(|report| {
            report.peak_gpu_bytes = report.peak_gpu_bytes.max(Some(peak));
            report.sizes.gpu_budget_bytes = Some(gpu.budget_bytes());
        });
    }

    /// Runs a stage. False if the GPU has failed it, and the checkpoint is where the CPU goes on.
    pub(super) fn minding_gpu(
        &self,
        checkpoint: &mut Checkpoint,
        stage: impl FnOnce(&mut Checkpoint) -> Result<()>,
    ) -> Result<bool> {
        let before = checkpoint.clone();
        let outcome = stage(checkpoint);
        self.report_gpu_memory();
        let Some(fault) = self.gpu.fault(self.device, &outcome) else {
            return outcome.map(|()| true);
        };
        *checkpoint = before;
        self.give_up_gpu(fault, checkpoint).map(|()| false)
    }

    /// A fault that ends the process cannot be caught. Call this after crashes without progress.
    /// `generation` is the folder of the one that is built or evaluated.
    pub fn blame_gpu_for_crashes(
        &self,
        generation: &Path,
        checkpoint: &mut Checkpoint,
    ) -> Result<()> {
        let Ok(bundle) = Bundle::open(&generation.join(generation::MODEL)) else { return Ok(()) };
        let runs_graphs = match checkpoint.stage {
            Stage::Encode => true,
            Stage::Tune | Stage::Check | Stage::Evaluate => bundle.workload() == Workload::Scoring,
            _ => false,
        };
        if !runs_graphs || self.find_device()?.for_bundle(&bundle, &self.budget)?.gpu.is_none() {
            return Ok(());
        }
        let fault = format!("the worker keeps crashing on it, in the {} stage", checkpoint.stage);
        self.give_up_gpu(GpuFault::Failing(fault), checkpoint)
    }

    /// Only a sample of the GPU's vectors was checked, so none of them is kept. The job starts
    /// again, which also lets the precision follow the device.
    fn give_up_gpu(&self, fault: GpuFault, checkpoint: &mut Checkpoint) -> Result<()> {
        let is_wrong = matches!(fault, GpuFault::Wrong(_));
        if checkpoint.stage == Stage::Encode || (is_wrong && checkpoint.device.starts_with("cuda"))
        {
            self.runtime.block_on(async {
                self.output.forget_after(checkpoint.output_at_snapshot).await?;
                match &self.exchange {
                    Some(exchange) => exchange.retract().await,
                    None => Ok(()),
                }
            })?;
            *checkpoint =
                Checkpoint { made_in: checkpoint.made_in.clone(), ..Checkpoint::default() };
        }
        self.progress.update(|report| report.gpu_fault = Some(fault.to_string()));
        if self.device != DeviceRequest::Auto {
            return Err(Error::Gpu(fault).into());
        }
        self.progress.warn(gpu_not_used(fault));
        Ok(())
    }

    /// Runs `work` with the user tower and the ranker, in the memory that a server has for them and
    /// for its searches.
    pub(super) fn with_subject<T: Send>(
        &self,
        overlay: &Overlay,
        work: impl FnOnce(Subject) -> Result<T> + Send,
    ) -> Result<T> {
        let generation = overlay.generation();
        if generation.bundle.workload() != Workload::Scoring {
            return work(Subject { overlay, towers: None });
        }
        process::trim_heap();
        let limits = limits_for_scoring(self.gpu_for(&generation.bundle)?, &self.budget);
        let loaded = generation.bundle.load(Some(generation.dim()), &limits)?;
        let threads = self.budget.split().serving.parallel_searches;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
        pool.install(|| work(Subject { overlay, towers: loaded.towers() }))
    }
}
