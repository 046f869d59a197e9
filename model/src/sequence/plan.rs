//! The sizes of a step, from the budget, the threads and the length of the log.

use super::embedding::CONTENT_CHUNK;
use super::shard::NEGATIVES;
use super::softmax::SCORE_CHUNK;
use super::weights::{GATES, HIDDEN, HISTORY, WIDTH};
use crate::{Error, Result};

/// A short log gets smaller steps, so that a pass still has about this many.
const STEPS_IN_PASS: usize = 150;
const MOST_STEP_EVENTS: usize = 2048;
/// With less, a thread would spend most of its time on its negatives.
const FEWEST_SHARD_EVENTS: usize = 4 * HISTORY;
/// For the threads' stacks, the list of held-out examples, and the buffers of files.
const OTHER_BYTES: usize = 3 << 20;
/// A window of one event takes the most: two items, and a history of its own.
const EVENT_NUMBERS: usize = 3 * GATES + 3 * HIDDEN + 8 * WIDTH + 32;

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub threads: usize,
    /// The most events that a thread takes in one step.
    pub shard_events: usize,
}

impl Plan {
    pub fn new(bytes: u64, threads: usize, events: u64, content_width: usize) -> Result<Self> {
        let weights = (WIDTH + HIDDEN + 2) * GATES + (HIDDEN + HISTORY + 1 + content_width) * WIDTH;
        // A matrix keeps a sixteenth to spare, and the allocator a little more.
        let bytes_of = |numbers: usize| (numbers * size_of::<f32>() * 5 / 4) as u64;
        // The optimiser has four copies, the backward pass one, and the export three.
        let shared = OTHER_BYTES as u64 + bytes_of(8 * weights);
        let buffers =
            NEGATIVES * (5 * WIDTH + 2 * SCORE_CHUNK + 16) + CONTENT_CHUNK * content_width;
        let (of_thread, of_event) = (bytes_of(weights + buffers), bytes_of(EVENT_NUMBERS));
        let least = of_thread + FEWEST_SHARD_EVENTS as u64 * of_event;
        if bytes < shared + least {
            return Err(Error::TooLittleMemory { needed: shared + least, allowed: bytes });
        }
        let step = (events as usize / STEPS_IN_PASS).min(MOST_STEP_EVENTS);
        // More threads make a step larger, but not so large that a pass has only a few.
        let useful = (events as usize / (FEWEST_SHARD_EVENTS * 32)).max(1);
        let threads = threads.clamp(1, useful).min(((bytes - shared) / least) as usize);
        let fitting = ((bytes - shared) / threads as u64 - of_thread) / of_event;
        let wanted = (step / threads).max(if threads > 1 { FEWEST_SHARD_EVENTS } else { HISTORY });
        Ok(Self { threads, shard_events: wanted.min(fitting as usize) })
    }
}
