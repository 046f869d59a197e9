//! A linear term beside one hidden layer, over any number of features.

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

pub(super) const HIDDEN: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankerNetwork {
    pub(super) bias: f32,
    /// One for each feature, as are the `hidden_weights`.
    pub(super) linear: Vec<f32>,
    pub(super) hidden_weights: Vec<[f32; HIDDEN]>,
    pub(super) hidden_biases: [f32; HIDDEN],
    pub(super) output: [f32; HIDDEN],
}

/// A trained network with the names of its features, so that it keeps working when more are added.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredRanker {
    /// In the order of the network's inputs.
    #[serde(default)]
    pub features: Vec<String>,
    #[serde(flatten)]
    pub network: RankerNetwork,
}

impl RankerNetwork {
    pub fn linear(linear: Vec<f32>, bias: f32) -> Self {
        let hidden_weights = vec![[0.0; HIDDEN]; linear.len()];
        Self { bias, linear, hidden_weights, hidden_biases: [0.0; HIDDEN], output: [0.0; HIDDEN] }
    }

    /// The same network over other inputs. Each is one of the old features, or has no effect.
    pub fn rearranged(&self, inputs: &[Option<usize>]) -> Self {
        fn picked<T: Copy + Default>(old: &[T], inputs: &[Option<usize>]) -> Vec<T> {
            inputs
                .iter()
                .map(|at| at.and_then(|at| old.get(at).copied()).unwrap_or_default())
                .collect()
        }
        Self {
            linear: picked(&self.linear, inputs),
            hidden_weights: picked(&self.hidden_weights, inputs),
            ..*self
        }
    }

    /// How many features it reads.
    pub fn width(&self) -> usize {
        self.linear.len()
    }

    /// The logarithm of the candidate's odds of being next.
    pub fn logit(&self, features: &[f32]) -> f32 {
        logit(self, features)
    }

    #[inline(always)]
    pub(super) fn hidden(&self, features: &[f32]) -> [f32; HIDDEN] {
        let mut sums = self.hidden_biases;
        for (weights, &feature) in self.hidden_weights.iter().zip(features) {
            add_scaled(&mut sums, weights, feature);
        }
        // If the compiler sees what becomes of the sums, it works on two at a time and not eight.
        std::hint::black_box(sums).map(|sum| sum.max(0.0))
    }

    #[inline(always)]
    pub(super) fn output(&self, features: &[f32], hidden: &[f32; HIDDEN]) -> f32 {
        self.bias + dot(&self.linear, features) + dot(&self.output, hidden)
    }
}

/// Wider registers change no result: each sum keeps its order, and no product is fused.
/// For AVX-512 the compiler turns these loops into gathers, which are several times slower.
#[multiversion(targets("x86_64+avx2"))]
fn logit(network: &RankerNetwork, features: &[f32]) -> f32 {
    network.output(features, &network.hidden(features))
}

#[inline(always)]
pub(super) fn add_scaled(sums: &mut [f32], terms: &[f32], factor: f32) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

/// Four sums side by side, which the compiler vectorises.
#[inline(always)]
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in a.iter().zip(b) {
        (0..4).for_each(|at| sums[at] += a[at] * b[at]);
    }
    a_rest.iter().zip(b_rest).fold(sums.iter().sum(), |sum, (a, b)| sum + a * b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rearranged_network_scores_the_same_and_ignores_a_new_feature() {
        let mut network = RankerNetwork::linear(vec![1.0, 2.0, 4.0, 8.0, 16.0], 0.5);
        (network.hidden_weights[4][3], network.output[3]) = (2.0, 10.0);
        assert_eq!(network.logit(&[1.0, 0.0, 1.0, 0.0, 3.0]), 0.5 + 5.0 + 48.0 + 60.0);
        let wider = network.rearranged(&[Some(4), None, Some(0), Some(1), Some(2), Some(3)]);
        assert_eq!(wider.logit(&[3.0, 99.0, 1.0, 0.0, 1.0, 0.0]), 113.5);
    }
}
