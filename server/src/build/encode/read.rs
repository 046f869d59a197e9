//! Reads the items in chunks, and finds what each still needs.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::mpsc::SyncSender;

use anyhow::Result;
use nextup_index::mapped::MappedMut;
use nextup_model::{Bundle, ItemBatch};

use super::sent::SentVectors;
use crate::build::inherit::ReusableVectors;
use crate::build::job::JobContext;
use crate::build::state::Build;
use crate::generation::{self, BuildSettings, Items, ModelInput, row_of_sent};
use crate::inference::{CachedVector, Preparer};

pub struct ChunkReader<'a> {
    pub build: &'a Build,
    pub settings: &'a BuildSettings,
    pub bundle: &'a Bundle,
    pub items: &'a Items,
    pub stored: &'a nextup_model::BundleTables,
    /// The key of the bundle's table, if vectors were sent for it. They win over its rows.
    pub sent_for: Option<&'a str>,
    pub reusable: Option<&'a ReusableVectors>,
    /// Set if an item that the bundle's table lacks gets no vector. It says why.
    pub no_row: Option<&'a str>,
    pub preparer: Preparer,
    pub most_items: usize,
    pub most_bytes: u64,
}

#[derive(Default)]
pub struct Chunk {
    /// The rows that were read for it.
    pub span: Range<u32>,
    pub from_table: Vec<(u32, Vec<f32>)>,
    /// Those whose vectors come from the model, each with its key.
    pub rows: Vec<(u32, u128)>,
    pub known: HashMap<u128, CachedVector>,
    /// The other keys, each once, in the order of the model's inputs.
    pub new_keys: Vec<u128>,
}

enum VectorSource {
    /// The active generation has the vector.
    Inherited,
    Table(Vec<f32>),
    Model,
}

impl ChunkReader<'_> {
    /// The inputs of the items whose vectors come from the model.
    pub fn unencoded(&self) -> impl Iterator<Item = Result<ModelInput>> {
        let input = |row| {
            let (input, source) = self.look_up(row)?;
            Ok(matches!(source, VectorSource::Model).then_some(input))
        };
        (0..self.items.rows()).map(input).filter_map(Result::transpose)
    }

    fn look_up(&self, row: u32) -> Result<(ModelInput, VectorSource)> {
        let input = self.settings.input(self.bundle, self.items.item(row)?);
        let source = match self
            .reusable
            .and_then(|reusable| reusable.row_of(self.items.id(row), input.key))
        {
            Some(_) => VectorSource::Inherited,
            None => {
                self.stored.item(input.names())?.map_or(VectorSource::Model, VectorSource::Table)
            }
        };
        Ok((input, source))
    }

    /// Also writes each row's key. Returns whether the bundle's table has any of the items.
    pub fn run(&self, chunks: SyncSender<(Chunk, ItemBatch)>) -> Result<bool> {
        let JobContext { folder, progress, .. } = &self.build.job;
        let (items, mut has_stored) = (self.items, false);
        let mut keys =
            MappedMut::create(&folder.join(generation::INPUT_KEYS), items.rows() as usize)?;
        let (mut chunk, mut texts, mut bytes) = (Chunk::default(), Vec::new(), 0);
        let mut sent = self.sent_for.map(|table| SentVectors::new(&self.build.job, table, items));
        for row in 0..self.bundle.vector_space().expected_vectors(items.rows()) {
            let (mut input, mut source) = self.look_up(row)?;
            if let Some(vector) = sent.as_mut().map(SentVectors::take).transpose()?.flatten() {
                source =
                    VectorSource::Table(row_of_sent(vector, &mut input, self.bundle, self.stored)?);
            }
            let more = self.preparer.chunk_bytes(&input);
            if texts.len() == self.most_items || (bytes > 0 && bytes + more > self.most_bytes) {
                let full =
                    std::mem::replace(&mut chunk, Chunk { span: row..row, ..Chunk::default() });
                if chunks.send(self.finish(full, std::mem::take(&mut texts))?).is_err() {
                    return Ok(has_stored);
                }
                bytes = 0;
            }
            (keys[row as usize], chunk.span.end) = (input.key, row + 1);
            match (source, self.no_row) {
                (VectorSource::Inherited, _) => progress.update(|report| report.items_reused += 1),
                (VectorSource::Table(vector), _) => {
                    chunk.from_table.push((row, vector));
                    (has_stored, bytes) = (true, bytes + more);
                }
                (VectorSource::Model, Some(reason)) => {
                    progress.update(|report| report.list_unencoded(items.id(row), reason))
                }
                (VectorSource::Model, None) => {
                    chunk.rows.push((row, input.key));
                    texts.push(input.text);
                    bytes += more;
                }
            }
        }
        _ = chunks.send(self.finish(chunk, texts)?);
        Ok(keys.finish().map(|_| has_stored)?)
    }

    fn finish(&self, mut chunk: Chunk, texts: Vec<String>) -> Result<(Chunk, ItemBatch)> {
        let keys = Vec::from_iter(chunk.rows.iter().map(|&(_, key)| key));
        chunk.known = self.build.job.runtime.block_on(self.build.cache.get(&keys))?;
        let mut seen = HashSet::<u128>::from_iter(chunk.known.keys().copied());
        let new_texts;
        (chunk.new_keys, new_texts) =
            keys.into_iter().zip(texts).filter(|(key, _)| seen.insert(*key)).unzip();
        Ok((chunk, self.preparer.prepare(new_texts)))
    }
}
