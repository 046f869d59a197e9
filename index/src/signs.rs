//! One bit for each number of a vector: whether it is over the center's.
//!
//! A scan waits for memory, and these take a sixth of the codes' bytes. They are too coarse to rank
//! by, but they tell which rows are worth reading the codes of.

use crate::codes::{Quantizer, code_width, has_nibbles, peak, round};
use crate::kernel::{BATCH, BLOCK, Kernel, padded, prefetch_line};

/// The numbers in a block: the first 64 in its bytes' lowest bits, the next 64 in their second.
const NUMBERS: usize = 8 * BLOCK;
/// The query's numbers are rounded to at most this. That loses little beside what the signs do.
const LEVELS: f32 = 15.0;
const LOOKAHEAD: usize = 4 * BATCH;

/// Narrow codes are quick enough to scan, and have no signs.
pub fn sign_width(dim: usize) -> usize {
    if has_nibbles(dim) { dim.div_ceil(NUMBERS) * BLOCK } else { 0 }
}

/// Writes the signs of `vector` over zeros.
pub fn encode(quantizer: &Quantizer, vector: &[f32], signs: &mut [i8]) {
    for (block, numbers) in
        signs.chunks_mut(BLOCK).zip(quantizer.standardized(vector).chunks(NUMBERS))
    {
        for (bit, numbers) in numbers.chunks(BLOCK).enumerate() {
            block.iter_mut().zip(numbers).for_each(|(byte, &x)| *byte |= i8::from(x > 0.0) << bit);
        }
    }
}

/// Puts rows in a rough order for one query. It goes by their directions from the center alone.
pub struct SignQuery<'a> {
    signs: &'a [i8],
    width: usize,
    code: Vec<i8>,
}

impl<'a> SignQuery<'a> {
    pub fn new(quantizer: &Quantizer, signs: &'a [i8], query: &[f32]) -> Self {
        let (numbers, mut code) = (quantizer.weighted(query), vec![0; code_width(query.len())]);
        let step = (peak(&numbers) / LEVELS).max(f32::MIN_POSITIVE);
        for (at, (code, x)) in code.iter_mut().zip(numbers).enumerate() {
            // The kernel counts the bits of a nibble as 1, 2, 4 and 8, and this evens them out.
            *code = (round((x / step).clamp(-LEVELS, LEVELS)) as i8) << (3 - at / BLOCK % 4);
        }
        Self { signs, width: sign_width(query.len()), code }
    }

    /// Replaces `scores` with one for each row, on a scale of their own.
    pub fn score(&self, rows: &[u32], scores: &mut Vec<i32>) {
        let load = |rows: &[u32]| {
            for line in (0..self.width).step_by(BLOCK) {
                let first = self.signs.as_ptr().wrapping_add(line);
                for &row in rows {
                    prefetch_line(first.wrapping_add(row as usize * self.width));
                }
            }
        };
        let (first, later) = rows.split_at(LOOKAHEAD.min(rows.len()));
        let (kernel, mut ahead) = (Kernel::best(), later.as_chunks::<BATCH>().0.iter());
        load(first);
        scores.resize(rows.len().next_multiple_of(BATCH), 0);
        for (rows, scores) in rows.chunks(BATCH).zip(scores.as_chunks_mut().0) {
            ahead.next().into_iter().for_each(|rows| load(rows));
            *scores = kernel.batch_of_bits(&self.code, self.signs, padded(rows));
        }
        scores.truncate(rows.len());
    }
}
