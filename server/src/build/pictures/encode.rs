//! Streams the pictures that have no vector yet into the vector cache, a chunk at a time.
//!
//! One thread fetches and decodes a chunk while the model is busy with the one before.

use std::collections::HashMap;
use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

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
/// Before each further round of the pictures that their hosts could not give.
const PAUSES: [Duration; 3] =
    [Duration::from_secs(5), Duration::from_secs(20), Duration::from_secs(60)];
/// Fewer are not worth a long pause, since most catalogues have some links to dead hosts.
const MANY_PICTURES: usize = 16;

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

/// The pictures that their hosts could not give in one round.
struct Unavailable<'a> {
    /// By row. Until the round reaches a row, it is as the last round left it.
    marks: &'a mut [u8],
    count: usize,
    reasons: Reasons,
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
        let unavailable = std::thread::scope(|scope| {
            let (read, to_encode) = sync_channel(0);
            let reading = scope.spawn(|| reader.run(read));
            // Each ends when the other has.
            let encoded = self.encode_chunks(to_encode);
            encoded.and(reading.join().unwrap_or_else(|why| resume_unwind(why)))
        })?;
        self.reasons.extend(unavailable);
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

    /// Returns why the first of the pictures that stay unavailable do.
    fn run(&self, chunks: SyncSender<Chunk>) -> Result<Reasons> {
        let mut marks = self.rows.create_unavailable(self.build)?;
        self.wanted().for_each(|(row, _)| marks[row as usize] = 1);
        let (mut left_before, mut pauses) = (self.wanted().count(), 0);
        let reasons = loop {
            let Some(left) = self.round(&mut marks, &chunks)? else { break Reasons::new() };
            // A host that lets only so many through at a time is waited for as long as it does.
            if left_before - left.count >= MANY_PICTURES {
                pauses = 0;
            }
            let fewest = if pauses == 0 { 1 } else { MANY_PICTURES };
            // A refresh leaves them to the next one.
            let is_worth_it = left.count >= fewest && !self.build.is_refresh;
            let Some(&pause) = PAUSES.get(pauses).filter(|_| is_worth_it) else {
                break left.reasons;
            };
            tracing::info!("{} pictures are unavailable; trying again in {pause:?}", left.count);
            std::thread::sleep(pause);
            (left_before, pauses) = (left.count, pauses + 1);
        };
        marks.finish()?;
        Ok(reasons)
    }

    /// Reads the pictures whose rows are marked. `None` if the encoder has ended.
    fn round<'m>(
        &self,
        marks: &'m mut [u8],
        chunks: &SyncSender<Chunk>,
    ) -> Result<Option<Unavailable<'m>>> {
        let JobContext { folder, budget, .. } = &self.build.job;
        let fitting = budget.split().job.chunk_bytes
            / CHUNKS_IN_MEMORY
            / self.model.preprocessing().picture_bytes();
        let most = if self.is_for_gpu { MOST_GPU_CHUNK_PICTURES } else { MOST_CHUNK_PICTURES };
        // A new fetcher also asks the hosts that the last one had given up on.
        let (fetcher, mut wanted) = (Fetcher::new(self.settings, folder), self.wanted());
        let mut left = Unavailable { marks, count: 0, reasons: Reasons::new() };
        loop {
            let marked = wanted.by_ref().filter(|&(row, _)| left.marks[row as usize] != 0);
            let some = Vec::from_iter(marked.take(fitting.clamp(1, most) as usize));
            if some.is_empty() {
                return Ok(Some(left));
            }
            if chunks.send(self.read(&fetcher, &some, &mut left)?).is_err() {
                return Ok(None);
            }
        }
    }

    fn read(
        &self,
        fetcher: &Fetcher,
        wanted: &[(u32, u128)],
        left: &mut Unavailable,
    ) -> Result<Chunk> {
        let Build { job: JobContext { runtime, budget, .. }, cache, is_refresh, .. } = self.build;
        let cached =
            runtime.block_on(cache.get(&Vec::from_iter(wanted.iter().map(|&(_, key)| key))))?;
        let mut chunk = Chunk { size: wanted.len(), ..Chunk::default() };
        wanted.iter().for_each(|&(row, _)| left.marks[row as usize] = 0);
        let (mut asked, mut addresses) = (Vec::new(), Vec::new());
        for &(row, key) in wanted.iter().filter(|(_, key)| !cached.contains_key(key)) {
            if *is_refresh && self.earlier.is_some_and(|earlier| earlier.has_settled(key)) {
                chunk.failures.push((
                    key,
                    "an earlier job failed on it, and a refresh does not try again".into(),
                ));
            } else {
                let source = self.settings.source_of(&self.rows.items.item(row)?);
                addresses.push(source.context("an item has lost its picture")?.address);
                asked.push((row, key));
            }
        }
        let files = runtime.block_on(fetcher.fetch_all(&addresses));
        // A GPU encodes faster than one thread decodes.
        let threads = budget.split().job.threads.div_ceil(if self.is_for_gpu { 1 } else { 4 });
        let pictures =
            prepare_all(self.model.preprocessing(), &files, decoding_bytes(budget), threads);
        for ((row, key), picture) in asked.into_iter().zip(pictures) {
            match picture {
                Ok(picture) => {
                    chunk.keys.push(key);
                    chunk.pictures.push(picture);
                }
                Err(PictureFailure::Unusable(reason)) => chunk.failures.push((key, reason)),
                Err(PictureFailure::Unavailable(reason)) => {
                    chunk.size -= 1;
                    left.marks[row as usize] = 1;
                    left.count += 1;
                    if left.reasons.len() < MOST_LISTED_ITEMS {
                        left.reasons.insert(key, reason);
                    }
                }
                Err(PictureFailure::TooLittleMemory(bytes)) => {
                    chunk.failures.push((key, no_room_to_decode(bytes, budget)));
                }
            }
        }
        Ok(chunk)
    }
}
