//! Trains a ranker with Adam, on the softmax over each example's candidates. The same examples
//! give the same ranker.

use bytemuck::{Pod, Zeroable};
use multiversion::multiversion;
use rand::prelude::*;

use super::{FEATURES, Features, HIDDEN, Ranker, add_scaled};

const BATCH: usize = 32;
const EPOCHS: usize = 8;
const FEWEST_STEPS: usize = 200;
const MOST_STEPS: usize = 2500;
const LEARNING_RATE: f32 = 0.02;
const MOMENTUM: f32 = 0.9;
const VARIANCE_MOMENTUM: f32 = 0.99;
/// The pull of the hidden layer's weights towards zero, against the sum of all examples' losses.
const DECAY: f32 = 12.0;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Candidate {
    pub features: Features,
    /// For one that was drawn at random, the logarithm of how many it stands for. Otherwise 0.
    pub log_multiplicity: f32,
}

/// The first candidate is the one that came next.
pub type Example<'a> = &'a [Candidate];

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Linear,
    Network,
}

/// Training sees each feature with mean 0 and deviation 1.
struct Scaling {
    means: Features,
    gains: Features,
}

impl Ranker {
    /// There must be an example, and none may be empty.
    pub fn train(examples: &[Example], shape: Shape) -> Self {
        let (scaling, mut rng) = (Scaling::of(examples), StdRng::seed_from_u64(0));
        let mut ranker = Self::zeroed();
        if shape == Shape::Network {
            let reach = (3.0 / FEATURES as f32).sqrt();
            ranker.hidden_weights.as_flattened_mut().fill_with(|| rng.random_range(-reach..reach));
        }
        let (mut means, mut variances) = (Self::zeroed(), Self::zeroed());
        let steps = (examples.len() * EPOCHS / BATCH).clamp(FEWEST_STEPS, MOST_STEPS);
        let (mut order, mut batch) = (Vec::new(), Vec::with_capacity(BATCH));
        for step in 1..=steps {
            while batch.len() < BATCH {
                if order.is_empty() {
                    order.extend_from_slice(examples);
                    order.shuffle(&mut rng);
                }
                batch.extend(order.pop());
            }
            let mut gradient = ranker.decay(DECAY / examples.len() as f32);
            batch
                .drain(..)
                .for_each(|example| add_gradient(&ranker, example, shape, &scaling, &mut gradient));

            let rate = LEARNING_RATE * (1.0 - (step - 1) as f32 / steps as f32);
            let unbiased = |momentum: f32| 1.0 - momentum.powi(step as i32);
            let (mean_bias, variance_bias) = (unbiased(MOMENTUM), unbiased(VARIANCE_MOMENTUM));
            let moments = means.numbers().iter_mut().zip(variances.numbers());
            for ((weight, slope), (mean, variance)) in
                ranker.numbers().iter_mut().zip(gradient.numbers()).zip(moments)
            {
                *mean += (1.0 - MOMENTUM) * (*slope - *mean);
                *variance += (1.0 - VARIANCE_MOMENTUM) * (*slope * *slope - *variance);
                *weight -= rate * *mean / mean_bias / ((*variance / variance_bias).sqrt() + 1e-6);
            }
        }
        let mut ranker = scaling.fold_into(ranker);
        // So that the odds of an example's candidates add up to about 1.
        let totals = examples.iter().map(|example| log_sum_exp(&ranker.logits(example)));
        ranker.bias -= totals.sum::<f32>() / examples.len() as f32;
        ranker
    }

    /// The mean of minus the logarithm of the chance that it gives to what came next.
    pub fn loss(&self, examples: &[Example]) -> f64 {
        let loss = |logits: Vec<f32>| f64::from(log_sum_exp(&logits) - logits[0]);
        examples.iter().map(|example| loss(self.logits(example))).sum::<f64>()
            / examples.len() as f64
    }

    fn logits(&self, example: Example) -> Vec<f32> {
        example.iter().map(|one| self.logit(&one.features) + one.log_multiplicity).collect()
    }

    fn numbers(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(std::slice::from_mut(self))
    }

    fn decay(&self, rate: f32) -> Self {
        let scaled = |weights: [f32; HIDDEN]| weights.map(|weight| weight * rate);
        Self {
            linear: self.linear.map(|weight| weight * rate / 10.0),
            hidden_weights: self.hidden_weights.map(scaled),
            output: scaled(self.output),
            ..Self::zeroed()
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn add_gradient(
    ranker: &Ranker,
    example: Example,
    shape: Shape,
    scaling: &Scaling,
    gradient: &mut Ranker,
) {
    let (mut passes, mut logits) =
        (Vec::with_capacity(example.len()), Vec::with_capacity(example.len()));
    for candidate in example {
        let features = scaling.apply(&candidate.features);
        let hidden = if shape == Shape::Linear { [0.0; HIDDEN] } else { ranker.hidden(&features) };
        logits.push(ranker.output(&features, &hidden) + candidate.log_multiplicity);
        passes.push((features, hidden));
    }
    let total = log_sum_exp(&logits);
    for (at, (features, hidden)) in passes.iter().enumerate() {
        let slope = ((logits[at] - total).exp() - f32::from(at == 0)) / BATCH as f32;
        add_scaled(&mut gradient.linear, features, slope);
        if shape == Shape::Linear {
            continue;
        }
        add_scaled(&mut gradient.output, hidden, slope);
        let slopes: [f32; HIDDEN] =
            std::array::from_fn(|unit| slope * ranker.output[unit] * f32::from(hidden[unit] > 0.0));
        add_scaled(&mut gradient.hidden_biases, &slopes, 1.0);
        for (weights, &feature) in gradient.hidden_weights.iter_mut().zip(features) {
            add_scaled(weights, &slopes, feature);
        }
    }
}

impl Scaling {
    fn of(examples: &[Example]) -> Self {
        let (mut sums, mut count) = ([(0.0, 0.0); FEATURES], 0.0);
        for candidate in examples.iter().copied().flatten() {
            for ((sum, squares), x) in sums.iter_mut().zip(candidate.features.map(f64::from)) {
                (*sum, *squares) = (*sum + x, *squares + x * x);
            }
            count += 1.0;
        }
        // A feature that hardly varies here must not count for much when it does later.
        let gain = |(sum, squares): (f64, f64)| {
            ((squares / count - (sum / count).powi(2)).max(0.0).sqrt().max(0.05).recip()) as f32
        };
        Self { means: sums.map(|(sum, _)| (sum / count) as f32), gains: sums.map(gain) }
    }

    #[inline(always)]
    fn apply(&self, features: &Features) -> Features {
        std::array::from_fn(|at| (features[at] - self.means[at]) * self.gains[at])
    }

    /// The ranker that gives the same logits for features as they are.
    fn fold_into(&self, mut ranker: Ranker) -> Ranker {
        for (at, (&mean, &gain)) in self.means.iter().zip(&self.gains).enumerate() {
            ranker.linear[at] *= gain;
            ranker.bias -= ranker.linear[at] * mean;
            ranker.hidden_weights[at] = ranker.hidden_weights[at].map(|weight| weight * gain);
            add_scaled(&mut ranker.hidden_biases, &ranker.hidden_weights[at], -mean);
        }
        ranker
    }
}

fn log_sum_exp(logits: &[f32]) -> f32 {
    let largest = logits.iter().copied().fold(f32::MIN, f32::max);
    largest + logits.iter().map(|logit| (logit - largest).exp()).sum::<f32>().ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of eight random candidates, the one that `merit` likes best comes next.
    fn losses(merit: fn(&Features) -> f32) -> [f64; 2] {
        let mut rng = StdRng::seed_from_u64(1);
        let mut example = |_| {
            let features = |_| std::array::from_fn(|_| rng.random_range(9.0..11.0));
            let mut all: [Features; 8] = std::array::from_fn(features);
            all.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
            all.map(|features| Candidate { features, log_multiplicity: 0.0 })
        };
        let examples = Vec::from_iter((0..3000).map(&mut example));
        let examples = Vec::from_iter(examples.iter().map(|example| &example[..]));
        let (unseen, seen) = examples.split_at(500);
        [Shape::Linear, Shape::Network].map(|shape| Ranker::train(seen, shape).loss(unseen))
    }

    #[test]
    fn both_shapes_learn_a_sum_and_only_the_network_a_product() {
        let chance = 8.0f64.ln();
        let sum = losses(|x| x[0] - 2.0 * x[7]);
        assert!(sum.iter().all(|&loss| loss < chance / 2.0), "{sum:?}");
        let [linear, network] = losses(|x| (x[0] - 10.0) * (x[7] - 10.0));
        assert!(linear > chance * 0.98 && network < chance * 0.6, "{linear} {network}");
    }
}
