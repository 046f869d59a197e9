//! The user tower without ONNX Runtime. The model is so small that handing a history to the runtime
//! takes longer than the arithmetic, and here any number of threads can run it at once.

use super::embedding::Embedding;
use super::encoder::Encoder;
use super::tensors::TensorFile;
use super::weights::{GATES, HIDDEN, HISTORY, WIDTH, Weights};
use crate::scoring::history::{WeightedRow, standing};
use crate::{Bundle, Result};

/// It holds half a megabyte.
pub struct NativeTower(Weights);

impl NativeTower {
    /// Of a bundle that training has written.
    pub fn open(bundle: &Bundle) -> Result<Self> {
        let mut weights = Weights::zeros(0);
        TensorFile::of_weights(bundle)?.read_into("", &mut weights)?;
        Ok(Self(weights))
    }

    /// The most heap that a history of so many events takes.
    pub fn working_bytes(events: usize) -> u64 {
        let numbers = (events.min(HISTORY) + 1) * (2 * GATES + 2 * HIDDEN + 4 * WIDTH);
        (numbers * size_of::<f32>() * 5 / 4) as u64
    }

    /// Of length 1. `None` if no liked item has a vector.
    pub fn query<'a>(
        &self,
        vector_of: impl Fn(u32) -> Option<&'a [f32]>,
        latest_first: impl Iterator<Item = WeightedRow>,
    ) -> Option<Vec<f32>> {
        let vector_of = |row| vector_of(row)?.first_chunk::<WIDTH>();
        let likes = standing(latest_first).filter(|&(_, weight)| weight > 0.0);
        let mut vectors = Vec::from_iter(likes.filter_map(|(row, _)| vector_of(row)).take(HISTORY));
        vectors.reverse();
        let last = vectors.len().checked_sub(1)?;
        let (history, mut encoder) = (Vec::from_iter(0..vectors.len() as u32), Encoder::default());
        let embedding = Embedding::of(&vectors);
        encoder.forward(&self.0, &embedding, [&history[..]].into_iter(), Default::default());
        Some(encoder.queries.row(last).to_vec())
    }
}
