//! Models: where they come from, what their files declare, and running them in bounded memory.
//!
//! Every source becomes a [`Bundle`]. Its items are either a stored [`Table`] or the output of a
//! [`TextEncoder`].

mod bundle;
mod error;
pub mod ranker;
mod runtime;
mod table;
mod text;

pub use bundle::{
    Bundle, Copying, DownloadProgress, ItemTower, ModelSource, Pooling, Precision, ScoreKind,
    TableSpec, TextOverrides, TextSpec,
};
pub use error::{Error, Result};
pub use runtime::{Device, DeviceChoice, DeviceRequest, disable_telemetry, runtime_description};
pub use table::Table;
pub use text::{EncoderLimits, EncoderStats, Role, TextEncoder};
