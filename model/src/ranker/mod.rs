//! A small network that weighs a candidate's signals: a linear term beside one hidden layer.

mod train;

use bytemuck::{Pod, Zeroable};
use multiversion::multiversion;
use serde::{Deserialize, Serialize};
pub use train::{Candidate, Example, Shape};

pub const FEATURES: usize = 20;
const HIDDEN: usize = 32;

pub type Features = [f32; FEATURES];

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Ranker {
    bias: f32,
    linear: Features,
    hidden_weights: [[f32; HIDDEN]; FEATURES],
    hidden_biases: [f32; HIDDEN],
    output: [f32; HIDDEN],
}

impl Ranker {
    pub fn linear(linear: Features, bias: f32) -> Self {
        Self { linear, bias, ..Self::zeroed() }
    }

    /// The logarithm of the candidate's odds of being next.
    pub fn logit(&self, features: &Features) -> f32 {
        logit(self, features)
    }

    #[inline(always)]
    fn hidden(&self, features: &Features) -> [f32; HIDDEN] {
        let mut sums = self.hidden_biases;
        for (weights, &feature) in self.hidden_weights.iter().zip(features) {
            add_scaled(&mut sums, weights, feature);
        }
        sums.map(|sum| sum.max(0.0))
    }

    #[inline(always)]
    fn output(&self, features: &Features, hidden: &[f32; HIDDEN]) -> f32 {
        self.bias + dot(&self.linear, features) + dot(&self.output, hidden)
    }
}

/// Wider registers change no result: each sum keeps its order, and no product is fused.
/// For AVX-512 the compiler turns these loops into gathers, which are several times slower.
#[multiversion(targets("x86_64+avx2"))]
fn logit(ranker: &Ranker, features: &Features) -> f32 {
    ranker.output(features, &ranker.hidden(features))
}

#[inline(always)]
fn add_scaled<const N: usize>(sums: &mut [f32; N], terms: &[f32; N], factor: f32) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

/// Four sums side by side, which the compiler vectorises. Both widths are multiples of four.
#[inline(always)]
fn dot<const N: usize>(a: &[f32; N], b: &[f32; N]) -> f32 {
    let mut sums = [0.0; 4];
    for (a, b) in a.as_chunks::<4>().0.iter().zip(b.as_chunks::<4>().0) {
        (0..4).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.iter().sum()
}
