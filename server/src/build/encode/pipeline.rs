//! Gives each item its stored row, or else streams it through the model, a chunk at a time.
//!
//! One thread reads and tokenizes, one runs the model and one writes, each on a chunk of its own.
//! The vector cache is the checkpoint: a job that starts again finds its vectors there.

use std::panic::resume_unwind;
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use anyhow::Result;
use bytesize::MIB;
use nextup_index::IndexWriter;
use nextup_model::{Bundle, Device, DeviceRequest, ItemBatch};

use super::read::{Chunk, ChunkReader};
use super::sent::table_with_sent_vectors;
use super::write::ChunkWriter;
use crate::build::checkpoint::Checkpoint;
use crate::build::distribute::DistributedEncoding;
use crate::build::inherit::ReusableVectors;
use crate::build::state::{Build, metric};
use crate::error::{api_bail, quoted};
use crate::generation::{self, Items};
use crate::inference::{Encoded, JobModel, MOST_CHUNK_ITEMS};
use crate::store::files;

/// A GPU's batches are larger, and each takes texts of nearly one length.
const MOST_GPU_CHUNK_ITEMS: usize = 16_384;
const CHUNKS_IN_FLIGHT: u64 = 3;

/// The rows that `reusable` has a vector for are left without one.
pub fn run(
    build: &Build,
    checkpoint: &mut Checkpoint,
    bundle: &Bundle,
    items: &Items,
    reusable: Option<&ReusableVectors>,
) -> Result<IndexWriter> {
    let (stored, gpu) =
        (generation::stored_in(&build.job.folder, bundle)?, build.job.gpu_for(bundle)?);
    let device = Device::of(gpu.as_ref());
    build.job.progress.update(|report| report.device = Some(device.to_string()));
    let model = JobModel::new(bundle, &stored, gpu, &build.job.budget)?;
    let no_row = why_only_stored_rows(build, bundle, &model)?;
    if !checkpoint.proven_model {
        model.replay_cases()?;
    }
    (checkpoint.dim, checkpoint.device) = (model.index_dim(), device.to_string());

    let index = create_index(&build.index_folder(), bundle, items.rows(), checkpoint.dim)?;
    let sent_for = table_with_sent_vectors(&build.job, checkpoint, bundle, &stored)?;
    let reader = ChunkReader {
        build,
        settings: checkpoint.settings()?,
        bundle,
        items,
        stored: &stored,
        sent_for: sent_for.as_deref(),
        reusable,
        no_row: no_row.as_deref(),
        preparer: model.preparer(),
        most_items: if model.is_on_gpu() { MOST_GPU_CHUNK_ITEMS } else { MOST_CHUNK_ITEMS },
        most_bytes: build.job.budget.split().job.chunk_bytes / CHUNKS_IN_FLIGHT,
    };
    let exchange = build.exchange.as_ref().filter(|_| no_row.is_none());
    let mut distributed = exchange.map(|exchange| DistributedEncoding {
        build,
        exchange,
        model: &model,
        width: checkpoint.dim,
    });
    distributed.as_ref().map(DistributedEncoding::resume).transpose()?;
    let cached_at_start = build.job.runtime.block_on(build.cache.latest())?;
    // With no other worker, sending chunks through the object store would only keep a GPU waiting.
    distributed.take_if(|distributed| distributed.model.is_on_gpu() && !build.has_other_workers);
    distributed.as_ref().map(|distributed| distributed.encode(reader.unencoded())).transpose()?;
    let mut writer =
        ChunkWriter { build, items, index, cached_at_start, is_proven: checkpoint.proven_model };

    let has_stored = std::thread::scope(|scope| {
        let ((read, to_run), (encoded, to_write)) = (sync_channel(0), sync_channel(0));
        let reading = scope.spawn(|| reader.run(read));
        let writing = scope.spawn(|| writer.run(to_write));
        // Each ends when its neighbor has, so any one's error ends all three.
        let ran = run_model(build, &model, items.rows(), to_run, encoded);
        let written = writing.join().unwrap_or_else(|why| resume_unwind(why));
        ran.and(written).and(reading.join().unwrap_or_else(|why| resume_unwind(why)))
    })?;
    report_model(build, &model);
    if stored.item_shape().is_some() && !has_stored {
        let (theirs, ours) = (quoted(&bundle.first_item_id()?), quoted(items.id(0)));
        let mismatch = format!(
            "the table has a vector for no item: its ids are like {theirs}, the catalogue's like {ours}"
        );
        if no_row.is_some() {
            api_bail!(Model, "{mismatch}");
        }
        build.job.progress.warn(mismatch);
    }
    Ok(writer.index)
}

/// The reason to list for an item that the table lacks. `None` if the model encodes such items.
fn why_only_stored_rows(
    build: &Build,
    bundle: &Bundle,
    model: &JobModel,
) -> Result<Option<String>> {
    Ok(match model.load_item_graph()? {
        None if bundle.item_encoder().computes_vectors() => None,
        None => Some("the table has no row for it".to_owned()),
        // The CPU may have room for it.
        Some(needs) if model.is_on_gpu() && build.job.device == DeviceRequest::Auto => {
            return Err(build.job.budget.too_small(needs).into());
        }
        Some(needs) => Some(format!(
            "the table has no row for it, and the item graph takes --memory-budget {}MiB",
            build.job.budget.smallest(needs) / MIB
        )),
    })
}

fn run_model(
    build: &Build,
    model: &JobModel,
    rows: u32,
    chunks: Receiver<(Chunk, ItemBatch)>,
    encoded: SyncSender<(Chunk, Vec<Encoded>)>,
) -> Result<()> {
    let mut has_encoded = false;
    for (chunk, inputs) in chunks {
        let is_mostly_new = chunk.new_keys.len() * 2 > chunk.rows.len();
        if is_mostly_new && !std::mem::replace(&mut has_encoded, true) {
            build.job.progress.restart_pace();
        }
        let share = |done: usize| (f64::from(chunk.span.start) + done as f64) / f64::from(rows);
        let vectors = model.encode(inputs, |done| build.job.progress.advance(share(done)))?;
        report_model(build, model);
        if encoded.send((chunk, vectors)).is_err() {
            break;
        }
    }
    Ok(())
}

fn report_model(build: &Build, model: &JobModel) {
    let stats = model.stats();
    build.job.report_gpu_memory();
    build.job.progress.update(|report| {
        report.sizes.graphs = stats.iter().map(|&(part, stats)| (part.into(), stats)).collect();
        report.sizes.encoder = report.sizes.graphs.remove("item");
    });
}

/// Starts the index, unless the disk is too full for it.
fn create_index(folder: &Path, bundle: &Bundle, rows: u32, dim: usize) -> Result<IndexWriter> {
    let (finished, working) = nextup_index::file_bytes(rows.into(), dim);
    let needed = finished + working;
    if let Some(free) = files::free_bytes(folder).filter(|&free| free < needed) {
        let (needed, free) = (bytesize::ByteSize(needed), bytesize::ByteSize(free));
        anyhow::bail!("the index takes {needed} of disk, but {} has {free} free", folder.display());
    }
    Ok(IndexWriter::create(folder, rows, dim, metric(bundle))?)
}
