//! What a walk reads in place of a vector: `vector ≈ center + spread * scale * sketch`.
//!
//! A walk waits for memory, so a wide vector gets four bits a number. A narrow one keeps eight: it
//! is a cache line or two either way, and has too few numbers for their errors to cancel.

use bytemuck::{Pod, Zeroable};

use crate::codes::{Quantizer, code_width, has_nibbles, peak, quantize, round};
use crate::kernel::{self, BATCH, BLOCK, Kernel, lane_sum};
use crate::mapped::row_of;

/// The numbers in a block of nibbles: the first half in its low bits, the second in its high bits.
const NIBBLES: usize = 2 * BLOCK;
/// A nibble stands for its value less this.
const MIDDLE: f32 = 7.5;
/// The step with which 16 levels fit normal numbers best, in standard deviations.
const NORMAL_STEP: f32 = 0.335;
/// The usual error of a number in steps, from rounding and from clipping.
const STEP_ERROR: f32 = 0.33;
/// How many standard errors an estimate may be too low by, and its row still be rescored.
const RESCORE_MARGIN: f32 = 3.5;
/// The most steps that a number loses by clipping.
const MAX_CLIPPED: f32 = 4.0;

/// A point of the graph. Both parts come in with one cache miss.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Node {
    pub row: u32,
    pub scale: f32,
}

pub fn sketch_width(dim: usize) -> usize {
    if has_nibbles(dim) { dim.div_ceil(NIBBLES) * BLOCK } else { code_width(dim) }
}

/// Writes the sketch of `vector` over zeros, and returns its scale.
pub fn encode(quantizer: &Quantizer, vector: &[f32], sketch: &mut [i8]) -> f32 {
    let numbers = quantizer.standardized(vector);
    if !has_nibbles(numbers.len()) {
        return quantize(&numbers, sketch).scale;
    }
    let level = |x: f32, step: f32| round((x / step + MIDDLE).clamp(0.0, 2.0 * MIDDLE)) - MIDDLE;
    let square = lane_sum(&numbers, |x| x * x);
    let error = |&step: &f32| lane_sum(&numbers, |x| (x - step * level(x, step)).powi(2));
    // The first step clips the largest numbers, which costs too much if they are far out.
    let (normal, peak) = (NORMAL_STEP * (square / numbers.len() as f32).sqrt(), peak(&numbers));
    let steps = [normal.max(peak / (MIDDLE + MAX_CLIPPED)), peak / MIDDLE];
    let [fine, coarse] = steps.map(|step| step.max(f32::MIN_POSITIVE));
    let step = if error(&fine) <= error(&coarse) { fine } else { coarse };
    for (block, numbers) in sketch.chunks_mut(BLOCK).zip(numbers.chunks(NIBBLES)) {
        for (half, shift) in numbers.chunks(BLOCK).zip([0, 4]) {
            for (byte, &x) in block.iter_mut().zip(half) {
                *byte |= (((level(x, step) + MIDDLE) as u8) << shift) as i8;
            }
        }
    }
    // At this scale the error is at right angles to the vector, so near queries feel it least.
    square / lane_sum(&numbers, |x| x * level(x, step)).max(f32::MIN_POSITIVE)
}

/// Estimates the scores of nodes for one query.
pub struct Estimator<'a> {
    sketches: &'a [i8],
    nodes: &'a [Node],
    width: usize,
    has_nibbles: bool,
    kernel: &'static Kernel,
    code: Vec<i8>,
    /// The code's product with a sketch that stands for zeros.
    zero: f32,
    scale: f32,
    offset: f32,
    /// In units of a node's scale.
    margin: f32,
}

impl<'a> Estimator<'a> {
    pub fn new(
        quantizer: &Quantizer,
        sketches: &'a [i8],
        nodes: &'a [Node],
        query: &[f32],
    ) -> Self {
        let (dim, kernel) = (query.len(), Kernel::best());
        let weighted = quantizer.weighted(query);
        let mut code = vec![0; sketch_width(dim) * if has_nibbles(dim) { 2 } else { 1 }];
        let fit = quantize(&weighted, &mut code);
        let (middle, usual_level) = if has_nibbles(dim) { (MIDDLE, 4.0) } else { (0.0, 64.0) };
        let error = (STEP_ERROR * fit.code_length).hypot(usual_level * fit.error_length);
        // Errors do not cancel if one column decides, such as a tag or a bias.
        let clipped = if has_nibbles(dim) { MAX_CLIPPED * peak(&weighted) } else { 0.0 };
        Self {
            sketches,
            nodes,
            width: sketch_width(dim),
            has_nibbles: has_nibbles(dim),
            kernel,
            zero: middle * code.iter().map(|&x| i32::from(x)).sum::<i32>() as f32,
            code,
            scale: fit.scale,
            offset: quantizer.offset(query),
            margin: clipped.hypot(RESCORE_MARGIN * error * fit.scale),
        }
    }

    /// A damaged graph may name a node that is not there.
    #[inline]
    pub fn node(&self, node: u32) -> Node {
        self.nodes.get(node as usize).copied().unwrap_or(Node { row: u32::MAX, scale: 0.0 })
    }

    #[inline]
    pub fn prefetch(&self, node: u32) {
        kernel::prefetch(row_of(self.sketches, self.width, node));
        kernel::prefetch(row_of(self.nodes, 1, node));
    }

    /// The nodes' scores, roughly, less a constant that all nodes share.
    #[inline]
    pub fn estimate(&self, nodes: [u32; BATCH]) -> [f32; BATCH] {
        let scales = nodes.map(|node| self.node(node).scale);
        let products = if self.has_nibbles {
            self.kernel.batch_of_nibbles(&self.code, self.sketches, nodes)
        } else {
            self.kernel.batch_of_codes(&self.code, self.sketches, nodes)
        };
        std::array::from_fn(|at| (products[at] as f32 - self.zero) * scales[at] * self.scale)
    }

    /// An estimate on the scale of true scores.
    #[inline]
    pub fn likely(&self, estimate: f32) -> f32 {
        self.offset + estimate
    }

    /// A number that the node's true score is very unlikely to exceed.
    #[inline]
    pub fn upper_bound(&self, node: Node, estimate: f32) -> f32 {
        self.likely(estimate) + node.scale * self.margin
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_true_score_is_nearly_always_under_the_upper_bound_and_never_far() {
        let mut rng = StdRng::seed_from_u64(1);
        for dim in [1, 48, 128, 129, 384, 1000] {
            // A column that dwarfs the others, as some encoders have, and a few numbers far out.
            let mut random = |_| {
                let mut vector = Vec::from_iter((0..dim).map(|_| rng.random_range(-1.0..2.0)));
                vector[0] *= 20.0;
                vector[rng.random_range(0..dim)] *= 4.0;
                vector
            };
            let vectors = Vec::from_iter((0..2000).map(&mut random));
            let quantizer = Quantizer::fit(dim, vectors.iter().map(Vec::as_slice));
            let (mut under, mut gaps, mut sizes) = (0, 0.0, 0.0);
            for (vector, query) in vectors.iter().zip(vectors.iter().rev()) {
                let mut sketch = vec![0; sketch_width(dim)];
                let nodes = [Node { row: 0, scale: encode(&quantizer, vector, &mut sketch) }];
                let gap_for = |query: &[f32]| {
                    let estimator = Estimator::new(&quantizer, &sketch, &nodes, query);
                    estimator.upper_bound(nodes[0], estimator.estimate([0; BATCH])[0])
                        - Kernel::best().dot(query, vector)
                };
                // The upper bound may be far only where that column decides, and is clipped.
                let damping = if has_nibbles(dim) { 400.0 } else { 1.0 };
                let even = [&[query[0] / damping], &query[1..]].concat();
                under += usize::from(gap_for(query) >= 0.0 && gap_for(&even) >= 0.0);
                gaps += gap_for(&even).abs();
                sizes += (Kernel::best().dot(&even, vector) - quantizer.offset(&even)).abs();
            }
            let widest = if has_nibbles(dim) { 1.0 } else { 0.7 };
            assert!(under >= 1980 && gaps < widest * sizes, "{dim}: {under}, {}", gaps / sizes);
        }
    }
}
