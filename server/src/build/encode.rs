//! Gives each item its stored row, or else streams it through the model, a chunk at a time.
//!
//! Each chunk's vectors are stored before the next is read. That store is the checkpoint: a job
//! that starts again finds them there.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use bytesize::MIB;
use nextup_index::IndexWriter;
use nextup_index::mapped::MappedMut;
use nextup_model::Bundle;

use super::share::Sharing;
use super::{Build, Checkpoint, SameVectors, create_index};
use crate::budget::Ledger;
use crate::generation::{self, Items, ModelInput, index_dim};
use crate::inference::{Loaded, Stored};
use crate::refusal::{quoted, refuse};

/// Enough for sorting by length to pay, and seconds of work to lose.
pub const MOST_CHUNK_ITEMS: usize = 1024;

struct Encoding<'a> {
    build: &'a Build,
    checkpoint: &'a Checkpoint,
    items: &'a Items,
    model: Loaded<'a>,
    writer: IndexWriter,
    /// Encoder output after this number is this stage's own work.
    output_at_start: i64,
    has_encoded: bool,
}

/// The rows that `same` has a vector for are left without one.
pub fn run(
    build: &Build,
    checkpoint: &mut Checkpoint,
    bundle: &Bundle,
    items: &Items,
    same: Option<&SameVectors>,
) -> Result<IndexWriter> {
    let (stored, device) =
        (generation::stored_in(&build.folder, bundle)?, build.device_for(bundle)?);
    let mut model = Loaded::new(bundle, &stored, device, &build.budget_for(bundle))?;
    let no_row = match model.load_items()? {
        None if bundle.encodes_items() => None,
        None => Some("the table has no row for it".to_owned()),
        Some(needs) => Some(format!(
            "the table has no row for it, and the item graph takes --memory-budget {}MiB",
            build.budget.smallest(needs) / MIB
        )),
    };
    if !checkpoint.proven_model {
        model.replay_cases()?;
    }
    (checkpoint.dim, checkpoint.device) = (index_dim(bundle, model.dim), device.to_string());
    build.progress.update(|report| report.device = Some(device.to_string()));

    let writer = create_index(&build.index_folder(), bundle, items.rows(), checkpoint.dim)?;
    let mut keys =
        MappedMut::create(&build.folder.join(generation::INPUT_KEYS), items.rows() as usize)?;
    let exchange = build.exchange.as_ref().filter(|_| no_row.is_none());
    let width = checkpoint.dim;
    let mut sharing =
        exchange.map(|exchange| Sharing { build, exchange, model: &mut model, width });
    sharing.as_ref().map(Sharing::resume).transpose()?;
    let output_at_start = build.runtime.block_on(build.output.latest())?;
    if let Some(sharing) = &mut sharing {
        let unencoded = |row| {
            let input = checkpoint.recipe()?.input(bundle, items.item(row)?);
            let is_same = same.is_some_and(|same| same.row_of(items.id(row), input.key).is_some());
            Ok((!is_same && stored.item(input.names())?.is_none()).then_some(input))
        };
        sharing.encode((0..items.rows()).map(unencoded).filter_map(Result::transpose))?;
    }
    let mut encoding =
        Encoding { build, checkpoint, items, model, writer, output_at_start, has_encoded: false };

    let ledger = Ledger::new(build.budget.split().job.chunk_bytes);
    let (mut chunk, mut memory, mut has_stored) = (Vec::new(), ledger.reserve("chunk", 0)?, false);
    for row in (0..items.rows()).filter(|_| bundle.item().is_some()) {
        let input = checkpoint.recipe()?.input(bundle, items.item(row)?);
        keys[row as usize] = input.key;
        if same.is_some_and(|same| same.row_of(items.id(row), input.key).is_some()) {
            build.progress.update(|report| report.items_reused += 1);
        } else if let Some(vector) = stored.item(input.names())? {
            has_stored = true;
            encoding.take_row(row, &vector)?;
        } else if let Some(reason) = &no_row {
            build.progress.update(|report| report.list_unencoded(items.id(row), reason));
        } else {
            let bytes = encoding.model.chunk_bytes(&input);
            if chunk.len() == MOST_CHUNK_ITEMS || memory.grow(bytes).is_err() {
                encoding.take_chunk(&std::mem::take(&mut chunk))?;
                drop(memory);
                memory = ledger.reserve("chunk", bytes)?;
            }
            chunk.push((row, input));
        }
    }
    encoding.take_chunk(&chunk)?;
    encoding.report_model()?;
    if bundle.has_item_table() && !has_stored {
        let (theirs, ours) = (quoted(&bundle.first_item_id()?), quoted(items.id(0)));
        let mismatch = format!(
            "the table has a vector for no item: its ids are like {theirs}, the catalogue's like {ours}"
        );
        if no_row.is_some() {
            refuse!(Model, "{mismatch}");
        }
        build.progress.warn(mismatch);
    }
    keys.finish()?;
    Ok(encoding.writer)
}

impl Encoding<'_> {
    fn take_row(&mut self, row: u32, vector: &[f32]) -> Result<()> {
        self.build.progress.advance(f64::from(row) / f64::from(self.items.rows()));
        match self.writer.set(row, vector) {
            Ok(()) => self.build.progress.update(|report| report.items_encoded += 1),
            Err(error) => self.tolerate(&[(row, error.to_string())])?,
        }
        Ok(())
    }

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
        let encoded = self.model.encode(&texts, |done| progress.advance(share(done)))?;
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
        progress.advance(share(chunk.len()));
        progress.update(|report| {
            report.items_encoded += computed;
            report.items_reused += reused;
            report.sizes.largest_chunk = report.sizes.largest_chunk.max(chunk.len());
        });
        self.report_model()?;
        self.tolerate(&failures)
    }

    fn report_model(&self) -> Result<()> {
        let (stats, gpu_bytes) = (self.model.stats(), self.model.gpu_bytes()?);
        self.build.progress.update(|report| {
            report.peak_gpu_bytes = report.peak_gpu_bytes.max(gpu_bytes);
            report.sizes.graphs = stats.iter().map(|&(part, stats)| (part.into(), stats)).collect();
            report.sizes.encoder = report.sizes.graphs.remove("item");
        });
        Ok(())
    }

    /// A model that has not been served and fails on an item is more likely at fault than the item.
    fn tolerate(&self, failures: &[(u32, String)]) -> Result<()> {
        for (row, reason) in failures {
            self.build.progress.update(|report| report.list_unencoded(self.items.id(*row), reason));
        }
        match failures.first() {
            Some((row, reason)) if !(self.checkpoint.proven_model || self.build.force) => refuse!(
                UnencodableItems,
                "item {} cannot be encoded: {reason}. To go on without such items, re-index with --force",
                quoted(self.items.id(*row))
            ),
            _ => Ok(()),
        }
    }
}
