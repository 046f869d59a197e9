//! AdamW for the shared weights, and Adagrad with one rate a row for the items' own rows.

use multiversion::multiversion;

use super::items::OwnRows;
use super::kernels::{add_scaled, dot};
use super::shard::Shard;
use super::weights::{NAMES, Weights};

const RATE: f32 = 0.005;
const MOMENTUM: f32 = 0.9;
const VARIANCE_MOMENTUM: f32 = 0.99;
const WEIGHT_DECAY: f32 = 0.1;
/// The rate of the own rows, for items with up to `FEW_EVENTS` each, and its upper limit.
const ROW_RATE: f32 = 0.1;
const HIGHEST_ROW_RATE: f32 = 0.25;
const FEW_EVENTS: f32 = 16.0;
/// Keeps the first small gradients of a row from moving it far.
const LEAST_SQUARES: f32 = 100.0;
/// Keeps the moments of a weight that has no gradient from becoming subnormal.
const NEGLIGIBLE: f32 = 1e-12;

/// All that training changes.
pub struct State {
    pub weights: Weights,
    /// A moving average of `weights`. It is what is validated and exported.
    pub average: Weights,
    pub means: Weights,
    pub variances: Weights,
    pub own: OwnRows,
    pub steps: u64,
}

#[derive(Clone, Copy)]
pub struct Rates {
    /// The part of the full learning rates that applies.
    pub share: f32,
    /// How far the average moves towards the weights in a step.
    pub averaging: f32,
    pub content_length: f32,
    pub events_per_item: f32,
}

impl Rates {
    /// On a sparse log, slow rows let the content explain what it can first. On a dense one, the
    /// rows have more to learn.
    fn of_rows(self) -> f32 {
        let rate = ROW_RATE * (self.events_per_item / FEW_EVENTS).powf(0.25);
        self.share * rate.clamp(ROW_RATE, HIGHEST_ROW_RATE)
    }
}

/// What a step does to one tensor.
#[derive(Clone, Copy)]
struct Update {
    gradient_scale: f32,
    rate: f32,
    kept: f32,
    averaging: f32,
}

impl State {
    pub fn new(weights: Weights, own: OwnRows) -> Self {
        let zeros = Weights::zeros(weights.projection.rows());
        Self {
            average: weights.clone(),
            weights,
            means: zeros.clone(),
            variances: zeros,
            own,
            steps: 0,
        }
    }

    /// Applies the gradients of shards that had so many events in all.
    pub fn step(&mut self, shards: &mut [Shard], events: usize, rates: Rates) {
        shards.iter().for_each(|shard| update_rows(&mut self.own, shard, rates.of_rows()));
        let Some((first, others)) = shards.split_first_mut() else { return };
        for other in others {
            for (sum, part) in
                first.gradient.tensors_mut().into_iter().zip(other.gradient.tensors())
            {
                add_scaled(sum, part, 1.0);
            }
        }
        self.steps += 1;
        let unbiased = |momentum: f32| 1.0 - momentum.powf(self.steps as f32);
        let rate = RATE * rates.share;
        let update = Update {
            gradient_scale: (events as f32).recip(),
            rate: rate * unbiased(VARIANCE_MOMENTUM).sqrt() / unbiased(MOMENTUM),
            kept: 1.0 - rate * WEIGHT_DECAY,
            averaging: rates.averaging.max((self.steps as f32).recip()),
        };
        let moments = self.means.tensors_mut().into_iter().zip(self.variances.tensors_mut());
        let weights = self.weights.tensors_mut().into_iter().zip(self.average.tensors_mut());
        let gradients = NAMES.into_iter().zip(first.gradient.tensors());
        for (((weights, average), (means, variances)), (name, gradient)) in
            weights.zip(moments).zip(gradients)
        {
            // So that the scale of the content vectors makes no difference.
            let divisor = if name == "projection" { rates.content_length } else { 1.0 };
            let update = Update { rate: update.rate / divisor, ..update };
            adam(weights, average, means, variances, gradient, update);
        }
    }
}

#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn adam(
    weights: &mut [f32],
    average: &mut [f32],
    means: &mut [f32],
    variances: &mut [f32],
    gradient: &[f32],
    update: Update,
) {
    let moments = means.iter_mut().zip(variances).zip(gradient);
    for ((weight, average), ((mean, variance), slope)) in
        weights.iter_mut().zip(average).zip(moments)
    {
        let slope = slope * update.gradient_scale + NEGLIGIBLE;
        *mean += (1.0 - MOMENTUM) * (slope - *mean);
        *variance += (1.0 - VARIANCE_MOMENTUM) * (slope * slope - *variance);
        *weight = *weight * update.kept - update.rate * *mean / (variance.sqrt() + 1e-6);
        *average += update.averaging * (*weight - *average);
    }
}

#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn update_rows(own: &mut OwnRows, shard: &Shard, rate: f32) {
    let (vectors, squares) = (&mut *own.vectors, &mut *own.squares);
    for (slot, gradient) in shard.row_gradients() {
        squares[slot] += dot(gradient, gradient);
        add_scaled(&mut vectors[slot], gradient, -rate / (LEAST_SQUARES + squares[slot]).sqrt());
    }
}
