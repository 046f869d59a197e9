//! Models: choosing one, loading it within the budget, and keeping what it computed.

mod choice;
mod loaded;
mod output;
mod probe;
mod serving;

use anyhow::Result;
pub use choice::{Chosen, ModelChoice};
pub use loaded::{Encoded, Loaded, encode_by_graph, encode_texts, limits_for_scoring};
use nextup_model::{Bundle, Device, TextEncoder, Towers};
pub use output::{EncoderOutput, Stored};
pub use probe::{Probe, Stress, probe, stress};
pub use serving::{Held, ServingModel, Usage};

use crate::budget::{Budget, ModelNeeds};
use crate::generation::Generation;

/// What the bundle needs as far as its files tell. A server runs only user towers and rankers on
/// `device`. It can do without an item graph, and so can a job that has stored rows.
pub fn needs(bundle: &Bundle, device: Device) -> Result<ModelNeeds> {
    Ok(match bundle.text() {
        Some(spec) => ModelNeeds {
            serving_bytes: TextEncoder::minimum_host_bytes(bundle, spec, Device::Cpu)?,
            job_bytes: TextEncoder::minimum_host_bytes(bundle, spec, device)?,
        },
        None => ModelNeeds {
            serving_bytes: Towers::minimum_host_bytes(bundle, false, device)?,
            job_bytes: Towers::minimum_host_bytes(bundle, !bundle.has_item_table(), device)?,
        },
    })
}

pub fn require_servable(generation: &Generation, budget: &Budget) -> Result<()> {
    Ok(budget.require(needs(&generation.bundle, Device::Cpu)?)?)
}
