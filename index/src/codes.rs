//! The int8 form of the vectors: `vector ≈ center + scale * code`, with one scale a row.
//!
//! Text encoders put all their vectors in a narrow cone, so taking the center off first spends the
//! eight bits on what tells rows apart.

use serde::{Deserialize, Serialize};

use crate::kernel::{self, BLOCK, Kernel};
use crate::mapped::row_of;

/// The scale of a row that has no vector. Real scales are never negative.
pub const ABSENT: f32 = -1.0;

/// Covers `f32` rounding, relative to the product of the two lengths.
const ROUNDING: f32 = 1e-5;

pub fn code_width(dim: usize) -> usize {
    dim.next_multiple_of(BLOCK)
}

/// How well a code fits its vector. The lengths are in units of the scale.
pub struct Fit {
    pub scale: f32,
    code_length: f32,
    error_length: f32,
}

pub fn quantize(vector: &[f32], code: &mut [i8]) -> Fit {
    let peak = vector.iter().fold(0.0f32, |peak, x| peak.max(x.abs()));
    let scale = (peak / 127.0).max(f32::MIN_POSITIVE);
    let (mut code_square, mut error_square) = (0.0f32, 0.0f32);
    for (code, &x) in code.iter_mut().zip(vector) {
        let exact = x / scale;
        let rounded = exact.round().clamp(-127.0, 127.0);
        *code = rounded as i8;
        code_square += rounded * rounded;
        error_square += (exact - rounded).powi(2);
    }
    Fit { scale, code_length: code_square.sqrt(), error_length: error_square.sqrt() }
}

/// The center, and the worst fit of any row, which bounds the error of every estimated score.
#[derive(Serialize, Deserialize)]
pub struct Quantizer {
    pub center: Vec<f32>,
    longest_code: f32,
    longest_error: f32,
}

impl Quantizer {
    pub fn new(center: Vec<f32>) -> Self {
        Self { center, longest_code: 0.0, longest_error: 0.0 }
    }

    /// Writes the code of `vector` and returns its scale.
    pub fn encode(&mut self, vector: &[f32], code: &mut [i8]) -> f32 {
        let centered: Vec<f32> = vector.iter().zip(&self.center).map(|(x, c)| x - c).collect();
        let fit = quantize(&centered, code);
        self.longest_code = self.longest_code.max(fit.code_length);
        self.longest_error = self.longest_error.max(fit.error_length);
        fit.scale
    }

    pub fn query(&self, vector: Vec<f32>) -> Query {
        let kernel = Kernel::best();
        let mut code = vec![0; code_width(vector.len())];
        let fit = quantize(&vector, &mut code);
        let length = fit.scale * (fit.code_length + fit.error_length);
        let center_length = kernel.dot(&self.center, &self.center).sqrt();
        // Cauchy-Schwarz on the row's rounding error, then on the query's.
        let slack = length * (self.longest_error + ROUNDING * self.longest_code)
            + fit.scale * fit.error_length * self.longest_code;
        let offset = kernel.dot(&vector, &self.center) + ROUNDING * length * center_length;
        Query { vector, code, scale: fit.scale, offset, slack }
    }
}

pub struct Query {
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
    pub kernel: Kernel,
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
        kernel::prefetch(row_of(self.scales, 1, row));
    }

    /// The row's score, roughly, less a constant that all rows share.
    #[inline]
    pub fn estimate(&self, query: &Query, row: u32) -> f32 {
        self.kernel.dot_codes(&query.code, self.code(row)) as f32 * self.scale(row) * query.scale
    }

    /// A number that the row's true score does not exceed.
    #[inline]
    pub fn ceiling(&self, query: &Query, row: u32, estimate: f32) -> f32 {
        query.offset + estimate + self.scale(row) * query.slack
    }
}
