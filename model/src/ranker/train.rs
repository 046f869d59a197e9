//! Trains a network with Adam, on the softmax over each example's candidates. The same examples
//! give the same network.

use multiversion::multiversion;
use rand::prelude::*;

use super::network::{HIDDEN, RankerNetwork, add_scaled};

const BATCH: usize = 32;
const EPOCHS: usize = 8;
const FEWEST_STEPS: usize = 200;
/// Past so many steps, more examples get fewer epochs, down to the next number.
const USUAL_STEPS: usize = 2500;
const FEWEST_EPOCHS: usize = 6;
const LEARNING_RATE: f32 = 0.02;
const MOMENTUM: f32 = 0.9;
const VARIANCE_MOMENTUM: f32 = 0.99;
/// The pull of the hidden layer's weights towards zero, against the sum of all examples' losses.
const WEIGHT_DECAY: f32 = 12.0;
const NEGLIGIBLE: f32 = 1e-12;

/// The candidates for one event. The first is the one that came next.
#[derive(Clone, Copy)]
pub struct Example<'a> {
    /// Each candidate's, end to end.
    pub features: &'a [f32],
    /// For a candidate that was drawn at random, the logarithm of how many it stands for.
    /// Otherwise 0.
    pub log_multiplicities: &'a [f32],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Linear,
    Network,
}

/// Training sees each feature with mean 0 and deviation 1.
struct Scaling {
    means: Vec<f32>,
    gains: Vec<f32>,
}

impl<'a> Example<'a> {
    /// Each one's features and log multiplicity.
    pub fn candidates(self) -> impl Iterator<Item = (&'a [f32], f32)> {
        self.features.chunks_exact(self.width()).zip(self.log_multiplicities.iter().copied())
    }

    fn width(self) -> usize {
        self.features.len() / self.log_multiplicities.len()
    }
}

impl RankerNetwork {
    /// There must be an example, and none may be empty.
    pub fn train(examples: &[Example], shape: Shape) -> Self {
        let (scaling, mut rng) = (Scaling::of(examples), StdRng::seed_from_u64(0));
        let zeros = Self::linear(vec![0.0; examples[0].width()], 0.0);
        let (mut network, mut means, mut variances) = (zeros.clone(), zeros.clone(), zeros);
        if shape == Shape::Network {
            let bound = (3.0 / network.width() as f32).sqrt();
            network.hidden_weights.as_flattened_mut().fill_with(|| rng.random_range(-bound..bound));
        }
        let [wanted, least] = [EPOCHS, FEWEST_EPOCHS].map(|epochs| examples.len() * epochs / BATCH);
        let steps = wanted.clamp(FEWEST_STEPS, USUAL_STEPS).max(least);
        let mut order = Vec::new();
        for step in 1..=steps {
            let mut gradient = network.decay(WEIGHT_DECAY / examples.len() as f32);
            for _ in 0..BATCH {
                if order.is_empty() {
                    order.extend(0..examples.len());
                    order.shuffle(&mut rng);
                }
                let example = examples[order.pop().unwrap_or_default()];
                add_gradient(&network, example, shape, &scaling, &mut gradient);
            }

            let rate = LEARNING_RATE * (1.0 - (step - 1) as f32 / steps as f32);
            let unbiased = |momentum: f32| 1.0 - momentum.powi(step as i32);
            let (mean_bias, variance_bias) = (unbiased(MOMENTUM), unbiased(VARIANCE_MOMENTUM));
            let moments = means.weights().zip(variances.weights());
            for ((weight, slope), (mean, variance)) in
                network.weights().zip(gradient.weights()).zip(moments)
            {
                *mean += (1.0 - MOMENTUM) * (*slope - *mean);
                *variance += (1.0 - VARIANCE_MOMENTUM) * (*slope * *slope - *variance);
                *weight -= rate * *mean / mean_bias / ((*variance / variance_bias).sqrt() + 1e-6);
            }
        }
        let mut network = scaling.fold_into(network);
        // Those of unused units decay to subnormal numbers, on which many processors are very slow.
        network
            .weights()
            .filter(|weight| weight.abs() < NEGLIGIBLE)
            .for_each(|weight| *weight = 0.0);
        // So that the odds of an example's candidates add up to about 1.
        let totals = examples.iter().map(|&example| log_sum_exp(&network.logits(example)));
        network.bias -= totals.sum::<f32>() / examples.len() as f32;
        network
    }

    /// The mean cross-entropy.
    pub fn loss(&self, examples: &[Example]) -> f64 {
        let loss = |logits: Vec<f32>| f64::from(log_sum_exp(&logits) - logits[0]);
        examples.iter().map(|&example| loss(self.logits(example))).sum::<f64>()
            / examples.len() as f64
    }

    fn logits(&self, example: Example) -> Vec<f32> {
        example.candidates().map(|(features, offset)| self.logit(features) + offset).collect()
    }

    /// All but the bias, which cancels out of a softmax.
    fn weights(&mut self) -> impl Iterator<Item = &mut f32> {
        (self.linear.iter_mut().chain(self.hidden_weights.as_flattened_mut()))
            .chain(&mut self.hidden_biases)
            .chain(&mut self.output)
    }

    fn decay(&self, rate: f32) -> Self {
        let scaled = |weights: &[f32; HIDDEN]| weights.map(|weight| weight * rate);
        Self {
            bias: 0.0,
            linear: self.linear.iter().map(|weight| weight * rate / 10.0).collect(),
            hidden_weights: self.hidden_weights.iter().map(scaled).collect(),
            hidden_biases: [0.0; HIDDEN],
            output: scaled(&self.output),
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn add_gradient(
    network: &RankerNetwork,
    example: Example,
    shape: Shape,
    scaling: &Scaling,
    gradient: &mut RankerNetwork,
) {
    let (scaled, count) = (scaling.apply(example), example.log_multiplicities.len());
    let example = Example { features: &scaled, ..example };
    let (mut layers, mut logits) = (Vec::with_capacity(count), Vec::with_capacity(count));
    for (features, offset) in example.candidates() {
        let hidden = if shape == Shape::Linear { [0.0; HIDDEN] } else { network.hidden(features) };
        logits.push(network.output(features, &hidden) + offset);
        layers.push(hidden);
    }
    let total = log_sum_exp(&logits);
    for (at, ((features, _), hidden)) in example.candidates().zip(&layers).enumerate() {
        let slope = ((logits[at] - total).exp() - f32::from(at == 0)) / BATCH as f32;
        add_scaled(&mut gradient.linear, features, slope);
        if shape == Shape::Linear {
            continue;
        }
        add_scaled(&mut gradient.output, hidden, slope);
        let slopes: [f32; HIDDEN] = std::array::from_fn(|unit| {
            slope * network.output[unit] * f32::from(hidden[unit] > 0.0)
        });
        add_scaled(&mut gradient.hidden_biases, &slopes, 1.0);
        for (weights, &feature) in gradient.hidden_weights.iter_mut().zip(features) {
            add_scaled(weights, &slopes, feature);
        }
    }
}

impl Scaling {
    fn of(examples: &[Example]) -> Self {
        let (mut sums, mut count) = (vec![(0.0, 0.0); examples[0].width()], 0.0);
        for (features, _) in examples.iter().flat_map(|example| example.candidates()) {
            for ((sum, squares), x) in sums.iter_mut().zip(features.iter().map(|&x| f64::from(x))) {
                (*sum, *squares) = (*sum + x, *squares + x * x);
            }
            count += 1.0;
        }
        // A feature that hardly varies here must not count for much when it does later.
        let gain = |&(sum, squares): &(f64, f64)| {
            ((squares / count - (sum / count).powi(2)).max(0.0).sqrt().max(0.05).recip()) as f32
        };
        Self {
            means: sums.iter().map(|(sum, _)| (sum / count) as f32).collect(),
            gains: sums.iter().map(gain).collect(),
        }
    }

    #[inline(always)]
    fn apply(&self, example: Example) -> Vec<f32> {
        let mut scaled = example.features.to_vec();
        for features in scaled.chunks_exact_mut(self.means.len()) {
            for ((x, mean), gain) in features.iter_mut().zip(&self.means).zip(&self.gains) {
                *x = (*x - mean) * gain;
            }
        }
        scaled
    }

    /// The network that gives the same logits for features as they are.
    fn fold_into(&self, mut network: RankerNetwork) -> RankerNetwork {
        for (at, (&mean, &gain)) in self.means.iter().zip(&self.gains).enumerate() {
            network.linear[at] *= gain;
            network.bias -= network.linear[at] * mean;
            network.hidden_weights[at] = network.hidden_weights[at].map(|weight| weight * gain);
            add_scaled(&mut network.hidden_biases, &network.hidden_weights[at], -mean);
        }
        network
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
    fn losses(merit: fn(&[f32]) -> f32) -> [f64; 2] {
        let mut rng = StdRng::seed_from_u64(1);
        let mut example = |_| {
            let features = |_| std::array::from_fn(|_| rng.random_range(9.0..11.0));
            let mut all: [[f32; 9]; 8] = std::array::from_fn(features);
            all.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
            all
        };
        let features = Vec::from_iter((0..3000).map(&mut example));
        let examples =
            Vec::from_iter(features.iter().map(|all| Example {
                features: all.as_flattened(),
                log_multiplicities: &[0.0; 8],
            }));
        let (unseen, seen) = examples.split_at(500);
        [Shape::Linear, Shape::Network].map(|shape| {
            let mut network = RankerNetwork::train(seen, shape);
            assert!(network.weights().all(|weight| *weight == 0.0 || weight.abs() >= NEGLIGIBLE));
            network.loss(unseen)
        })
    }

    #[test]
    fn both_shapes_learn_a_sum_and_only_the_network_a_product() {
        let chance = 8.0f64.ln();
        let sum = losses(|x| x[0] - 2.0 * x[8]);
        assert!(sum.iter().all(|&loss| loss < chance / 2.0), "{sum:?}");
        let [linear, network] = losses(|x| (x[0] - 10.0) * (x[8] - 10.0));
        assert!(linear > chance * 0.98 && network < chance * 0.6, "{linear} {network}");
    }
}
