//! The network that weighs a candidate's features in the blend, and its training.

mod network;
mod train;

pub use network::{RankerNetwork, StoredRanker};
pub use train::{Example, Shape};
