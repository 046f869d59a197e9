//! What a re-index throws away when its GPU fails.

use anyhow::Result;
use nextup_model::{GpuFault, Workload};

use super::checkpoint::{Checkpoint, ReindexStage};
use super::state::Build;

impl Build {
    /// Call this after repeated crashes at the same point.
    pub fn blame_gpu_for_crashes(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let Ok(bundle) = self.bundle() else { return Ok(()) };
        if checkpoint.stage == ReindexStage::Pictures && self.job.find_device()?.gpu.is_some() {
            return fall_back(self, self.job.crashes_on_gpu(), checkpoint);
        }
        let runs_graphs = match checkpoint.stage {
            ReindexStage::Encode => true,
            ReindexStage::Tune | ReindexStage::Check => bundle.workload() == Workload::Scoring,
            _ => false,
        };
        if runs_graphs && let Some(fault) = self.job.gpu_fault_behind_crashes(&bundle)? {
            fall_back(self, fault, checkpoint)?;
        }
        Ok(())
    }
}

/// Leaves the checkpoint where the CPU is to go on.
///
/// Only a sample of the GPU's vectors was checked, so none of them is kept. The job starts again,
/// which also lets the precision follow the device.
pub fn fall_back(build: &Build, fault: GpuFault, checkpoint: &mut Checkpoint) -> Result<()> {
    let is_wrong = matches!(fault, GpuFault::Wrong(_));
    if matches!(checkpoint.stage, ReindexStage::Encode | ReindexStage::Pictures)
        || (is_wrong && checkpoint.device.starts_with("cuda"))
    {
        build.job.runtime.block_on(async {
            build.cache.forget_after(checkpoint.cached_at_snapshot).await?;
            match &build.exchange {
                Some(exchange) => exchange.retract().await,
                None => Ok(()),
            }
        })?;
        *checkpoint = Checkpoint { made_in: checkpoint.made_in.clone(), ..Checkpoint::default() };
    }
    build.job.give_up_gpu(fault)
}
