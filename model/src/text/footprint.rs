//! The memory that a text encoder takes, as far as its files tell, and the sessions that follow.

use std::path::PathBuf;

use super::tokens::tokenizer_bytes;
use crate::onnx::GraphFile;
use crate::runtime::{GPU_SESSION_BYTES, RUNTIME_BYTES, SessionSpec};
use crate::{Bundle, HostBytes, Result, TextSpec};

/// Room to calibrate in, before the model's own needs are known: for inputs of up to 256 tokens.
/// Attention makes it four times that at 512, beyond which models differ too much to guess.
const LEAST_ACTIVATION_BYTES: u64 = 16 << 20;

pub struct Footprint {
    pub graph: GraphFile,
    path: PathBuf,
    /// The runtime and the tokenizer, and a shipped graph's weights as they are parsed.
    pub outside_arena: u64,
    /// The weights in a CPU's arena. Token embeddings in a file of their own stay in that.
    pub packed_bytes: u64,
    /// A built graph can also compute straight from its mapped file, which is slower.
    pub can_stay_mapped: bool,
    activation_bytes: u64,
    /// The weights that a GPU's session holds on the host.
    gpu_host_weights: u64,
}

impl Footprint {
    pub fn of(bundle: &Bundle, spec: &TextSpec) -> Result<Self> {
        let path = bundle.folder().join(&spec.graph);
        let graph = GraphFile::read(&path)?;
        let all_weights = match spec.built {
            true => graph.external_bytes,
            false => bundle.bytes_of(spec.weight_files())?,
        };
        let packed_bytes = all_weights.saturating_sub(graph.table_bytes);
        let tokenizer = tokenizer_bytes(&bundle.folder().join(&spec.tokenizer))?;
        let tokens = spec.max_tokens.clamp(256, 512) as u64;
        Ok(Self {
            graph,
            path,
            outside_arena: RUNTIME_BYTES + tokenizer + if spec.built { 0 } else { packed_bytes },
            packed_bytes,
            can_stay_mapped: spec.built,
            activation_bytes: (LEAST_ACTIVATION_BYTES * tokens * tokens) >> 16,
            gpu_host_weights: if spec.cuda_graph.is_some() { 0 } else { all_weights },
        })
    }

    pub fn least_arena_bytes(&self, packs_weights: bool) -> u64 {
        self.activation_bytes + if packs_weights { self.packed_bytes } else { 0 }
    }

    /// All but the CPU's arena. A shipped graph is read and parsed again for a GPU.
    pub fn fixed_bytes(&self, on_gpu: bool) -> u64 {
        self.outside_arena
            + u64::from(on_gpu) * (self.gpu_host_weights + self.gpu_host_arena_bytes())
    }

    /// The whole, with a CPU arena of this size.
    pub fn with_arena(&self, bytes: u64) -> HostBytes {
        HostBytes {
            on_cpu: self.fixed_bytes(false) + bytes,
            on_gpu: self.fixed_bytes(true) + bytes,
        }
    }

    pub fn gpu_host_arena_bytes(&self) -> u64 {
        GPU_SESSION_BYTES + self.gpu_host_weights
    }

    pub fn on_cpu(&self, host_bytes: u64, threads: usize, packs_weights: bool) -> SessionSpec {
        SessionSpec {
            graph: self.path.clone(),
            suffix: Vec::new(),
            weight_bytes: self.packed_bytes,
            packs_weights,
            host_bytes,
            threads,
            gpu: None,
        }
    }
}
