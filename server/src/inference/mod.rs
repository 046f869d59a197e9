//! Models: choosing one and its device, loading it within the budget, and caching what it computed.

mod cache;
mod choice;
mod device;
mod encoded;
mod gpu;
mod image_model;
mod job_model;
mod needs;
mod new_pictures;
mod resident;
mod serving;
mod trial;

pub use cache::{CachedVector, VectorCache};
pub use choice::{ChosenModel, ModelChoice, has_text_beside};
pub use device::{DeviceChoice, GpuSkipped, gpu_not_used, precision_of};
pub use encoded::{Encoded, keyed_vectors, with_reasons};
pub use gpu::WorkerGpu;
pub use image_model::{
    ChosenImageModel, ImageTrial, decoding_bytes, image_model_in, load_image_encoder,
    no_room_to_decode,
};
pub use job_model::{JobModel, MOST_CHUNK_ITEMS, Preparer};
pub use needs::{limits_for_scoring, needs, require_servable};
pub use new_pictures::NewPicture;
pub use resident::{LoadedGraphs, Usage};
pub use serving::ServingModel;
pub use trial::{ModelTrial, overflow, placement, try_model};
