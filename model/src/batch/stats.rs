//! What a job reports about its batches.

use serde::{Deserialize, Serialize};

/// The sizes that were derived for a graph from its limits, and how it has fared.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EncoderStats {
    /// The size of the session pool: sessions that run side by side, each with an arena of its own.
    #[serde(rename = "lanes")]
    pub sessions: usize,
    pub arena_cap_bytes: u64,
    pub batch_limit_bytes: u64,
    pub longest_input_bytes: u64,
    pub largest_batch: usize,
    pub batches: u64,
    pub split_batches: u64,
    pub tokens: u64,
    /// The tokens and their padding.
    pub padded_tokens: u64,
    /// The GPU's results that were computed on the CPU too.
    pub checked_inputs: u64,
    /// The largest distance between such a pair, over the length of the CPU's.
    pub largest_error: f32,
}
