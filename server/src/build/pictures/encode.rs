//! Streams the pictures that have no vector yet into the vector cache, a chunk at a time.
//!
//! One thread fetches and decodes a chunk while the model is busy with the one before.

use std::collections::HashMap;
use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use anyhow::{Context, Result};
use nextup_model::{Device, GpuQuota, ImageEncoder, ImageModel, Picture};

use super::keys::{EarlierPictures, PictureRows};
use crate::build::job::{JobContext, MOST_LISTED_ITEMS};
use crate::build::state::Build;
use crate::inference::{self, decoding_bytes, keyed_vectors, no_room_to_decode, with_reasons};
use crate::pictures::{Fetcher, PictureFailure, PictureSettings, prepare_all};

/// Seconds of work to lose in a crash. Each picture of a chunk is also an open file.
const MOST_CHUNK_PICTURES: u64 = 64;
const MOST_GPU_CHUNK_PICTURES: u64 = 256;
/// The two that are in flight, and one more for the buffers of downloads.
const CHUNKS_IN_MEMORY: u64 = 3;

/// Why the first pictures that have failed did, by their keys.
pub type Reasons = HashMap<u128, String>;

pub struct Encoding<'a> {
    reader: ChunkReader<'a>,
    gpu: Option<GpuQuota>,
    /// It is loaded for the first picture, which most jobs never come to.
    encoder: Option<ImageEncoder>,
    /// The pictures that the active generation has no vector for.
    count: usize,
    reasons: Reasons,
}

#[derive(Clone)]
struct ChunkReader<'a> {
    build: &'a Build,
    settings: &'a PictureSettings,
    rows: &'a PictureRows,
    earlier: Option<&'a EarlierPictures>,
    model: ImageModel,
    is_for_gpu: bool,
}

#[derive(Default)]
struct Chunk {
    /// The pictures that it settles, with those that are cached or left out.
    size: usize,
    keys: Vec<u128>,
    pictures: Vec<Picture>,
    failures: Vec<(u128, String)>,
}

impl<'a> Encoding<'a> {
    pub fn new(
        build: &'a Build,
        settings: &'a PictureSettings,
        rows: &'a PictureRows,
        earlier: Option<&'a EarlierPictures>,
    ) -> Result<Self> {
        let model = inference::image_model_in(&build.job.folder)?;
        let device = build.job.find_device()?.for_image_model(&model, &build.job.budget)?;
        let is_for_gpu = device.gpu.is_some();
        let reader = ChunkReader { build, settings, rows, earlier, model, is_for_gpu };
        let count = reader.wanted().count();
        let may_load = count > 0 || earlier.is_none();
        let gpu = if may_load { build.job.open_gpu(&device, &build.bundle()?)? } else { None };
        Ok(Self { reader, gpu, encoder: None, count, reasons: Reasons::new() })
    }

    pub fn encoder(&mut self) -> Result<&mut ImageEncoder> {
        let ChunkReader { build: Build { job, .. }, model, .. } = &self.reader;
        let encoder = match self.encoder.take() {
            Some(encoder) => encoder,
            None => {
                let device = Device::of(self.gpu.as_ref()).to_string();
                job.progress
                    .update(|report| report.pictures.get_or_insert_default().device = Some(device));
                inference::load_image_encoder(model, self.gpu.clone(), &job.budget, self.count)?
            }
        };
        Ok(self.encoder.insert(encoder))
    }

    pub fn run(mut self) -> Result<Reasons> {
        let reader = self.reader.clone();
        std::thread::scope(|scope| {
            let (read, to_encode) = sync_channel(0);
            let reading = scope.spawn(|| reader.run(read));
            // Each ends when the other has.
            let encoded = self.encode_chunks(to_encode);
            encoded.and(reading.join().unwrap_or_else(|why| resume_unwind(why)))
        })?;
        Ok(self.reasons)
    }

    fn encode_chunks(&mut self, chunks: Receiver<Chunk>) -> Result<()> {
        let Build { job, cache, .. } = self.reader.build;
        let (count, mut done, mut has_encoded) = (self.count as f64, 0, false);
        for Chunk { size, keys, pictures, mut failures } in chunks {
            done += size - keys.len();
            if !keys.is_empty() {
                let encoder = self.encoder()?;
                if !std::mem::replace(&mut has_encoded, true) {
                    job.progress.restart_pace();
                }
                let progress = |more: usize| job.progress.advance((done + more) as f64 / count);
                let vectors = with_reasons(encoder.encode(pictures, progress)?);
                job.runtime.block_on(cache.put(&keyed_vectors(&keys, &vectors)))?;
                job.report_gpu_memory();
                failures.extend(
                    keys.iter()
                        .zip(vectors)
                        .filter_map(|(&key, vector)| Some((key, vector.err()?))),
                );
            }
            done += keys.len();
            job.progress.advance(done as f64 / count);
            if self.reasons.len() < MOST_LISTED_ITEMS {
                self.reasons.extend(failures);
            }
        }
        Ok(())
    }
}

impl ChunkReader<'_> {
    fn wanted(&self) -> impl Iterator<Item = (u32, u128)> {
        let is_known =
            |key| self.earlier.is_some_and(|earlier| earlier.row_with_vector(key).is_some());
        self.rows.distinct().filter(move |&(_, key)| !is_known(key))
    }

    fn run(&self, chunks: SyncSender<Chunk>) -> Result<()> {
        let JobContext { folder, budget, .. } = &self.build.job;
        let fitting = budget.split().job.chunk_bytes
            / CHUNKS_IN_MEMORY
            / self.model.preprocessing().picture_bytes();
        let most = if self.is_for_gpu { MOST_GPU_CHUNK_PICTURES } else { MOST_CHUNK_PICTURES };
        let (fetcher, mut wanted) = (Fetcher::new(self.settings, folder), self.wanted());
        loop {
            let some = Vec::from_iter(wanted.by_ref().take(fitting.clamp(1, most) as usize));
            if some.is_empty() || chunks.send(self.read(&fetcher, &some)?).is_err() {
                return Ok(());
            }
        }
    }

    fn read(&self, fetcher: &Fetcher, wanted: &[(u32, u128)]) -> Result<Chunk> {
        let Build { job: JobContext { runtime, budget, .. }, cache, is_refresh, .. } = self.build;
        let cached =
            runtime.block_on(cache.get(&Vec::from_iter(wanted.iter().map(|&(_, key)| key))))?;
        let mut chunk = Chunk { size: wanted.len(), ..Chunk::default() };
        let (mut keys, mut addresses) = (Vec::new(), Vec::new());
        for &(row, key) in wanted.iter().filter(|(_, key)| !cached.contains_key(key)) {
            if *is_refresh && self.earlier.is_some_and(|earlier| earlier.has_tried(key)) {
                chunk.failures.push((
                    key,
                    "an earlier job failed on it, and a refresh does not try again".into(),
                ));
            } else {
                let source = self.settings.source_of(&self.rows.items.item(row)?);
                addresses.push(source.context("an item has lost its picture")?.address);
                keys.push(key);
            }
        }
        let files = runtime.block_on(fetcher.fetch_all(&addresses));
        // A GPU encodes faster than one thread decodes.
        let threads = budget.split().job.threads.div_ceil(if self.is_for_gpu { 1 } else { 4 });
        let pictures =
            prepare_all(self.model.preprocessing(), &files, decoding_bytes(budget), threads);
        for (key, picture) in keys.into_iter().zip(pictures) {
            match picture {
                Ok(picture) => {
                    chunk.keys.push(key);
                    chunk.pictures.push(picture);
                }
                Err(PictureFailure::Unusable(reason)) => chunk.failures.push((key, reason)),
                Err(PictureFailure::TooLittleMemory(bytes)) => {
                    chunk.failures.push((key, no_room_to_decode(bytes, budget)));
                }
            }
        }
        Ok(chunk)
    }
}
