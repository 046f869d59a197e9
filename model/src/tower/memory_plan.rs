//! Divides a model's memory among its graphs.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::INPUT_BYTES;
use crate::bundle::GraphSpec;
use crate::runtime::{GPU_SESSION_BYTES, RUNTIME_BYTES, SessionSpec};
use crate::text::tokenizer_bytes;
use crate::{Bundle, Error, GpuQuota, HostBytes, HostMemory, Limits, Result};

/// Room to calibrate in, before a graph's own needs are known.
const LEAST_ACTIVATION_BYTES: u64 = 8 << 20;
/// The working memory of tokenizing, for each token that a recipe may give.
const BYTES_PER_TOKEN: u64 = 4800;

/// Each graph gets its weights, and an equal part of what is left.
pub struct MemoryPlan {
    weights: BTreeMap<String, u64>,
    /// All but the arenas' activations.
    fixed_bytes: HostBytes,
}

/// The two numbers are the activations that each graph needs, without the item graph and with it.
pub fn host_memory(bundle: &Bundle, for_scoring: u64, for_all: u64) -> Result<HostMemory> {
    let manifest = bundle.manifest();
    let to_serve = MemoryPlan::for_graphs(bundle, false)?.least_bytes(for_scoring);
    let all_graphs = match manifest.item_graph() {
        Some(_) => MemoryPlan::for_graphs(bundle, true)?.least_bytes(for_all),
        None => to_serve,
    };
    let to_build = if manifest.item_table().is_some() { to_serve } else { all_graphs };
    Ok(HostMemory { to_serve, to_build, all_graphs })
}

impl MemoryPlan {
    /// For the user tower and the reranker, and perhaps for the item tower.
    pub fn for_graphs(bundle: &Bundle, with_items: bool) -> Result<Self> {
        let manifest = bundle.manifest();
        let graphs = [
            manifest.item_graph().filter(|_| with_items),
            manifest.user_graph(),
            manifest.reranker.as_ref(),
        ];
        let graphs: Vec<&GraphSpec> = graphs.into_iter().flatten().collect();
        let mut weights = BTreeMap::new();
        for spec in &graphs {
            weights.insert(spec.graph.clone(), bundle.bytes_of(spec.weight_files())?);
        }
        let recipes = || graphs.iter().flat_map(|spec| spec.recipes());
        let tokenizers = BTreeSet::from_iter(recipes().map(|recipe| &recipe.tokenizer));
        let most_tokens = recipes().map(|recipe| recipe.max_tokens as u64).max().unwrap_or(0);
        let tokenizers = tokenizers.iter().map(|file| tokenizer_bytes(&bundle.folder().join(file)));
        // Loading holds the weights twice, as parsed and as tensors.
        let loaded = 2 * weights.values().sum::<u64>();
        let for_gpu = loaded + weights.len() as u64 * GPU_SESSION_BYTES;
        let on_cpu = RUNTIME_BYTES
            + tokenizers.sum::<Result<u64>>()?
            + loaded
            + most_tokens * BYTES_PER_TOKEN
            + (graphs.len() * INPUT_BYTES) as u64;
        Ok(Self { weights, fixed_bytes: HostBytes { on_cpu, on_gpu: on_cpu + for_gpu } })
    }

    /// The least host memory with which every graph has room for so many bytes of activations.
    pub fn least_bytes(&self, activation_bytes: u64) -> HostBytes {
        let graphs = self.weights.len() as u64;
        let activations = graphs * activation_bytes.max(LEAST_ACTIVATION_BYTES);
        let total = |fixed| graphs.min(1) * fixed + activations;
        HostBytes { on_cpu: total(self.fixed_bytes.on_cpu), on_gpu: total(self.fixed_bytes.on_gpu) }
    }

    pub fn on_cpu(&self, bundle: &Bundle, graph: &str, limits: &Limits) -> SessionSpec {
        let (own, graphs) =
            (self.weights.get(graph).copied().unwrap_or(0), self.weights.len().max(1) as u64);
        let spare = limits.host_bytes.saturating_sub(self.fixed_bytes.on(limits.gpu.is_some()));
        SessionSpec {
            graph: bundle.folder().join(graph),
            suffix: Vec::new(),
            weight_bytes: own,
            packs_weights: true,
            host_bytes: (own + spare / graphs).min(limits.host_bytes),
            threads: limits.threads,
            gpu: None,
        }
    }

    pub fn on_gpu(&self, on_cpu: &SessionSpec, quota: &GpuQuota) -> SessionSpec {
        let (own, graphs) = (on_cpu.weight_bytes, self.weights.len().max(1) as u64);
        let gpu = Some(quota.for_graph(own, self.weights.values().sum(), graphs));
        SessionSpec { host_bytes: own + GPU_SESSION_BYTES, threads: 1, gpu, ..on_cpu.clone() }
    }

    /// Restates what one session lacks as what the whole model does.
    pub fn for_whole(&self, error: Error, limits: &Limits) -> Error {
        match error {
            Error::TooLittleMemory { needed, allowed } => Error::TooLittleMemory {
                needed: limits.host_bytes + (needed - allowed) * self.weights.len() as u64,
                allowed: limits.host_bytes,
            },
            other => other,
        }
    }
}
