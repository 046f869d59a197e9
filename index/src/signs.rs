//! One bit for each number of a vector: whether it is over the center's.
//!
//! A scan waits for memory, and these take a sixth of the codes' bytes. They are too coarse to rank
//! by, but they tell which rows are worth reading the codes of.

use crate::codes::{Quantizer, has_nibbles, quantize};
use crate::kernel::{BATCH, BLOCK, Kernel, padded, prefetch};
use crate::mapped::row_of;

/// The numbers in a block: the first 64 in its bytes' lowest bits, the next 64 in their second.
const NUMBERS: usize = 8 * BLOCK;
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
    code: Vec<i8>,
}

impl<'a> SignQuery<'a> {
    pub fn new(quantizer: &Quantizer, signs: &'a [i8], query: &[f32]) -> Self {
        let mut code = vec![0; query.len().next_multiple_of(NUMBERS)];
        quantize(&quantizer.weighted(query), &mut code);
        Self { signs, code }
    }

    /// Replaces `scores` with one for each row, on a scale of their own.
    pub fn score(&self, rows: &[u32], scores: &mut Vec<i32>) {
        let (kernel, width, mut ahead) = (Kernel::best(), self.code.len() / 8, rows.iter());
        let load = |&row: &u32| prefetch(row_of(self.signs, width, row));
        scores.clear();
        ahead.by_ref().take(LOOKAHEAD).for_each(load);
        for rows in rows.chunks(BATCH) {
            ahead.by_ref().take(BATCH).for_each(load);
            scores.extend(kernel.batch_of_bits(&self.code, self.signs, padded(rows)));
        }
        scores.truncate(rows.len());
    }
}
