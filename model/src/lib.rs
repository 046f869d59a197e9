//! Models: where they come from, what their files declare, and running them in bounded memory.
//!
//! Every source becomes a [`Bundle`], which has three parts: an [`ItemEncoder`], perhaps a
//! [`UserEncoder`], and perhaps a [`Reranker`]. Its files of vectors are [`BundleTables`], and its
//! graphs load as a [`LoadedModel`]. A [`Model`] joins these to score items for a user.
//! Pictures have a model of their own, an [`ImageModel`].

mod batch;
mod bundle;
mod cases;
mod error;
mod fields;
mod hub;
mod item_encoder;
mod linear_map;
mod mapping;
mod onnx;
mod pooling;
mod precision;
pub mod ranker;
mod reranker;
mod runtime;
mod scoring;
pub mod sequence;
mod stored;
mod text;
mod tower;
mod transformer;
mod user_encoder;
mod user_features;
mod vector_space;
mod vision;

pub use batch::EncoderStats;
pub use bundle::{
    Bundle, Copying, FetchOptions, ItemTower, ModelSource, ScoreKind, TextOverrides, TextSpec,
};
pub use cases::Replayed;
pub use error::{Error, GpuFault, Result};
pub use fields::Fields;
pub use hub::DownloadProgress;
pub use item_encoder::{
    ItemBatch, ItemContent, ItemEncoder, ItemInput, LoadedModel, Preprocessor, Workload,
};
pub use linear_map::LinearMap;
pub use pooling::Pooling;
pub use precision::Precision;
pub use reranker::Reranker;
pub use runtime::{
    CUDA_HOST_BYTES, Device, DeviceRequest, Gpu, GpuInfo, GpuQuota, HostBytes, HostMemory,
    InstallProgress, InstalledRuntime, Limits, NodePlacement, OnFault, RUNTIME_BYTES, Wheel,
    disable_telemetry, ensure_runtime, own_library, runtime_description,
};
pub use scoring::{Model, Rows, UserEmbedding};
pub use stored::{BundleTables, NameKey, NamePositions};
pub use text::{Overflow, PromptKind, TextEncoder};
pub use tower::Towers;
pub use user_encoder::{PendingEmbedding, UserEncoder};
pub use user_features::UserFeatures;
pub use vector_space::VectorSpace;
pub use vision::{
    ImageEncoder, ImageModel, MOST_PICTURE_BYTES, Picture, PictureError, Preprocessing,
};
