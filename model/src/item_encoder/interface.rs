//! What every kind of item encoder does, before anything is loaded.

use super::loaded::LoadedModel;
use crate::bundle::TableSpec;
use crate::{Bundle, Fields, HostMemory, Limits, Result, TextSpec, Towers};

/// An item as the caller has it. An encoder asks only for the parts that it reads.
pub trait ItemContent {
    /// Its id and its aliases, with NUL between.
    fn names(&self) -> String;

    fn text(&self) -> String;

    /// With its `id`.
    fn fields(&self) -> Fields;
}

/// All of an item that can change its vector.
#[derive(Default)]
pub struct ItemInput {
    /// What to look up in the item table, as [`ItemContent::names`] gives it.
    pub names: String,
    /// What to give [`LoadedModel::encode_items`] if the table has no row.
    pub content: String,
}

/// Gives items their vectors: from a table, by running a model, or both.
pub trait ItemEncoder: Sync {
    fn input(&self, item: &dyn ItemContent) -> ItemInput;

    /// A few words for a user. `rows` are those of its table.
    fn describe(&self, rows: u64) -> String;

    /// The vectors that it has on file. They win over computed ones.
    fn table(&self) -> Option<&TableSpec> {
        None
    }

    /// Whether it computes vectors for the items that no table has.
    fn computes_vectors(&self) -> bool {
        false
    }

    /// Whether it encodes the text of a request.
    fn encodes_queries(&self) -> bool {
        false
    }

    /// What `--precision`, `--pooling` and the like act on, if they apply.
    fn text_settings(&self) -> Option<&TextSpec> {
        None
    }

    /// The page cache that it computes from, if the bundle's files have this size.
    fn mapped_bytes(&self, _bundle_bytes: u64) -> u64 {
        0
    }

    /// See [`Bundle::estimate_memory`]. An encoder that is no ONNX tower overrides this and `load`.
    fn estimate_memory(&self, bundle: &Bundle) -> Result<HostMemory> {
        Towers::estimate_memory(bundle)
    }

    /// See [`Bundle::load`].
    fn load(
        &self,
        bundle: &Bundle,
        dim: Option<usize>,
        limits: &Limits,
    ) -> Result<Box<dyn LoadedModel>> {
        Ok(Box::new(Towers::load(bundle, dim, limits)?))
    }
}
