//! The int8 form of the vectors: `vector ≈ center + scale * code`, with one scale a row.
//!
//! Text encoders put all their vectors in a narrow cone, so taking the center off first spends the
//! eight bits on what tells rows apart.

use serde::{Deserialize, Serialize};

use crate::kernel::{self, BATCH, BLOCK, Kernel, lane_sum};
use crate::mapped::row_of;

/// The scale of a row that has no vector. Real scales are never negative.
pub const ABSENT: f32 = -1.0;

/// Covers `f32` rounding, relative to the product of the two lengths.
const ROUNDING: f32 = 1e-5;

pub fn code_width(dim: usize) -> usize {
    dim.next_multiple_of(BLOCK)
}

/// Whether sketches of this width have four bits a number.
pub fn has_nibbles(dim: usize) -> bool {
    dim > 2 * BLOCK
}

/// How well a code fits its vector. The lengths are in units of the scale.
#[derive(Default)]
pub struct CodeError {
    pub scale: f32,
    pub code_length: f32,
    pub error_length: f32,
}

impl CodeError {
    pub fn worst(self, other: Self) -> Self {
        Self {
            scale: self.scale.max(other.scale),
            code_length: self.code_length.max(other.code_length),
            error_length: self.error_length.max(other.error_length),
        }
    }
}

/// For numbers under four million. `f32::round` is a call on x86-64, which no loop vectorises.
#[inline]
pub fn round(x: f32) -> f32 {
    const WHOLE_FROM: f32 = 1.5 * (1 << 23) as f32;
    x + WHOLE_FROM - WHOLE_FROM
}

/// The bits of positive floats sort as they do, and integers vectorise.
pub fn peak(vector: &[f32]) -> f32 {
    f32::from_bits(vector.iter().fold(0, |peak, x| peak.max(x.abs().to_bits() as i32)) as u32)
}

pub fn quantize(vector: &[f32], code: &mut [i8]) -> CodeError {
    let scale = (peak(vector) / 127.0).max(f32::MIN_POSITIVE);
    let inverse = scale.recip();
    let level = |x: f32| round((x * inverse).clamp(-127.0, 127.0));
    code.iter_mut().zip(vector).for_each(|(code, &x)| *code = level(x) as i8);
    CodeError {
        scale,
        code_length: lane_sum(vector, |x| level(x).powi(2)).sqrt(),
        error_length: lane_sum(vector, |x| (x * inverse - level(x)).powi(2)).sqrt(),
    }
}

/// The center, and the worst fit of any row, which bounds the error of every estimated score.
#[derive(Serialize, Deserialize)]
pub struct Quantizer {
    pub center: Vec<f32>,
    /// How widely each column varies beside the others. Sketches divide by it.
    pub spread: Vec<f32>,
    longest_code: f32,
    longest_error: f32,
}

impl Quantizer {
    pub fn fit<'a>(dim: usize, sample: impl Iterator<Item = &'a [f32]>) -> Self {
        let (mut means, mut squares, mut count) = (vec![0.0; dim], vec![0.0; dim], 0.0);
        for vector in sample {
            count += 1.0;
            for ((mean, square), &x) in means.iter_mut().zip(&mut squares).zip(vector) {
                let step = f64::from(x) - *mean;
                *mean += step / count;
                *square += step * (f64::from(x) - *mean);
            }
        }
        let usual = (squares.iter().sum::<f64>() / dim as f64).max(f64::MIN_POSITIVE);
        // Without a floor, a row that stands out in a quiet column would lose all the others.
        let spread = |square: &f64| (square / usual).sqrt().max(0.5) as f32;
        Self {
            center: means.iter().map(|&mean| mean as f32).collect(),
            // What it saves a sketch it costs the query's code, so it pays only where that has more bits.
            spread: if has_nibbles(dim) {
                squares.iter().map(spread).collect()
            } else {
                vec![1.0; dim]
            },
            longest_code: 0.0,
            longest_error: 0.0,
        }
    }

    /// Its fit must be passed to [`Quantizer::allow_for`].
    pub fn encode(&self, vector: &[f32], code: &mut [i8]) -> CodeError {
        let centered: Vec<f32> = vector.iter().zip(&self.center).map(|(x, c)| x - c).collect();
        quantize(&centered, code)
    }

    /// A vector less the center, in units of each column's spread.
    pub fn standardized(&self, vector: &[f32]) -> Vec<f32> {
        let columns = vector.iter().zip(&self.center).zip(&self.spread);
        columns.map(|((x, center), spread)| (x - center) / spread).collect()
    }

    /// The query for such vectors.
    pub fn weighted(&self, query: &[f32]) -> Vec<f32> {
        query.iter().zip(&self.spread).map(|(x, spread)| x * spread).collect()
    }

    pub fn allow_for(&mut self, worst: CodeError) {
        (self.longest_code, self.longest_error) = (worst.code_length, worst.error_length);
    }

    /// The part of a score that all rows share, rounded up.
    pub fn offset(&self, query: &[f32]) -> f32 {
        let dot = |a, b| Kernel::best().dot(a, b);
        let lengths = dot(query, query).sqrt() * dot(&self.center, &self.center).sqrt();
        dot(query, &self.center) + ROUNDING * lengths
    }

    pub fn query(&self, vector: Vec<f32>) -> QuantizedQuery {
        let mut code = vec![0; code_width(vector.len())];
        let fit = quantize(&vector, &mut code);
        let length = fit.scale * (fit.code_length + fit.error_length);
        // Cauchy-Schwarz on the row's rounding error, then on the query's.
        let slack = length * (self.longest_error + ROUNDING * self.longest_code)
            + fit.scale * fit.error_length * self.longest_code;
        QuantizedQuery { offset: self.offset(&vector), vector, code, scale: fit.scale, slack }
    }
}

pub struct QuantizedQuery {
    pub vector: Vec<f32>,
    code: Vec<i8>,
    scale: f32,
    offset: f32,
    slack: f32,
}

#[derive(Clone, Copy)]
pub struct Codes<'a> {
    codes: &'a [i8],
    scales: &'a [f32],
    width: usize,
    pub kernel: &'static Kernel,
}

impl<'a> Codes<'a> {
    pub fn new(codes: &'a [i8], scales: &'a [f32], dim: usize) -> Self {
        Self { codes, scales, width: code_width(dim), kernel: Kernel::best() }
    }

    #[inline]
    pub fn code(&self, row: u32) -> &'a [i8] {
        row_of(self.codes, self.width, row)
    }

    #[inline]
    pub fn scale(&self, row: u32) -> f32 {
        self.scales.get(row as usize).copied().unwrap_or(ABSENT)
    }

    #[inline]
    pub fn has(&self, row: u32) -> bool {
        self.scale(row) >= 0.0
    }

    #[inline]
    pub fn prefetch(&self, row: u32) {
        kernel::prefetch(self.code(row));
    }

    /// For rows that lie far apart.
    #[inline]
    pub fn prefetch_scale(&self, row: u32) {
        kernel::prefetch(row_of(self.scales, 1, row));
    }

    #[inline]
    pub fn products(&self, code: &[i8], rows: [u32; BATCH]) -> [i32; BATCH] {
        self.kernel.batch_of_codes(code, self.codes, rows)
    }

    /// For each row, a number that its true score does not exceed.
    #[inline]
    pub fn upper_bounds(&self, query: &QuantizedQuery, rows: [u32; BATCH]) -> [f32; BATCH] {
        self.scores(query, rows, query.slack)
    }

    #[inline]
    pub fn estimates(&self, query: &QuantizedQuery, rows: [u32; BATCH]) -> [f32; BATCH] {
        self.scores(query, rows, 0.0)
    }

    #[inline(always)]
    fn scores(&self, query: &QuantizedQuery, rows: [u32; BATCH], slack: f32) -> [f32; BATCH] {
        let products = self.products(&query.code, rows);
        std::array::from_fn(|at| {
            query.offset + self.scale(rows[at]) * (products[at] as f32 * query.scale + slack)
        })
    }
}
