//! Matrices stored by row, and their products.
//!
//! A recurrent step multiplies a few rows by weights that are already in the cache. So unlike a
//! general library, these products do not first copy their operands into another layout.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use multiversion::multiversion;
use multiversion::target::match_target;

/// The width of a product must be a multiple of this.
pub const COLUMN_BLOCK: usize = 64;
const TILE_ROWS: usize = 4;
/// So many rows of the right operand stay in the first-level cache.
const DEPTH_BLOCK: usize = 128;
const LINE: usize = 16;

/// A vector load that crosses two cache lines takes twice as long.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; LINE]);

#[derive(Clone, Default)]
pub struct Matrix {
    lines: Vec<CacheLine>,
    rows: usize,
    width: usize,
}

impl Matrix {
    pub fn zeros(rows: usize, width: usize) -> Self {
        let mut matrix = Self::default();
        matrix.reset(rows, width);
        matrix
    }

    /// Fills it with zeros in a new shape, and keeps its allocation.
    pub fn reset(&mut self, rows: usize, width: usize) {
        self.reshape(rows, width);
        self.fill(0.0);
    }

    /// For a caller that will overwrite every number.
    pub fn reshape(&mut self, rows: usize, width: usize) {
        let lines = (rows * width).div_ceil(LINE);
        if lines > self.lines.len() {
            // With a little to spare, so that slightly larger batches do not each allocate.
            self.lines = vec![CacheLine::zeroed(); lines + lines / 16];
        }
        (self.rows, self.width) = (rows, width);
    }

    /// Becomes so many copies of one row.
    pub fn repeat(&mut self, row: &[f32], rows: usize) {
        self.reshape(rows, row.len());
        self.chunks_exact_mut(row.len()).for_each(|copy| copy.copy_from_slice(row));
    }

    pub fn transpose_from(&mut self, other: &Self) {
        self.reshape(other.width, other.rows);
        let (from, to) = (&**other, &mut **self);
        for (block, rows) in from.chunks(LINE * other.width.max(1)).enumerate() {
            for (column, line) in to.chunks_exact_mut(other.rows).enumerate() {
                let numbers = rows.chunks_exact(other.width).map(|row| row[column]);
                line[block * LINE..].iter_mut().zip(numbers).for_each(|(to, from)| *to = from);
            }
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        &self[row * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        let width = self.width;
        &mut self[row * width..][..width]
    }
}

impl Deref for Matrix {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &bytemuck::cast_slice(&self.lines)[..self.rows * self.width]
    }
}

impl DerefMut for Matrix {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.rows * self.width]
    }
}

/// `sum += left × right`.
pub fn add_product(sum: &mut [f32], left: &[f32], right: &Matrix) {
    multiply(sum, Left::Plain(left), right, right.width);
}

/// `sum += leftᵀ × right`, which is the gradient of a layer's weights.
pub fn add_transposed_product(sum: &mut Matrix, left: &[f32], right: &[f32]) {
    let width = sum.width;
    multiply(sum, Left::Transposed(left), right, width);
}

#[derive(Clone, Copy)]
enum Left<'a> {
    Plain(&'a [f32]),
    Transposed(&'a [f32]),
}

/// A tile is as wide as the processor's registers allow.
#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn multiply(sum: &mut [f32], left: Left, right: &[f32], width: usize) {
    debug_assert!(width.is_multiple_of(COLUMN_BLOCK));
    match_target! {
        "x86_64+avx512f" => multiply_in_tiles::<COLUMN_BLOCK, true>(sum, left, right, width),
        "x86_64+fma" | "aarch64" => multiply_in_tiles::<16, true>(sum, left, right, width),
        _ => multiply_in_tiles::<8, false>(sum, left, right, width),
    }
}

#[inline(always)]
fn multiply_in_tiles<const COLUMNS: usize, const FUSED: bool>(
    sum: &mut [f32],
    left: Left,
    right: &[f32],
    width: usize,
) {
    let (rows, depth) = (sum.len() / width, right.len() / width);
    for (block, right) in right.chunks(DEPTH_BLOCK * width).enumerate() {
        for column in (0..width).step_by(COLUMNS) {
            let panel = Panel::<COLUMNS, FUSED> { right, width, column };
            let (start, whole) = (block * DEPTH_BLOCK, rows - rows % TILE_ROWS);
            for row in (0..whole).step_by(TILE_ROWS) {
                panel.add_rows::<TILE_ROWS>(sum, left, [row, start], [rows, depth]);
            }
            for row in whole..rows {
                panel.add_rows::<1>(sum, left, [row, start], [rows, depth]);
            }
        }
    }
}

/// Some columns of some rows of the right operand.
struct Panel<'a, const COLUMNS: usize, const FUSED: bool> {
    right: &'a [f32],
    width: usize,
    column: usize,
}

impl<const COLUMNS: usize, const FUSED: bool> Panel<'_, COLUMNS, FUSED> {
    /// The two pairs are a place in the left operand, and its shape.
    #[inline(always)]
    fn add_rows<const ROWS: usize>(
        &self,
        sum: &mut [f32],
        left: Left,
        [row, start]: [usize; 2],
        [rows, depth]: [usize; 2],
    ) {
        let (mut tile, lines) = ([[0.0; COLUMNS]; ROWS], self.right.chunks_exact(self.width));
        match left {
            Left::Plain(left) => {
                let mut factors = [&left[..0]; ROWS];
                for (at, factors) in factors.iter_mut().enumerate() {
                    *factors = &left[(row + at) * depth + start..][..lines.len()];
                }
                for (step, line) in lines.enumerate() {
                    for (sums, factors) in tile.iter_mut().zip(factors) {
                        self.add_line(sums, line, factors[step]);
                    }
                }
            }
            Left::Transposed(left) => {
                for (line, factors) in lines.zip(left[start * rows..].chunks_exact(rows)) {
                    for (sums, &factor) in tile.iter_mut().zip(&factors[row..][..ROWS]) {
                        self.add_line(sums, line, factor);
                    }
                }
            }
        }
        for (at, sums) in tile.into_iter().enumerate() {
            let totals = &mut sum[(row + at) * self.width + self.column..][..COLUMNS];
            for (total, sum) in totals.iter_mut().zip(sums) {
                *total += sum;
            }
        }
    }

    #[inline(always)]
    fn add_line(&self, sums: &mut [f32; COLUMNS], line: &[f32], factor: f32) {
        let line = &line[self.column..][..COLUMNS];
        for at in 0..COLUMNS {
            sums[at] = if FUSED {
                factor.mul_add(line[at], sums[at])
            } else {
                factor * line[at] + sums[at]
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(rows: usize, width: usize) -> Matrix {
        let mut matrix = Matrix::zeros(rows, width);
        matrix.iter_mut().zip(0..).for_each(|(x, at)| *x = (at * 7 % 11 - 5) as f32);
        matrix
    }

    #[test]
    fn every_kernel_gives_the_product_of_any_shape() {
        let kernels = [multiply, multiply_in_tiles::<16, true>, multiply_in_tiles::<8, false>];
        for (rows, depth, width) in [(1, 1, 64), (7, 3, 128), (9, 300, 64), (4, 0, 64)] {
            let (left, right) = (numbered(rows, depth), numbered(depth, width));
            let mut transposed = Matrix::default();
            transposed.transpose_from(&left);
            let mut expected = numbered(rows, width);
            for (at, sum) in expected.iter_mut().enumerate() {
                let (row, column) = (left.row(at / width), at % width);
                *sum += (0..depth).map(|step| row[step] * right.row(step)[column]).sum::<f32>();
            }
            for kernel in kernels {
                for left in [Left::Plain(&left), Left::Transposed(&transposed)] {
                    let mut sum = numbered(rows, width);
                    kernel(&mut sum, left, &right, width);
                    assert_eq!(*sum, *expected, "{rows} x {depth} x {width}");
                }
            }
        }
    }
}
