//! Models: where they come from, what their files declare, and running them in bounded memory.
//!
//! Every source becomes a [`Bundle`]. What it has on file is [`BundleTables`], its graphs run in a
//! [`TextEncoder`] or in [`Towers`], and a [`Model`] scores with them.

mod batch;
mod bundle;
mod error;
mod hub;
mod mapping;
mod onnx;
mod pooling;
mod precision;
pub mod ranker;
mod runtime;
mod scoring;
mod stored;
mod text;
mod tower;
mod transformer;

pub use batch::EncoderStats;
pub use bundle::{
    Bundle, Copying, Fetch, ItemTower, ModelSource, ScoreKind, TextOverrides, TextSpec,
};
pub use error::{Error, GpuFault, Result};
pub use hub::DownloadProgress;
pub use pooling::Pooling;
pub use precision::Precision;
pub use runtime::{
    CUDA_HOST_BYTES, Device, DeviceRequest, Gpu, GpuInfo, GpuQuota, Limits, NodePlacement, OnFault,
    disable_telemetry, runtime_description,
};
pub use scoring::{Model, PendingEmbedding, Replayed, Rows, UserEmbedding, UserFeatures};
pub use stored::{BundleTables, NameKey, NamePositions};
pub use text::{Overflow, PromptKind, TextEncoder, TextTokenizer, Tokenized};
pub use tower::Towers;

/// The fields of an item or a user, in their given order.
pub type Fields = serde_json::Map<String, serde_json::Value>;
