//! ONNX files: what a graph says about itself, and writing new ones.

mod builder;
mod file;
mod proto;

pub use builder::{Builder, attribute};
pub use file::GraphFile;
pub use proto::{DataType, TensorProto};
