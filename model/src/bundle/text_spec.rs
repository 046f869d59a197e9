//! The part of a manifest for a text encoder.

use serde::{Deserialize, Serialize};

use crate::{Pooling, Precision};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TextSpec {
    pub graph: String,
    /// The same network in operators that suit a GPU. Unset fields stay out of the fingerprint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cuda_graph: Option<String>,
    /// Whether Nextup built the graphs from the model's weights.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub built: bool,
    /// Files that hold the graph's weights outside it.
    #[serde(default)]
    pub external_data: Vec<String>,
    pub tokenizer: String,
    pub precision: Precision,
    pub pooling: Pooling,
    /// Whether the prompt's tokens count in the pooling.
    #[serde(default = "yes")]
    pub pool_prompt: bool,
    #[serde(default)]
    pub normalize: bool,
    /// The length limit, with the prompt and special tokens.
    pub max_tokens: usize,
    #[serde(default)]
    pub pad_id: u32,
    #[serde(default)]
    pub lowercase: bool,
    #[serde(default)]
    pub item_prompt: String,
    #[serde(default)]
    pub query_prompt: String,
}

fn yes() -> bool {
    true
}

impl TextSpec {
    pub(crate) fn weight_files(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.graph).chain(&self.external_data)
    }
}
