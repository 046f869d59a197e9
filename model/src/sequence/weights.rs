//! The model's sizes, and the weights that all items share.

use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;

use super::matrix::Matrix;

/// The width of an item's vector, and of a query.
pub const WIDTH: usize = 128;
pub const HIDDEN: usize = 128;
/// The update gate, the reset gate and the candidate state, in ONNX's order.
pub const GATES: usize = 3 * HIDDEN;
/// The most items that the model reads.
pub const HISTORY: usize = 50;
/// A score is this times a cosine.
pub const SCALE: f32 = 14.0;
/// At the start, an item counts this much of the one after it.
const RECENCY: f32 = 0.6;
/// The output layer starts smaller than the others, so that the sum of the items leads at first.
const OUTPUT_START: f32 = 0.5;

/// Its numbers are the same in every version of `rand`.
pub type Random = Xoshiro256PlusPlus;

/// A layer's matrix is `[inputs, outputs]`. Gradients and the optimiser's moments have this type too.
#[derive(Clone)]
pub struct Weights {
    pub input: Matrix,
    pub input_bias: Matrix,
    pub recurrent: Matrix,
    pub recurrent_bias: Matrix,
    pub output: Matrix,
    pub output_bias: Matrix,
    /// Row `n` is how much each number of the item `n` steps back adds to the query.
    pub recency: Matrix,
    /// From an item's content to its vector.
    pub projection: Matrix,
}

pub const NAMES: [&str; 8] = [
    "input",
    "input_bias",
    "recurrent",
    "recurrent_bias",
    "output",
    "output_bias",
    "recency",
    "projection",
];

/// The layers' matrices as the backward pass multiplies by them.
#[derive(Default)]
pub struct Transposed {
    pub input: Matrix,
    pub recurrent: Matrix,
    pub output: Matrix,
}

impl Weights {
    pub fn zeros(content_width: usize) -> Self {
        Self {
            input: Matrix::zeros(WIDTH, GATES),
            input_bias: Matrix::zeros(1, GATES),
            recurrent: Matrix::zeros(HIDDEN, GATES),
            recurrent_bias: Matrix::zeros(1, GATES),
            output: Matrix::zeros(HIDDEN, WIDTH),
            output_bias: Matrix::zeros(1, WIDTH),
            recency: Matrix::zeros(HISTORY, WIDTH),
            projection: Matrix::zeros(content_width, WIDTH),
        }
    }

    /// `content_length` is the usual length of a content vector.
    pub fn random(content_width: usize, content_length: f32, random: &mut Random) -> Self {
        let mut weights = Self::zeros(content_width);
        let bound = (HIDDEN as f32).sqrt().recip();
        fill_uniformly(&mut weights.input, bound, random);
        fill_uniformly(&mut weights.recurrent, bound, random);
        fill_uniformly(&mut weights.output, OUTPUT_START * bound, random);
        let for_length_1 = (3.0 / WIDTH as f32).sqrt() / content_length;
        fill_uniformly(&mut weights.projection, for_length_1, random);
        for back in 0..HISTORY {
            weights.recency.row_mut(back).fill(RECENCY.powi(back as i32));
        }
        weights
    }

    /// In the order of [`NAMES`].
    pub fn tensors(&self) -> [&Matrix; NAMES.len()] {
        [
            &self.input,
            &self.input_bias,
            &self.recurrent,
            &self.recurrent_bias,
            &self.output,
            &self.output_bias,
            &self.recency,
            &self.projection,
        ]
    }

    pub fn tensors_mut(&mut self) -> [&mut Matrix; NAMES.len()] {
        [
            &mut self.input,
            &mut self.input_bias,
            &mut self.recurrent,
            &mut self.recurrent_bias,
            &mut self.output,
            &mut self.output_bias,
            &mut self.recency,
            &mut self.projection,
        ]
    }
}

impl Transposed {
    pub fn update(&mut self, weights: &Weights) {
        self.input.transpose_from(&weights.input);
        self.recurrent.transpose_from(&weights.recurrent);
        self.output.transpose_from(&weights.output);
    }
}

pub fn fill_uniformly(numbers: &mut [f32], bound: f32, random: &mut Random) {
    numbers.fill_with(|| bound * (2.0 * random.random::<f32>() - 1.0));
}
