//! Models: choosing one, loading it within the budget, and keeping what it computed.

mod choice;
mod output;
mod probe;
mod serving;

use anyhow::Result;
pub use choice::{Chosen, ModelChoice};
use nextup_model::{Bundle, Device, EncoderLimits, Error, Role, TextEncoder, TextSpec};
pub use output::{EncoderOutput, Stored};
pub use probe::{Probe, probe};
pub use serving::ServingModel;

use crate::budget::{Budget, ModelNeeds};
use crate::generation::Generation;

/// What the bundle needs as far as its files tell. The server always runs it on the CPU.
pub fn needs(bundle: &Bundle, device: Device) -> Result<ModelNeeds> {
    let Some(spec) = bundle.text() else { return Ok(ModelNeeds::default()) };
    Ok(ModelNeeds {
        serving_bytes: TextEncoder::minimum_host_bytes(bundle, spec, Device::Cpu)?,
        job_bytes: TextEncoder::minimum_host_bytes(bundle, spec, device)?,
    })
}

pub fn require_servable(generation: &Generation, budget: &Budget) -> Result<()> {
    Ok(budget.require(needs(&generation.bundle, Device::Cpu)?)?)
}

/// Loads an encoder in a job's share, and makes sure that serving's share will hold it too.
pub fn load_for_job(
    bundle: &Bundle,
    spec: &TextSpec,
    device: Device,
    budget: &Budget,
) -> Result<TextEncoder> {
    let known = needs(bundle, device)?;
    budget.require(known)?;
    let share = budget.split().job;
    let (host_bytes, gpu_bytes, threads) = (share.model_bytes, budget.gpu_bytes, share.threads);
    match TextEncoder::load(bundle, spec, EncoderLimits { device, host_bytes, gpu_bytes, threads })
    {
        Ok(encoder) => {
            budget.require(known.measured(encoder.least_host_bytes()))?;
            Ok(encoder)
        }
        Err(Error::TooLittleMemory { needed, .. }) => {
            Err(budget.too_small(known.measured(needed)).into())
        }
        Err(other) => Err(other.into()),
    }
}

/// An item's vector, or why the model has none for it.
pub type Encoded = Result<Vec<f32>, String>;

/// Encodes item texts. One that the model fails on does not take the others with it.
pub fn encode_items(
    encoder: &mut TextEncoder,
    texts: &[&str],
    mut progress: impl FnMut(usize),
) -> Result<Vec<Encoded>> {
    let outcomes = encoder.encode_each(texts, Role::Item, |done| {
        progress(done);
        true
    })?;
    Ok(outcomes.into_iter().map(|outcome| outcome.map_err(|error| error.to_string())).collect())
}
