//! Divides a model's memory among its graphs.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::INPUT_BYTES;
use crate::bundle::GraphSpec;
use crate::runtime::bytes_outside_arenas;
use crate::{Bundle, Device, Error, Limits, Result};

/// Room to calibrate in, before a graph's own needs are known.
const LEAST_ACTIVATION_BYTES: u64 = 8 << 20;
/// The working memory of tokenizing, for each token that a recipe may give.
const BYTES_PER_TOKEN: u64 = 4800;

/// Each graph gets its weights, and an equal part of what is left.
pub struct Room {
    weights: BTreeMap<String, u64>,
    /// All but the arenas' activations.
    fixed_bytes: u64,
}

impl Room {
    /// For the user tower and the ranker, and perhaps for the item tower.
    pub fn for_graphs(bundle: &Bundle, with_items: bool, device: Device) -> Result<Self> {
        let manifest = bundle.manifest();
        let graphs = [
            manifest.item_graph().filter(|_| with_items),
            manifest.user_graph(),
            manifest.ranker.as_ref(),
        ];
        let graphs: Vec<&GraphSpec> = graphs.into_iter().flatten().collect();
        let mut weights = BTreeMap::new();
        for spec in &graphs {
            weights.insert(spec.graph.clone(), bundle.bytes_of(spec.weight_files())?);
        }
        let recipes = || graphs.iter().flat_map(|spec| spec.recipes());
        let tokenizers = BTreeSet::from_iter(recipes().map(|recipe| &recipe.tokenizer));
        let most_tokens = recipes().map(|recipe| recipe.max_tokens as u64).max().unwrap_or(0);
        let weight_bytes = weights.values().sum();
        let fixed_bytes =
            bytes_outside_arenas(device, bundle.bytes_of(tokenizers.into_iter())?, weight_bytes)
                + weight_bytes
                + most_tokens * BYTES_PER_TOKEN
                + (graphs.len() * INPUT_BYTES) as u64;
        Ok(Self { weights, fixed_bytes })
    }

    /// The least host memory with which every graph has room for so many bytes of activations.
    pub fn least_bytes(&self, activation_bytes: u64) -> u64 {
        let graphs = self.weights.len() as u64;
        graphs.min(1) * self.fixed_bytes + graphs * activation_bytes.max(LEAST_ACTIVATION_BYTES)
    }

    /// The graph's weights, and the limits of its session.
    pub fn for_session(&self, graph: &str, limits: Limits) -> (u64, Limits) {
        let (own, graphs) =
            (self.weights.get(graph).copied().unwrap_or(0), self.weights.len().max(1) as u64);
        let share =
            |whole: u64, taken: u64| (own + whole.saturating_sub(taken) / graphs).min(whole);
        let host_bytes = share(limits.host_bytes, self.fixed_bytes);
        let gpu_bytes = limits.gpu_bytes.map(|whole| share(whole, self.weights.values().sum()));
        (own, Limits { host_bytes, gpu_bytes, ..limits })
    }

    /// Restates what one session lacks as what the whole model does.
    pub fn for_whole(&self, error: Error, limits: Limits) -> Error {
        match error {
            Error::TooLittleMemory { needed, allowed } => Error::TooLittleMemory {
                needed: limits.host_bytes + (needed - allowed) * self.weights.len() as u64,
                allowed: limits.host_bytes,
            },
            other => other,
        }
    }
}
