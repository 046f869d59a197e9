//! The memory that a bundle needs as far as its files tell, and what a budget gives it.

use anyhow::Result;
use nextup_model::{
    Bundle, CUDA_HOST_BYTES, Gpu, GpuQuota, HostBytes, HostMemory, Limits, Precision, Workload,
};

use crate::budget::{Budget, ModelNeeds};
use crate::generation::Generation;

/// A shipped int8 graph stands for the fp32 one that a GPU would get: four times as large, and
/// held in four copies.
const GPU_GROWTH_OF_SHIPPED_INT8: u64 = 12;

pub fn needs(bundle: &Bundle, on_gpu: bool) -> Result<ModelNeeds> {
    Ok(needs_from(bundle.estimate_memory()?, bundle.workload(), on_gpu))
}

pub fn needs_from(memory: HostMemory, workload: Workload, on_gpu: bool) -> ModelNeeds {
    ModelNeeds {
        serving_bytes: with_cuda(memory.to_serve, on_gpu && workload == Workload::Scoring),
        job_bytes: with_cuda(memory.to_build, on_gpu),
    }
}

/// With these, CUDA's libraries push no graph out of the budget.
pub fn needs_of_all_graphs_on_gpu(bundle: &Bundle) -> Result<ModelNeeds> {
    let (memory, workload) = (bundle.estimate_memory()?, bundle.workload());
    let to_serve = if workload == Workload::Scoring { memory.all_graphs } else { memory.to_serve };
    let all = HostMemory { to_serve, to_build: memory.all_graphs, ..memory };
    let needs = needs_from(all, workload, true);
    let growth = match bundle.item_encoder().text_settings() {
        Some(spec) if spec.precision == Precision::Int8 && !spec.built => {
            GPU_GROWTH_OF_SHIPPED_INT8 * bundle.bytes()?
        }
        _ => 0,
    };
    Ok(needs.measured(needs.job_bytes + growth))
}

/// Whether the budget is too small for CUDA with any model.
pub fn has_no_room_for_cuda(budget: &Budget) -> bool {
    budget.split().job.model_bytes <= CUDA_HOST_BYTES
}

fn with_cuda(bytes: HostBytes, on_gpu: bool) -> u64 {
    if on_gpu { bytes.on_gpu + CUDA_HOST_BYTES } else { bytes.on_cpu }
}

pub fn require_servable(generation: &Generation, budget: &Budget) -> Result<()> {
    Ok(budget.require(needs(&generation.bundle, false)?)?)
}

/// What NVIDIA's libraries take of this process's share. They stay once they are loaded.
pub fn cuda_bytes() -> u64 {
    u64::from(Gpu::was_opened()) * CUDA_HOST_BYTES
}

pub fn limits_for_job(gpu: Option<GpuQuota>, budget: &Budget) -> Limits {
    let share = budget.split().job;
    Limits {
        host_bytes: share.model_bytes.saturating_sub(cuda_bytes()),
        threads: share.threads,
        gpu,
    }
}

/// What user towers and rerankers get, in a server and in a job that evaluates them.
pub fn limits_for_scoring(gpu: Option<GpuQuota>, budget: &Budget) -> Limits {
    Limits {
        host_bytes: budget.split().serving.model_bytes.saturating_sub(cuda_bytes()),
        // The other cores stay free for searches.
        threads: (budget.cores / 2).clamp(1, 4),
        gpu,
    }
}
