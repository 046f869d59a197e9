//! Decodes a batch of files on several threads, within one allowance of memory.

use std::panic::resume_unwind;

use bytesize::MIB;
use nextup_model::{Picture, PictureError, Preprocessing};

use super::download::FetchError;
use super::fetcher::Fetched;

/// Enough for a shop's usual photo.
const BYTES_PER_THREAD: u64 = 32 * MIB;

pub enum PictureFailure {
    /// Decoding it takes so many bytes.
    TooLittleMemory(u64),
    Unusable(String),
    /// Its host cannot give it just now.
    Unavailable(String),
}

/// Each thread has a part of `allowed`. What does not fit in that is decoded alone afterwards.
pub fn prepare_all(
    preprocessing: &Preprocessing,
    files: &[Fetched],
    allowed: u64,
    threads: usize,
) -> Vec<Result<Picture, PictureFailure>> {
    let prepare = |file: &Fetched, allowed| {
        let file = file.as_ref().map_err(|error| match error.clone() {
            FetchError::Lasting(reason) => PictureFailure::Unusable(reason),
            FetchError::Passing(reason) => PictureFailure::Unavailable(reason),
        })?;
        preprocessing.prepare(file, allowed).map_err(|error| match error {
            PictureError::TooLittleMemory { needed } => PictureFailure::TooLittleMemory(needed),
            other => PictureFailure::Unusable(other.to_string()),
        })
    };
    let threads = threads.min((allowed / BYTES_PER_THREAD) as usize).max(1);
    let prepare_part = |part: &[Fetched]| {
        Vec::from_iter(part.iter().map(|file| prepare(file, allowed / threads as u64)))
    };
    let first_tries = std::thread::scope(|scope| {
        let parts = files.chunks(files.len().div_ceil(threads).max(1));
        let running = Vec::from_iter(parts.map(|part| scope.spawn(move || prepare_part(part))));
        let ended =
            running.into_iter().map(|part| part.join().unwrap_or_else(|why| resume_unwind(why)));
        Vec::from_iter(ended.flatten())
    });
    let settle = |(first_try, file)| match first_try {
        Err(PictureFailure::TooLittleMemory(_)) if threads > 1 => prepare(file, allowed),
        outcome => outcome,
    };
    first_tries.into_iter().zip(files).map(settle).collect()
}
