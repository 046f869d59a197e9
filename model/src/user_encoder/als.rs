//! Folds a history into a factorisation that was trained by alternating least squares.

use std::collections::BTreeMap;

use nalgebra::{DMatrix, DVector};

use super::interface::{EncoderHistory, PendingEmbedding, UserEncoder, stored_row};
use crate::bundle::{AlsSpec, MOST_STEPS};
use crate::scoring::history::WeightedRow;
use crate::{Error, Model, Result, Rows, UserFeatures};

/// An entry of the map of confidences.
const EVENT_BYTES: usize = 40;

impl UserEncoder for AlsSpec {
    fn prepare(
        &self,
        model: &Model,
        user: UserFeatures,
        items: &dyn Rows,
        history: EncoderHistory,
    ) -> Result<PendingEmbedding> {
        let events = history.filter(|&(row, _)| items.vector(row).is_some());
        let numbers = match fold_in(model, self, items, events)? {
            None => stored_row(model, &user)?,
            folded => folded,
        };
        Ok(PendingEmbedding::done(model, user, numbers))
    }

    fn working_bytes(&self, &Model { dim, .. }: &Model, events: usize) -> usize {
        dim * dim * (size_of::<f32>() + size_of::<f64>()) + events.min(MOST_STEPS) * EVENT_BYTES
    }
}

/// The user's factors. `None` if nothing in the history is liked.
fn fold_in(
    model: &Model,
    spec: &AlsSpec,
    items: &dyn Rows,
    latest_first: impl Iterator<Item = WeightedRow>,
) -> Result<Option<Vec<f32>>> {
    let (dim, mut confidences) = (model.dim, BTreeMap::<u32, f64>::new());
    for (row, weight) in latest_first.take(MOST_STEPS) {
        *confidences.entry(row).or_default() += spec.alpha * weight;
    }
    confidences.retain(|_, confidence| *confidence != 0.0);
    if confidences.values().all(|&confidence| confidence < 0.0) {
        return Ok(None);
    }
    let gram = model.stored.gram()?;
    let mut system = DMatrix::from_fn(dim, dim, |a, b| {
        f64::from(gram[a * dim + b]) + if a == b { spec.regularization } else { 0.0 }
    });
    let mut target = DVector::zeros(dim);
    for (vector, confidence) in
        confidences.iter().filter_map(|(&row, &c)| Some((items.vector(row)?, c)))
    {
        let factors = DVector::from_fn(dim, |at, _| f64::from(vector[at]));
        system.ger(confidence.abs() - 1.0, &factors, &factors, 1.0);
        target.axpy(confidence.max(0.0), &factors, 1.0);
    }
    let solved =
        system.lu().solve(&target).map(|user| Vec::from_iter(user.iter().map(|&x| x as f32)));
    match solved.filter(|user| user.iter().all(|x| x.is_finite())) {
        None => Err(Error::Inference(
            "the fold-in has no solution; check gram and regularization".into(),
        )),
        user => Ok(user),
    }
}
