//! Streams the items through a text encoder, a chunk at a time.
//!
//! Each chunk's vectors are stored before the next is read. That store is the checkpoint: a job
//! that starts again finds them there.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use nextup_index::IndexWriter;
use nextup_index::mapped::MappedMut;
use nextup_model::{Bundle, TextEncoder, TextSpec};

use super::{Build, Checkpoint, create_index};
use crate::budget::Ledger;
use crate::generation::{self, Items, ModelInput};
use crate::inference::{self, Stored, encode_items};
use crate::refusal::{quoted, refuse};

/// Enough for sorting by length to pay, and seconds of work to lose.
const MOST_CHUNK_ITEMS: usize = 1024;

struct Encoding<'a> {
    build: &'a Build,
    checkpoint: &'a Checkpoint,
    items: &'a Items,
    encoder: TextEncoder,
    writer: IndexWriter,
    /// Encoder output after this number is this stage's own work.
    output_at_start: i64,
    has_encoded: bool,
}

pub fn run(
    build: &Build,
    checkpoint: &mut Checkpoint,
    bundle: &Bundle,
    spec: &TextSpec,
    items: &Items,
) -> Result<IndexWriter> {
    let choice = build.device.choose()?;
    tracing::info!("encoding on {} ({}) at {}", choice.device, choice.reason, spec.precision);
    let encoder = inference::load_for_job(bundle, spec, choice.device, &build.budget)?;
    (checkpoint.dim, checkpoint.device) = (encoder.dim(), choice.device.to_string());
    build.progress.update(|report| report.device = Some(choice.device.to_string()));

    let writer = create_index(&build.index_folder(), bundle, items.rows(), encoder.dim())?;
    let mut keys =
        MappedMut::create(&build.folder.join(generation::INPUT_KEYS), items.rows() as usize)?;
    let output_at_start = build.runtime.block_on(build.output.latest())?;
    let mut encoding =
        Encoding { build, checkpoint, items, encoder, writer, output_at_start, has_encoded: false };

    let ledger = Ledger::new(build.budget.split().job.chunk_bytes);
    let (mut chunk, mut memory) = (Vec::new(), ledger.reserve("chunk", 0)?);
    for row in 0..items.rows() {
        let input = checkpoint.recipe()?.input(bundle, &items.item(row)?);
        keys[row as usize] = input.key;
        let bytes = encoding.encoder.chunk_bytes(&input.text);
        if chunk.len() == MOST_CHUNK_ITEMS || memory.grow(bytes).is_err() {
            encoding.take_chunk(&std::mem::take(&mut chunk))?;
            drop(memory);
            memory = ledger.reserve("chunk", bytes)?;
        }
        chunk.push((row, input));
    }
    encoding.take_chunk(&chunk)?;
    keys.finish()?;
    Ok(encoding.writer)
}

impl Encoding<'_> {
    fn take_chunk(&mut self, chunk: &[(u32, ModelInput)]) -> Result<()> {
        let Build { runtime, output, progress, .. } = self.build;
        let Some(&(first_row, _)) = chunk.first() else { return Ok(()) };
        let share =
            |done: usize| (f64::from(first_row) + done as f64) / f64::from(self.items.rows());

        let keys: Vec<u128> = chunk.iter().map(|(_, input)| input.key).collect();
        let known = runtime.block_on(output.get(&keys))?;
        let mut distinct = HashSet::new();
        let new =
            chunk.iter().map(|(_, input)| input).filter(|input| !known.contains_key(&input.key));
        let (new_keys, texts): (Vec<u128>, Vec<&str>) = new
            .filter(|input| distinct.insert(input.key))
            .map(|input| (input.key, &*input.text))
            .unzip();
        if texts.len() * 2 > chunk.len() && !std::mem::replace(&mut self.has_encoded, true) {
            progress.restart_pace();
        }
        let encoded =
            encode_items(&mut self.encoder, &texts, |done| progress.advance(share(done)))?;
        let encoded: Vec<_> = new_keys.into_iter().zip(encoded).collect();
        let made = encoded.iter().filter_map(|(key, vector)| Some((*key, vector.as_deref().ok()?)));
        runtime.block_on(output.put(&made.collect::<Vec<_>>()))?;

        let encoded: HashMap<_, _> = encoded.into_iter().collect();
        let (mut computed, mut reused, mut failures) = (0, 0, Vec::new());
        for (row, input) in chunk {
            let (vector, is_own) = match known.get(&input.key) {
                Some(Stored { number, vector }) => (Ok(vector), *number > self.output_at_start),
                None => (encoded[&input.key].as_ref(), true),
            };
            let stored = vector
                .map_err(String::clone)
                .and_then(|v| self.writer.set(*row, v).map_err(|e| e.to_string()));
            match stored {
                Ok(()) if is_own => computed += 1,
                Ok(()) => reused += 1,
                Err(reason) => failures.push((*row, reason)),
            }
        }
        let (stats, gpu_bytes) = (self.encoder.stats(), self.encoder.gpu_bytes()?);
        progress.advance(share(chunk.len()));
        progress.update(|report| {
            report.items_encoded += computed;
            report.items_reused += reused;
            report.peak_gpu_bytes = report.peak_gpu_bytes.max(gpu_bytes);
            report.sizes.largest_chunk = report.sizes.largest_chunk.max(chunk.len());
            report.sizes.encoder = Some(stats);
            failures
                .iter()
                .for_each(|(row, reason)| report.list_unencoded(self.items.id(*row), reason));
        });
        match failures.first() {
            Some((row, reason)) => {
                tolerate(self.build, self.checkpoint, self.items.id(*row), reason)
            }
            None => Ok(()),
        }
    }
}

/// A model that has not been served and fails on an item is more likely at fault than the item.
pub fn tolerate(build: &Build, checkpoint: &Checkpoint, id: &str, reason: &str) -> Result<()> {
    if !(checkpoint.proven_model || build.force) {
        refuse!(
            UnencodableItems,
            "item {} cannot be encoded: {reason}. To go on without such items, re-index with --force",
            quoted(id)
        );
    }
    Ok(())
}
