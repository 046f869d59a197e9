//! Trains the sequence model, and writes it as a bundle. docs/reference/training.md has the method.
//!
//! The gradients are written by hand, because candle and burn keep every tensor on the heap and give
//! a table of embeddings a gradient as large as the table. Here the item rows are in mapped files,
//! a step touches only its own, and the buffers of a step have sizes that follow from the budget.

mod checkpoint;
mod dataset;
mod earlier;
mod embedding;
mod encoder;
mod export;
mod graph;
mod items;
mod kernels;
mod matrix;
mod native;
mod optimizer;
mod plan;
mod schedule;
mod shard;
mod softmax;
mod tensors;
#[cfg(test)]
mod tests;
mod trainer;
mod validation;
mod weights;
mod windows;

pub use dataset::Dataset;
pub use earlier::Earlier;
pub use native::NativeTower;
pub use schedule::{MOST_PASSES, Pass};
pub use trainer::{Settings, Trainer};
