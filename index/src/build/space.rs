//! The distance by which the graph is built, over centred codes.
//!
//! Under `Cosine` it is the squared Euclidean distance. Under `Dot` it is a constant less twice the
//! inner product, so that edges lead to the long vectors that searches end at. Padding all vectors
//! to one length, the textbook reduction, leaves those unlinked when lengths vary.

use std::path::Path;

use crate::Result;
use crate::codes::{Codes, code_width, quantize};
use crate::files::Metric;
use crate::kernel::{BATCH, Kernel, prefetch};
use crate::mapped::{MappedMut, row_of};
use crate::walk::WalkTarget;

#[derive(Clone, Copy)]
pub struct Point<'a> {
    code: &'a [i8],
    scale: f32,
    square: f32,
}

impl Point<'_> {
    /// To a point whose code has this `product` with its own.
    #[inline]
    fn distance(self, product: i32, [scale, square]: [f32; 2]) -> f32 {
        (self.square + square - 2.0 * (product as f32 * (self.scale * scale))).max(0.0)
    }
}

/// The means of some groups of rows, in the same form as they.
pub struct Centroids {
    codes: Vec<i8>,
    /// Each one's scale and squared length.
    extras: Vec<[f32; 2]>,
}

impl Centroids {
    pub fn count(&self) -> usize {
        self.extras.len()
    }

    /// `take` also gets each one's number.
    #[inline]
    pub fn for_each_distance(&self, from: Point, mut take: impl FnMut(f32, usize)) {
        for (start, extras) in (0..).step_by(BATCH).zip(self.extras.chunks(BATCH)) {
            let numbers = std::array::from_fn(|at| (start + at.min(extras.len() - 1)) as u32);
            let products = Kernel::best().batch_of_codes(from.code, &self.codes, numbers);
            for (at, (&extra, product)) in extras.iter().zip(products).enumerate() {
                take(from.distance(product, extra), start + at);
            }
        }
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
        a.distance(self.codes.kernel.dot_codes(a.code, b.code), [b.scale, b.square])
    }

    #[inline]
    fn distances(&self, from: Point, rows: [u32; BATCH]) -> [f32; BATCH] {
        let products = self.codes.products(from.code, rows);
        std::array::from_fn(|at| from.distance(products[at], self.extras[rows[at] as usize]))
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

    /// No group may be empty.
    pub fn centroids(&self, groups: impl Iterator<Item = impl Iterator<Item = u32>>) -> Centroids {
        let (mut codes, mut extras) = (Vec::new(), Vec::new());
        for rows in groups {
            let (mut mean, mut count) = (vec![0.0; self.dim], 0.0);
            for Point { code, scale, .. } in rows.map(|row| self.point(row)) {
                mean.iter_mut().zip(code).for_each(|(m, &c)| *m += scale * f32::from(c));
                count += 1.0;
            }
            mean.iter_mut().for_each(|m| *m /= count);
            let mut code = vec![0; code_width(self.dim)];
            let scale = quantize(&mean, &mut code).scale;
            extras.push([scale, square(&self.codes, &code, scale)]);
            codes.extend(code);
        }
        Centroids { codes, extras }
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

    fn score(&self, rows: [u32; BATCH]) -> [f32; BATCH] {
        self.space.distances(self.to, rows).map(|distance| -distance)
    }

    fn accepts(&self, _: u32) -> bool {
        true
    }
}

fn square(codes: &Codes, code: &[i8], scale: f32) -> f32 {
    codes.kernel.dot_codes(code, code) as f32 * (scale * scale)
}
