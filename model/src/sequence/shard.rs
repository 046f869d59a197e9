//! One thread's part of a step: the loss of its windows, and the gradient.

use rand::prelude::*;

use super::embedding::{Embedding, Network};
use super::encoder::Encoder;
use super::kernels::Dropout;
use super::softmax::{Slopes, Softmax};
use super::weights::{Random, Transposed, WIDTH, Weights};
use super::windows::Window;

pub const NEGATIVES: usize = 512;
/// How often an item must do without its own row, as one that is new will have to.
const OWN_ROW_DROPOUT: f32 = 0.2;

/// Its buffers are used again in every step.
pub struct Shard<'a> {
    pub windows: Vec<Window<'a>>,
    pub seed: u64,
    /// Of the sum of the losses.
    pub gradient: Weights,
    pub embedding: Embedding,
    pub encoder: Encoder,
    softmax: Softmax,
    slopes: Slopes,
}

impl Shard<'_> {
    pub fn new(content_width: usize) -> Self {
        Self {
            windows: Vec::new(),
            seed: 0,
            gradient: Weights::zeros(content_width),
            embedding: Embedding::default(),
            encoder: Encoder::default(),
            softmax: Softmax::default(),
            slopes: Slopes::default(),
        }
    }

    /// Computes the gradient, and returns the sum of the losses.
    pub fn run(&mut self, network: Network, transposed: &Transposed, dropout: f32) -> f64 {
        let Self { windows, gradient, embedding, encoder, softmax, slopes, .. } = self;
        let mut random = Random::seed_from_u64(self.seed);
        network.items.sample(NEGATIVES, &mut random, &mut softmax.negatives);
        let likes = windows.iter().flat_map(|window| window.likes).copied();
        let rows = likes.chain(softmax.negatives.iter().map(|negative| negative.row));
        embedding.forward(network, rows, || random.random::<f32>() < OWN_ROW_DROPOUT);
        let dropouts = [dropout, dropout].map(|rate| Dropout { rate, seed: random.random() });
        let histories = windows.iter().map(|window| window.inputs());
        encoder.forward(network.weights, embedding, histories, dropouts);
        let loss = softmax.loss(embedding, &encoder.queries, windows, slopes);

        gradient.tensors_mut().into_iter().for_each(|tensor| tensor.fill(0.0));
        let Slopes { of_queries, of_items } = slopes;
        encoder.backward((network.weights, transposed), of_queries, gradient, of_items);
        embedding.backward(network.items, of_items, gradient);
        loss
    }

    /// The slot and the gradient of each own row that was used.
    pub fn row_gradients(&self) -> impl Iterator<Item = (usize, &[f32])> {
        let rows = self.embedding.slots().iter().zip(self.slopes.of_items.chunks_exact(WIDTH));
        rows.filter_map(|(slot, gradient)| Some(((*slot)?, gradient)))
    }
}
