//! The memory that a bundle needs as far as its files tell, and what a budget gives it.

use anyhow::Result;
use nextup_model::{
    Bundle, CUDA_HOST_BYTES, Gpu, GpuQuota, Limits, Precision, TextEncoder, Towers,
};

use crate::budget::{Budget, ModelNeeds};
use crate::generation::Generation;

/// A server can do without an item graph, and so can a job that has stored rows.
pub fn needs(bundle: &Bundle, on_gpu: bool) -> Result<ModelNeeds> {
    needs_with(bundle, on_gpu, false, !bundle.has_item_table())
}

/// With these, using a GPU costs no graph its place.
pub fn needs_of_all_graphs_on_gpu(bundle: &Bundle) -> Result<ModelNeeds> {
    let needs = needs_with(bundle, true, bundle.scores_by_graph(), true)?;
    // A GPU would get the fp32 graph, which is four times as large and is held in four copies.
    let is_stand_in =
        bundle.text().is_some_and(|spec| spec.precision == Precision::Int8 && !spec.built);
    Ok(needs.measured(needs.job_bytes + u64::from(is_stand_in) * 12 * bundle.bytes()?))
}

/// Whether the budget is too small for CUDA with any model.
pub fn has_no_room_for_cuda(budget: &Budget) -> bool {
    budget.split().job.model_bytes <= CUDA_HOST_BYTES
}

/// A server runs only bundles with a user tower or a ranker on a GPU.
fn needs_with(
    bundle: &Bundle,
    on_gpu: bool,
    server_encodes: bool,
    job_encodes: bool,
) -> Result<ModelNeeds> {
    let bytes = |on_gpu: bool, with_items| {
        let model = match bundle.text() {
            Some(spec) => TextEncoder::minimum_host_bytes(bundle, spec, on_gpu)?,
            None => Towers::minimum_host_bytes(bundle, with_items, on_gpu)?,
        };
        anyhow::Ok(model + u64::from(on_gpu) * CUDA_HOST_BYTES)
    };
    Ok(ModelNeeds {
        serving_bytes: bytes(on_gpu && bundle.scores_by_graph(), server_encodes)?,
        job_bytes: bytes(on_gpu, job_encodes)?,
    })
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

/// What user towers and rankers get, in a server and in a job that evaluates them.
pub fn limits_for_scoring(gpu: Option<GpuQuota>, budget: &Budget) -> Limits {
    Limits {
        host_bytes: budget.split().serving.model_bytes.saturating_sub(cuda_bytes()),
        // The other cores stay free for searches.
        threads: (budget.cores / 2).clamp(1, 4),
        gpu,
    }
}
