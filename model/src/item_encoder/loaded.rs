//! What every kind of model does once its graphs are loaded.

use std::sync::Arc;

use crate::batch::Output;
use crate::text::{TextTokenizer, Tokenized};
use crate::{Bundle, EncoderStats, HostMemory, Model, PromptKind, Result, Towers};

/// A bundle's graphs in memory. Threads may share it.
pub trait LoadedModel: Send + Sync {
    /// The width of the items' vectors, without a bias. 0 if the bundle is only a reranker.
    fn dim(&self) -> usize;

    /// What a [`Model`] scores with.
    fn towers(&self) -> Option<&Towers> {
        None
    }

    /// [`Bundle::estimate_memory`], corrected by what loading has measured.
    fn measured_memory(&self, bundle: &Bundle) -> Result<HostMemory>;

    /// For each graph that is loaded, by the name of its table in `bundle.toml`.
    fn stats(&self) -> Vec<(&'static str, EncoderStats)>;

    /// Loads now whatever would be loaded when an item first needs it.
    fn load_item_graph(&self, _bundle: &Bundle) -> Result<()> {
        Ok(())
    }

    /// How many callers can encode at once. Any more block their threads.
    fn parallel_callers(&self) -> usize {
        usize::MAX
    }

    /// Trades the speed of single inputs for that of chunks of this many.
    fn optimize_for_chunks(&self, _items: usize) -> Result<()> {
        Ok(())
    }

    fn preprocessor(&self) -> Preprocessor {
        Preprocessor(None)
    }

    /// For each item its vector, or the error that it causes. `progress` hears how many are done.
    fn encode_items(
        &self,
        model: Model,
        items: ItemBatch,
        progress: &mut dyn FnMut(usize),
    ) -> Result<Vec<Output>>;

    fn encode_query(&self, model: Model, text: &str) -> Result<Vec<f32>>;
}

/// The part of encoding that another thread can do while the model is busy.
pub struct Preprocessor(pub(super) Option<Arc<TextTokenizer>>);

/// Items on their way to a model.
pub enum ItemBatch {
    /// The `content` of each [`ItemInput`](crate::ItemInput).
    Contents(Vec<String>),
    Tokens(Tokenized),
}

impl Preprocessor {
    /// The most heap that `content` grows by in a batch.
    pub fn added_bytes(&self, content: &str) -> usize {
        self.0.as_ref().map_or(0, |tokenizer| tokenizer.most_ids(content) * size_of::<u32>())
    }

    pub fn run(&self, contents: Vec<String>, threads: usize) -> ItemBatch {
        match &self.0 {
            Some(tokenizer) => {
                ItemBatch::Tokens(tokenizer.tokenize(&contents, PromptKind::Item, threads))
            }
            None => ItemBatch::Contents(contents),
        }
    }
}

impl ItemBatch {
    pub fn count(&self) -> usize {
        match self {
            Self::Contents(contents) => contents.len(),
            Self::Tokens(texts) => texts.0.len(),
        }
    }
}
