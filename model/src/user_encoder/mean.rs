//! The user's row in the bundle's table, or else the mean of the history's vectors.

use super::interface::{EncoderHistory, PendingEmbedding, UserEncoder, stored_row};
use crate::scoring::history::standing;
use crate::{Model, Result, Rows, UserFeatures};

/// What an item weighs, relative to the one after it.
const DECAY: f64 = 0.5;
/// Older events weigh too little to matter.
const MOST_EVENTS: usize = 64;

pub struct StoredOrMean;

impl UserEncoder for StoredOrMean {
    fn prepare(
        &self,
        model: &Model,
        user: UserFeatures,
        items: &dyn Rows,
        history: EncoderHistory,
    ) -> Result<PendingEmbedding> {
        let numbers = stored_row(model, &user)?.or_else(|| mean(model.dim, items, history));
        Ok(PendingEmbedding::done(model, user, numbers))
    }
}

fn mean(dim: usize, items: &dyn Rows, history: EncoderHistory) -> Option<Vec<f32>> {
    let events = history.filter(|&(row, _)| items.vector(row).is_some());
    let (mut sums, mut total) = (vec![0.0; dim], 0.0);
    for (age, (row, weight)) in (0..).zip(standing(events).take(MOST_EVENTS)) {
        let weight = weight * DECAY.powi(age);
        sums.iter_mut().zip(items.vector(row)?).for_each(|(sum, &x)| *sum += weight * f64::from(x));
        total += weight.abs();
    }
    (total > 0.0).then(|| sums.iter().map(|sum| (sum / total) as f32).collect())
}
