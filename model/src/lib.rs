//! Models: where they come from, what their files declare, and running them in bounded memory.
//!
//! Every source becomes a [`Bundle`]. What it has on file is [`Stored`], its graphs run in a
//! [`TextEncoder`] or in [`Towers`], and a [`Model`] scores with them.

mod batch;
mod bundle;
mod error;
pub mod ranker;
mod runtime;
mod scoring;
mod stored;
mod text;
mod tower;

pub use batch::EncoderStats;
pub use bundle::{
    Bundle, Copying, DownloadProgress, ItemTower, ModelSource, Pooling, Precision, ScoreKind,
    TextOverrides, TextSpec,
};
pub use error::{Error, Result};
pub use runtime::{
    Device, DeviceChoice, DeviceRequest, Limits, Operators, disable_telemetry, runtime_description,
};
pub use scoring::{Model, Prepared, Replayed, Rows, Taste, Visitor};
pub use stored::{Key, Positions, Stored};
pub use text::{Overflow, Role, TextEncoder};
pub use tower::Towers;

/// The fields of an item or a user, in their given order.
pub type Fields = serde_json::Map<String, serde_json::Value>;
