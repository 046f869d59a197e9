//! What a model returns for a batch of items.

/// An item's vector, or why the model has none for it.
pub type Encoded = Result<Vec<f32>, String>;

pub fn with_reasons(outcomes: Vec<nextup_model::Result<Vec<f32>>>) -> Vec<Encoded> {
    outcomes.into_iter().map(|outcome| outcome.map_err(|error| error.to_string())).collect()
}

/// Pairs each vector with its input's key, and leaves out the inputs that the model failed on.
pub fn keyed_vectors<'a>(keys: &[u128], encoded: &'a [Encoded]) -> Vec<(u128, &'a [f32])> {
    let pairs = keys.iter().zip(encoded);
    pairs.filter_map(|(&key, vector)| Some((key, vector.as_deref().ok()?))).collect()
}
