//! Models: choosing one and its device, loading it within the budget, and keeping what it computed.

mod choice;
mod device;
mod gpu;
mod loaded;
mod needs;
mod output;
mod probe;
mod serving;

pub use choice::{Chosen, ModelChoice};
pub use device::{DeviceChoice, PassedOver, gpu_not_used};
pub use gpu::WorkerGpu;
pub use loaded::{Encoded, JobModel, PreparedChunk, Preparer};
pub use needs::{limits_for_scoring, needs, require_servable};
pub use output::{CachedVector, EncoderOutput};
pub use probe::{ModelTrial, overflow, placement, probe};
pub use serving::{LoadedGraphs, ServingModel, Usage};
