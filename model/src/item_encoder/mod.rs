//! Item encoders: where items get their vectors. Each kind is one file.

mod absent;
mod graph;
mod interface;
mod loaded;
mod table;
mod text;

use self::absent::NoVectors;
pub use self::interface::{ItemContent, ItemEncoder, ItemInput};
pub use self::loaded::{ItemBatch, LoadedModel, Preprocessor};
use crate::{Bundle, HostMemory, ItemTower, Limits, Result};

/// What a bundle runs graphs for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// Nothing: it needs neither ONNX Runtime nor a GPU.
    Lookup,
    /// Only for items and text queries.
    Encoding,
    /// Also for every request, in a user tower or a reranker. Only then does a server use a GPU.
    Scoring,
}

impl Bundle {
    pub fn item_encoder(&self) -> &dyn ItemEncoder {
        match &self.manifest().item {
            Some(ItemTower::Table(spec)) => spec,
            Some(ItemTower::Text(spec)) => spec,
            Some(ItemTower::Onnx(spec)) => &**spec,
            Some(ItemTower::None {}) | None => &NoVectors,
        }
    }

    pub fn workload(&self) -> Workload {
        let manifest = self.manifest();
        if manifest.user_graph().is_some() || manifest.reranker.is_some() {
            Workload::Scoring
        } else if self.item_encoder().computes_vectors() {
            Workload::Encoding
        } else {
            Workload::Lookup
        }
    }

    /// From the files alone. [`Bundle::load`] may find that the model takes more, and says how much.
    pub fn estimate_memory(&self) -> Result<HostMemory> {
        self.item_encoder().estimate_memory(self)
    }

    /// Loads the bundle's graphs. `dim` is the width of the items' vectors, if the caller knows it.
    pub fn load(&self, dim: Option<usize>, limits: &Limits) -> Result<Box<dyn LoadedModel>> {
        self.item_encoder().load(self, dim, limits)
    }
}
