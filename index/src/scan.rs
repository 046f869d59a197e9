//! Finds the best rows by reading the codes of all that pass a filter.

use std::collections::BinaryHeap;

use crate::codes::{Codes, QuantizedQuery};
use crate::filter::RowFilter;
use crate::kernel::{BATCH, padded, prefetch};
use crate::mapped::row_of;
use crate::signs::SignQuery;
use crate::top::{Hit, Shortlist, Top};

const LISTED_AT_ONCE: usize = 1024;
const RESCORED_AT_ONCE: usize = 512;
const LOOKAHEAD: usize = 2 * BATCH;
/// The rows from which a rough scan learns what a good score by signs is.
const SAMPLE: usize = 2000;
/// They come from at least one block of rows in so many.
const WIDEST_STEP: usize = 5;

pub struct Scan<'a> {
    pub query: QuantizedQuery,
    pub codes: Codes<'a>,
    pub vectors: &'a [f32],
    pub top: Top,
}

/// Of about so many `passing` rows, the codes of so many are read, for the best `k`.
#[derive(Clone, Copy)]
pub struct Sieve {
    pub k: usize,
    pub passing: usize,
    pub kept: usize,
}

impl Sieve {
    /// Goes by the codes of the rows whose signs are best. The scores are the codes' too.
    pub fn scan(
        self,
        query: &QuantizedQuery,
        codes: Codes,
        signs: &SignQuery,
        rows: u32,
        filter: &impl RowFilter,
    ) -> Vec<Hit> {
        let Self { k, passing, kept } = self;
        let (mut scores, mut sample) = (Vec::new(), Vec::new());
        // An odd step does not fall in with a pattern of rows as easily. Adjacent rows are often
        // alike, so the sample takes a few from each of many blocks.
        let step = (passing / SAMPLE).min(WIDEST_STEP) | 1;
        for_each_list(rows, filter, step, |listed| {
            let some = listed.iter().copied().step_by((passing / SAMPLE / step).max(1));
            signs.score(&Vec::from_iter(some), &mut scores);
            sample.extend(scores.iter().take(4 * SAMPLE - sample.len()));
        });
        let least = match sample.len() {
            few if few < SAMPLE / 4 => i32::MIN,
            all => {
                let rank = (all * kept / passing.max(1)).min(all - 1);
                *sample.select_nth_unstable_by(rank, |a: &i32, b| b.cmp(a)).1
            }
        };
        let (mut best, mut sifted) = (Shortlist::new(k, Hit::LOWEST), Vec::new());
        let mut read_codes = |sifted: &mut Vec<u32>| {
            sifted.iter().for_each(|&row| codes.prefetch_scale(row));
            for_each_batch(codes, sifted, |rows| {
                let estimates = codes.estimates(query, padded(rows));
                for (&row, score) in rows.iter().zip(estimates) {
                    let hit = Hit { row, score };
                    if best.admits(hit) && codes.has(row) && filter.passes(row) {
                        best.offer(hit);
                    }
                }
            });
            sifted.clear();
        };
        for_each_list(rows, filter, 1, |listed| {
            signs.score(listed, &mut scores);
            let mut end = 0;
            for (at, &score) in scores.iter().enumerate() {
                listed[end] = listed[at];
                end += usize::from(score >= least);
            }
            sifted.extend(&listed[..end]);
            if sifted.len() >= LISTED_AT_ONCE {
                read_codes(&mut sifted);
            }
        });
        read_codes(&mut sifted);
        best.into_best_first()
    }
}

impl Scan<'_> {
    /// Exact, yet it reads the full vector only of rows whose code leaves them a chance.
    pub fn exact(mut self, rows: u32, filter: &impl RowFilter) -> Vec<Hit> {
        let mut candidates = Vec::new();
        for_each_list(rows, filter, 1, |listed| {
            let threshold = self.top.threshold();
            for_each_batch(self.codes, listed, |rows| {
                let bounds = self.codes.upper_bounds(&self.query, padded(rows));
                // Most batches end here. A fold has no early exit, and so it is vectorised.
                if !bounds.iter().fold(false, |any, &bound| any | (bound >= threshold)) {
                    return;
                }
                for (&row, score) in rows.iter().zip(bounds) {
                    if score >= threshold && self.codes.has(row) && filter.passes(row) {
                        candidates.push(Hit { row, score });
                    }
                }
            });
            if candidates.len() >= RESCORED_AT_ONCE {
                self.rescore(&mut candidates);
            }
        });
        self.rescore(&mut candidates);
        self.top.into_best_first()
    }

    /// Offers up to a batch of rows, exactly. `filter` is asked only about those with a chance.
    #[inline]
    pub fn offer(&mut self, rows: &[u32], filter: impl RowFilter) {
        let Self { query, codes, vectors, top } = self;
        for (&row, bound) in rows.iter().zip(codes.upper_bounds(query, padded(rows))) {
            if bound >= top.threshold() && codes.has(row) && filter.passes(row) {
                let vector = row_of(vectors, query.vector.len(), row);
                top.offer(Hit { row, score: codes.kernel.dot(&query.vector, vector) });
            }
        }
    }

    /// Takes the highest upper bounds first, after which most of the others have no chance.
    fn rescore(&mut self, candidates: &mut Vec<Hit>) {
        let vector = |row| row_of(self.vectors, self.query.vector.len(), row);
        let mut best_first = BinaryHeap::from(std::mem::take(candidates));
        while let Some(Hit { row, .. }) =
            best_first.pop().filter(|hit| hit.score >= self.top.threshold())
        {
            best_first.peek().into_iter().for_each(|next| prefetch(vector(next.row)));
            self.top
                .offer(Hit { row, score: self.codes.kernel.dot(&self.query.vector, vector(row)) });
        }
    }
}

/// Lists the rows that may pass, a thousand or so at a time, from one block of rows in every `step`.
fn for_each_list(
    rows: u32,
    filter: &impl RowFilter,
    step: usize,
    mut read: impl FnMut(&mut [u32]),
) {
    let (mut listed, mut count) = ([0; LISTED_AT_ONCE + usize::BITS as usize], 0);
    for start in (0..rows).step_by(step * usize::BITS as usize) {
        let within = usize::MAX >> usize::BITS.saturating_sub(rows - start);
        let mut bits = filter.may_pass(start, rows) & within;
        while bits != 0 {
            listed[count] = start + bits.trailing_zeros();
            (count, bits) = (count + 1, bits & (bits - 1));
        }
        if count >= LISTED_AT_ONCE {
            read(&mut listed[..std::mem::take(&mut count)]);
        }
    }
    read(&mut listed[..count]);
}

/// The codes of later rows are being loaded meanwhile.
fn for_each_batch(codes: Codes, rows: &[u32], mut read: impl FnMut(&[u32])) {
    let mut ahead = rows.iter();
    ahead.by_ref().take(LOOKAHEAD).for_each(|&row| codes.prefetch(row));
    for rows in rows.chunks(BATCH) {
        ahead.by_ref().take(BATCH).for_each(|&row| codes.prefetch(row));
        read(rows);
    }
}
