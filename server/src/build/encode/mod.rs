//! Gives each item its stored row, or else streams it through the model, a chunk at a time.
//!
//! One thread reads and tokenizes, one runs the model and one writes, each on a chunk of its own.
//! The store of encoder output is the checkpoint: a job that starts again finds its vectors there.

mod read;
mod write;

use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use anyhow::Result;
use bytesize::MIB;
use nextup_index::IndexWriter;
use nextup_model::{Bundle, Device, DeviceRequest, ItemBatch};

use self::read::{Chunk, ChunkReader};
use self::write::ChunkWriter;
use super::distribute::DistributedEncoding;
use super::{Build, Checkpoint, ReusableVectors, create_index};
use crate::error::{api_bail, quoted};
use crate::generation::{self, Items};
use crate::inference::{Encoded, JobModel};

/// Enough for sorting by length to pay, and seconds of work to lose.
pub const MOST_CHUNK_ITEMS: usize = 1024;
/// A GPU's batches are larger, and each takes texts of nearly one length.
const MOST_GPU_CHUNK_ITEMS: usize = 16_384;
const CHUNKS_IN_FLIGHT: u64 = 3;

/// The rows that `same` has a vector for are left without one.
pub fn run(
    build: &Build,
    checkpoint: &mut Checkpoint,
    bundle: &Bundle,
    items: &Items,
    same: Option<&ReusableVectors>,
) -> Result<IndexWriter> {
    let (stored, gpu) = (generation::stored_in(&build.folder, bundle)?, build.gpu_for(bundle)?);
    let device = Device::of(gpu.as_ref());
    build.progress.update(|report| report.device = Some(device.to_string()));
    let model = JobModel::new(bundle, &stored, gpu, &build.budget)?;
    let no_row = match model.load_item_graph()? {
        None if bundle.item_encoder().computes_vectors() => None,
        None => Some("the table has no row for it".to_owned()),
        // The CPU may have room for it.
        Some(needs) if model.is_on_gpu() && build.device == DeviceRequest::Auto => {
            return Err(build.budget.too_small(needs).into());
        }
        Some(needs) => Some(format!(
            "the table has no row for it, and the item graph takes --memory-budget {}MiB",
            build.budget.smallest(needs) / MIB
        )),
    };
    if !checkpoint.proven_model {
        model.replay_cases()?;
    }
    (checkpoint.dim, checkpoint.device) = (model.index_dim(), device.to_string());

    let index = create_index(&build.index_folder(), bundle, items.rows(), checkpoint.dim)?;
    let reader = ChunkReader {
        build,
        settings: checkpoint.settings()?,
        bundle,
        items,
        stored: &stored,
        same,
        no_row: no_row.as_deref(),
        preparer: model.preparer(),
        most_items: if model.is_on_gpu() { MOST_GPU_CHUNK_ITEMS } else { MOST_CHUNK_ITEMS },
        most_bytes: build.budget.split().job.chunk_bytes / CHUNKS_IN_FLIGHT,
    };
    let exchange = build.exchange.as_ref().filter(|_| no_row.is_none());
    let mut sharing = exchange.map(|exchange| DistributedEncoding {
        build,
        exchange,
        model: &model,
        width: checkpoint.dim,
    });
    sharing.as_ref().map(DistributedEncoding::resume).transpose()?;
    let output_at_start = build.runtime.block_on(build.output.latest())?;
    // Chunks on their way through the object store would keep a GPU waiting, and gain nothing alone.
    sharing.take_if(|sharing| sharing.model.is_on_gpu() && !build.has_other_workers);
    sharing.as_ref().map(|sharing| sharing.encode(reader.unencoded())).transpose()?;
    let mut writer =
        ChunkWriter { build, items, index, output_at_start, is_proven: checkpoint.proven_model };

    let has_stored = std::thread::scope(|scope| {
        let ((read, to_run), (encoded, to_write)) = (sync_channel(0), sync_channel(0));
        let reading = scope.spawn(|| reader.run(read));
        let writing = scope.spawn(|| writer.run(to_write));
        // Each ends when its neighbour has, so any one's error ends all three.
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
        build.progress.warn(mismatch);
    }
    Ok(writer.index)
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
            build.progress.restart_pace();
        }
        let share = |done: usize| (f64::from(chunk.span.start) + done as f64) / f64::from(rows);
        let vectors = model.encode(inputs, |done| build.progress.advance(share(done)))?;
        report_model(build, model);
        if encoded.send((chunk, vectors)).is_err() {
            break;
        }
    }
    Ok(())
}

fn report_model(build: &Build, model: &JobModel) {
    let stats = model.stats();
    build.report_gpu_memory();
    build.progress.update(|report| {
        report.sizes.graphs = stats.iter().map(|&(part, stats)| (part.into(), stats)).collect();
        report.sizes.encoder = report.sizes.graphs.remove("item");
    });
}
