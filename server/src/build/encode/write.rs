//! Stores a chunk's new vectors, and puts all of its vectors into the index.

use std::collections::HashMap;
use std::sync::mpsc::Receiver;

use anyhow::Result;
use nextup_index::IndexWriter;

use super::read::Chunk;
use crate::build::job::JobContext;
use crate::build::state::Build;
use crate::error::{api_bail, quoted};
use crate::generation::Items;
use crate::inference::{CachedVector, Encoded, keyed_vectors};

pub struct ChunkWriter<'a> {
    pub build: &'a Build,
    pub items: &'a Items,
    pub index: IndexWriter,
    /// Cached vectors after this number are this stage's own work.
    pub cached_at_start: i64,
    /// Whether the model is the one being served.
    pub is_proven: bool,
}

impl ChunkWriter<'_> {
    pub fn run(&mut self, chunks: Receiver<(Chunk, Vec<Encoded>)>) -> Result<()> {
        chunks.into_iter().try_for_each(|(chunk, encoded)| self.write(&chunk, &encoded))
    }

    fn write(&mut self, chunk: &Chunk, encoded: &[Encoded]) -> Result<()> {
        let Build { job: JobContext { runtime, progress, .. }, cache, .. } = self.build;
        runtime.block_on(cache.put(&keyed_vectors(&chunk.new_keys, encoded)))?;

        let encoded = HashMap::<_, _>::from_iter(chunk.new_keys.iter().zip(encoded));
        let from_table = chunk.from_table.iter().map(|(row, vector)| (*row, Ok(vector), true));
        let from_model = chunk.rows.iter().map(|(row, key)| match chunk.known.get(key) {
            Some(CachedVector { number, vector }) => {
                (*row, Ok(vector), *number > self.cached_at_start)
            }
            None => (*row, encoded[key].as_ref(), true),
        });
        let (mut computed, mut reused, mut failures) = (0, 0, Vec::new());
        for (row, vector, is_own) in from_table.chain(from_model) {
            let set = |vector: &Vec<f32>| self.index.set(row, vector).map_err(|e| e.to_string());
            match vector.map_err(String::clone).and_then(set) {
                Ok(()) if is_own => computed += 1,
                Ok(()) => reused += 1,
                Err(reason) => failures.push((row, reason)),
            }
        }
        progress.advance(f64::from(chunk.span.end) / f64::from(self.items.rows()));
        progress.update(|report| {
            report.items_encoded += computed;
            report.items_reused += reused;
            report.sizes.largest_chunk = report.sizes.largest_chunk.max(chunk.rows.len());
        });
        self.tolerate(&failures)
    }

    /// A model that has not been served and fails on an item is more likely at fault than the item.
    fn tolerate(&self, failures: &[(u32, String)]) -> Result<()> {
        for (row, reason) in failures {
            self.build
                .job
                .progress
                .update(|report| report.list_unencoded(self.items.id(*row), reason));
        }
        match failures.first() {
            Some((row, reason)) if !(self.is_proven || self.build.force) => api_bail!(
                UnencodableItems,
                "item {} cannot be encoded: {reason}. To go on without such items, re-index with --force",
                quoted(self.items.id(*row))
            ),
            _ => Ok(()),
        }
    }
}
