//! Where a job runs a bundle's graphs, and with how much memory.

use anyhow::Result;
use nextup_model::{Bundle, Device, Towers};

use super::Build;
use crate::budget::{Budget, process};
use crate::evaluate::Subject;
use crate::generation;
use crate::inference::limits_for_scoring;
use crate::live::View;

impl Build {
    pub(super) fn device_for(&self, bundle: &Bundle) -> Result<Device> {
        if !bundle.needs_runtime() {
            return Ok(Device::Cpu);
        }
        let choice = self.device.choose()?;
        tracing::info!("running the model on {} ({})", choice.device, choice.reason);
        Ok(choice.device)
    }

    /// A server with a user tower or a ranker has half of the GPU budget.
    pub(super) fn budget_for(&self, bundle: &Bundle) -> Budget {
        let active = self
            .active
            .as_ref()
            .and_then(|folder| Bundle::open(&folder.join(generation::MODEL)).ok());
        let is_shared = active.iter().chain([bundle]).any(Bundle::scores_by_graph);
        if is_shared { self.budget.with_half_the_gpu() } else { self.budget }
    }

    /// Runs `work` with the user tower and the ranker, in the memory that a server has for them and
    /// for its searches.
    pub(super) fn with_subject<T: Send>(
        &self,
        view: &View,
        work: impl FnOnce(Subject) -> Result<T> + Send,
    ) -> Result<T> {
        let generation = view.generation();
        if !generation.bundle.scores_by_graph() {
            return work(Subject { view, towers: None });
        }
        process::trim_heap();
        let limits = limits_for_scoring(self.device_for(&generation.bundle)?, &self.budget);
        let towers = Towers::load(&generation.bundle, Some(generation.dim()), limits)?;
        let threads = self.budget.split().serving.parallel_searches;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
        pool.install(|| work(Subject { view, towers: Some(&towers) }))
    }
}
