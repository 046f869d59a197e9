use std::ops::Range;

use crate::Pooling;

/// Reduces the states of `tokens` into `vector`, which holds zeros. Padding is never read, so a
/// text gives the same vector whatever shares its batch.
pub fn pool(pooling: Pooling, states: &[f32], tokens: Range<usize>, vector: &mut [f32]) {
    let mut kept = states.chunks(vector.len()).take(tokens.end).skip(tokens.start);
    match pooling {
        Pooling::Graph => vector.copy_from_slice(states),
        Pooling::Cls => kept.next().into_iter().for_each(|state| vector.copy_from_slice(state)),
        Pooling::LastToken => {
            kept.last().into_iter().for_each(|state| vector.copy_from_slice(state))
        }
        Pooling::Mean => {
            kept.for_each(|state| vector.iter_mut().zip(state).for_each(|(sum, x)| *sum += x));
            vector.iter_mut().for_each(|sum| *sum /= tokens.len().max(1) as f32);
        }
        Pooling::Max => {
            kept.next().into_iter().for_each(|state| vector.copy_from_slice(state));
            for (at, &x) in kept.flat_map(|state| state.iter().enumerate()) {
                // `f32::max` would hide a NaN.
                if x > vector[at] || x.is_nan() {
                    vector[at] = x;
                }
            }
        }
    }
}

pub fn normalize(vector: &mut [f32]) {
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt().max(1e-12);
    vector.iter_mut().for_each(|x| *x /= length);
}
