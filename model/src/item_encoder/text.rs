//! A text encoder over an item's text.

use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::interface::{ItemContent, ItemEncoder, ItemInput};
use super::loaded::{ItemBatch, LoadedModel, Preprocessor};
use crate::batch::Output;
use crate::text::TextTokenizer;
use crate::{
    Bundle, EncoderStats, Error, HostMemory, Limits, Model, PromptKind, Result, TextEncoder,
    TextSpec,
};

impl ItemEncoder for TextSpec {
    fn input(&self, item: &dyn ItemContent) -> ItemInput {
        ItemInput { names: String::new(), content: self.clip(&item.text()).to_owned() }
    }

    fn describe(&self, _: u64) -> String {
        format!("{}, {} pooling, {} tokens", self.precision, self.pooling, self.max_tokens)
    }

    fn computes_vectors(&self) -> bool {
        true
    }

    fn encodes_queries(&self) -> bool {
        true
    }

    fn text_settings(&self) -> Option<&TextSpec> {
        Some(self)
    }

    fn mapped_bytes(&self, bundle_bytes: u64) -> u64 {
        if self.built { bundle_bytes } else { 0 }
    }

    fn estimate_memory(&self, bundle: &Bundle) -> Result<HostMemory> {
        TextEncoder::minimum_host_bytes(bundle, self).map(HostMemory::always)
    }

    fn load(
        &self,
        bundle: &Bundle,
        _: Option<usize>,
        limits: &Limits,
    ) -> Result<Box<dyn LoadedModel>> {
        let encoder = TextEncoder::load(bundle, self, limits)?;
        Ok(Box::new(SharedTextEncoder {
            dim: encoder.dim(),
            memory: HostMemory::always(encoder.least_host_bytes()),
            tokenizer: encoder.tokenizer(),
            encoder: Mutex::new(Some(encoder)),
        }))
    }
}

struct SharedTextEncoder {
    dim: usize,
    memory: HostMemory,
    tokenizer: Arc<TextTokenizer>,
    /// `None` if reloading it as a session pool has failed.
    encoder: Mutex<Option<TextEncoder>>,
}

impl SharedTextEncoder {
    fn lock(&self) -> Result<MappedMutexGuard<'_, TextEncoder>> {
        MutexGuard::try_map(self.encoder.lock(), Option::as_mut)
            .map_err(|_| Error::Inference("the text encoder is not loaded".into()))
    }
}

impl LoadedModel for SharedTextEncoder {
    fn dim(&self) -> usize {
        self.dim
    }

    fn measured_memory(&self, _: &Bundle) -> Result<HostMemory> {
        Ok(self.memory)
    }

    /// Empty while it is encoding, so that reading metrics never waits for a chunk.
    fn stats(&self) -> Vec<(&'static str, EncoderStats)> {
        let stats = self.encoder.try_lock().and_then(|encoder| Some(encoder.as_ref()?.stats()));
        Vec::from_iter(stats.map(|stats| ("item", stats)))
    }

    fn parallel_callers(&self) -> usize {
        1
    }

    fn optimize_for_chunks(&self, items: usize) -> Result<()> {
        let mut slot = self.encoder.lock();
        *slot = slot.take().map(|encoder| encoder.into_pool(items)).transpose()?;
        Ok(())
    }

    fn preprocessor(&self) -> Preprocessor {
        Preprocessor(Some(self.tokenizer.clone()))
    }

    fn encode_items(
        &self,
        _: Model,
        items: ItemBatch,
        progress: &mut dyn FnMut(usize),
    ) -> Result<Vec<Output>> {
        let tokens = match items {
            ItemBatch::Contents(texts) => self.tokenizer.tokenize(&texts, PromptKind::Item, 1),
            ItemBatch::Tokens(tokens) => tokens,
        };
        self.lock()?.encode_each(tokens, |done| {
            progress(done);
            true
        })
    }

    fn encode_query(&self, _: Model, text: &str) -> Result<Vec<f32>> {
        self.lock()?.encode(&[text], PromptKind::Query, |_| true)
    }
}
