//! The distance by which the graph is built, over centred codes.
//!
//! Under `Cosine` it is the squared Euclidean distance. Under `Dot` it is a constant less twice the
//! inner product, so that edges lead to the long vectors that searches end at. Padding all vectors
//! to one length, the textbook reduction, leaves those unlinked when lengths vary.

use std::path::Path;

use crate::Result;
use crate::codes::{Codes, code_width, quantize};
use crate::files::Metric;
use crate::kernel::prefetch;
use crate::mapped::{MappedMut, row_of};
use crate::walk::WalkTarget;

#[derive(Clone, Copy)]
pub struct Point<'a> {
    code: &'a [i8],
    scale: f32,
    square: f32,
}

/// The mean of some rows, in the same form as they.
pub struct Centroid {
    code: Vec<i8>,
    scale: f32,
    square: f32,
}

impl Centroid {
    pub fn point(&self) -> Point<'_> {
        Point { code: &self.code, scale: self.scale, square: self.square }
    }
}

pub struct Space<'a> {
    pub codes: Codes<'a>,
    dim: usize,
    /// A row's scale and squared length, side by side so that both take one cache miss.
    extras: MappedMut<[f32; 2]>,
}

impl<'a> Space<'a> {
    pub fn new(
        folder: &Path,
        codes: Codes<'a>,
        rows: usize,
        dim: usize,
        metric: Metric,
    ) -> Result<Self> {
        let mut extras = MappedMut::<[f32; 2]>::scratch(folder, rows)?;
        for (row, extra) in (0..).zip(extras.iter_mut()) {
            let scale = codes.scale(row);
            *extra = [scale, square(&codes, codes.code(row), scale)];
        }
        if metric == Metric::Dot {
            let longest = extras.iter().map(|[_, square]| *square).fold(0.0, f32::max);
            extras.iter_mut().for_each(|[_, square]| *square = longest);
        }
        Ok(Self { codes, dim, extras })
    }

    pub fn rows(&self) -> usize {
        self.extras.len()
    }

    #[inline]
    pub fn point(&self, row: u32) -> Point<'a> {
        let [scale, square] = self.extras[row as usize];
        Point { code: self.codes.code(row), scale, square }
    }

    pub fn square_length(&self, row: u32) -> f32 {
        square(&self.codes, self.codes.code(row), self.codes.scale(row))
    }

    /// Never negative or NaN, on which `hnsw_rs` panics.
    #[inline]
    pub fn distance(&self, a: Point, b: Point) -> f32 {
        let dot = self.codes.kernel.dot_codes(a.code, b.code) as f32 * (a.scale * b.scale);
        (a.square + b.square - 2.0 * dot).max(0.0)
    }

    #[inline]
    pub fn between(&self, a: u32, b: u32) -> f32 {
        self.distance(self.point(a), self.point(b))
    }

    pub fn gather(&self, rows: &[u32]) -> PartitionCodes<'_> {
        let width = code_width(self.dim);
        let mut codes = Vec::with_capacity(rows.len() * width);
        rows.iter().for_each(|&row| codes.extend_from_slice(self.codes.code(row)));
        PartitionCodes { space: self, codes, width }
    }

    pub fn centroid(&self, rows: impl Iterator<Item = u32>) -> Option<Centroid> {
        let (mut mean, mut count) = (vec![0.0; self.dim], 0.0);
        for point in rows.map(|row| self.point(row)) {
            mean.iter_mut().zip(point.code).for_each(|(m, &c)| *m += point.scale * f32::from(c));
            count += 1.0;
        }
        if count == 0.0 {
            return None;
        }
        mean.iter_mut().for_each(|m| *m /= count);
        let mut code = vec![0; code_width(self.dim)];
        let scale = quantize(&mean, &mut code).scale;
        Some(Centroid { square: square(&self.codes, &code, scale), code, scale })
    }
}

/// The codes of one partition, side by side. A build waits for memory more than it computes, and the
/// nodes that a partition shares with earlier ones lie scattered.
pub struct PartitionCodes<'a> {
    space: &'a Space<'a>,
    codes: Vec<i8>,
    width: usize,
}

#[derive(Clone, Copy)]
pub struct PartitionPoint {
    at: u32,
    scale: f32,
    square: f32,
}

impl PartitionCodes<'_> {
    /// `row` was at position `at` among the gathered rows.
    pub fn member(&self, at: usize, row: u32) -> PartitionPoint {
        let Point { scale, square, .. } = self.space.point(row);
        PartitionPoint { at: at as u32, scale, square }
    }

    #[inline]
    pub fn between(&self, a: PartitionPoint, b: PartitionPoint) -> f32 {
        let point = |PartitionPoint { at, scale, square }| Point {
            code: row_of(&self.codes, self.width, at),
            scale,
            square,
        };
        self.space.distance(point(a), point(b))
    }
}

/// Leads a walk towards a point.
pub struct Nearest<'a> {
    pub space: &'a Space<'a>,
    pub to: Point<'a>,
}

impl WalkTarget for Nearest<'_> {
    fn prefetch(&self, row: u32) {
        self.space.codes.prefetch(row);
        prefetch(row_of(&self.space.extras, 1, row));
    }

    fn score(&self, row: u32) -> f32 {
        -self.space.distance(self.to, self.space.point(row))
    }

    fn accepts(&self, _: u32) -> bool {
        true
    }
}

fn square(codes: &Codes, code: &[i8], scale: f32) -> f32 {
    codes.kernel.dot_codes(code, code) as f32 * (scale * scale)
}
