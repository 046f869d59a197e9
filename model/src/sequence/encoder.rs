//! From histories to a query after each of their items: a GRU, plus a weighted sum of the items.

use multiversion::multiversion;

use super::embedding::Embedding;
use super::kernels::{
    Dropout, add_multiplied, add_scaled, drop_out, normalize, normalize_backward, sigmoid, tanh,
};
use super::matrix::{Matrix, add_product, add_transposed_product};
use super::weights::{GATES, HIDDEN, Transposed, WIDTH, Weights};

/// Gives the numbers of a vector of length 1 a mean square of 1.
pub fn input_gain() -> f32 {
    (WIDTH as f32).sqrt()
}

/// The histories lie end to end with no padding, and most matrices have a row for each position.
#[derive(Default)]
pub struct Encoder {
    /// Each history's first position and length, the longest first.
    spans: Vec<(usize, usize)>,
    /// Each position's item, as its place in the embedding.
    places: Vec<usize>,
    /// Of the inputs, and of the states on their way to the output.
    dropouts: [Dropout; 2],
    inputs: Matrix,
    /// The gates' values. The backward pass leaves the gradient of their input part here.
    gates: Matrix,
    /// The state's part of the gates, and later its gradient.
    recurrent: Matrix,
    previous: Matrix,
    /// The states, and later their gradient.
    states: Matrix,
    /// Each has length 1.
    pub queries: Matrix,
    lengths: Vec<f32>,
    input_slopes: Matrix,
    /// These two have a row for each history, and belong to one step in time.
    step_states: Matrix,
    step_gates: Matrix,
}

impl Encoder {
    pub fn forward<'a>(
        &mut self,
        weights: &Weights,
        embedding: &Embedding,
        histories: impl Iterator<Item = &'a [u32]>,
        dropouts: [Dropout; 2],
    ) {
        self.spans.clear();
        self.places.clear();
        for history in histories {
            self.spans.push((self.places.len(), history.len()));
            self.places.extend(history.iter().map(|&row| embedding.place(row)));
        }
        self.spans.sort_by_key(|&(_, length)| std::cmp::Reverse(length));
        self.dropouts = dropouts;
        forward(self, weights, embedding);
    }

    /// Takes the gradient of `queries` in `slopes`, and adds that of the embedding to `item_slopes`.
    pub fn backward(
        &mut self,
        (weights, transposed): (&Weights, &Transposed),
        slopes: &mut Matrix,
        gradient: &mut Weights,
        item_slopes: &mut Matrix,
    ) {
        normalize_backward(slopes, &self.queries, WIDTH, &self.lengths);
        backward(self, weights, transposed, slopes, gradient);
        drop_out(&mut self.input_slopes, self.dropouts[0]);
        for (&place, slopes) in self.places.iter().zip(self.input_slopes.chunks_exact(WIDTH)) {
            add_scaled(item_slopes.row_mut(place), slopes, input_gain());
        }
    }

    fn longest(&self) -> usize {
        self.spans.first().map_or(0, |&(_, length)| length)
    }

    /// How many histories have an item at this step. They are the first of `spans`.
    fn running(&self, step: usize) -> usize {
        self.spans.partition_point(|&(_, length)| length > step)
    }
}

#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn forward(this: &mut Encoder, weights: &Weights, embedding: &Embedding) {
    let positions = this.places.len();
    this.inputs.reset(positions, WIDTH);
    for (input, &place) in this.inputs.chunks_exact_mut(WIDTH).zip(&this.places) {
        add_scaled(input, embedding.vectors.row(place), input_gain());
    }
    drop_out(&mut this.inputs, this.dropouts[0]);
    this.gates.repeat(&weights.input_bias, positions);
    add_product(&mut this.gates, &this.inputs, &weights.input);

    this.recurrent.reshape(positions, GATES);
    this.previous.reshape(positions, HIDDEN);
    this.states.reshape(positions, HIDDEN);
    this.step_states.reset(this.spans.len(), HIDDEN);
    for step in 0..this.longest() {
        let running = this.running(step);
        this.step_gates.repeat(&weights.recurrent_bias, running);
        if step > 0 {
            add_product(&mut this.step_gates, &this.step_states, &weights.recurrent);
        }
        for (history, &(start, _)) in this.spans[..running].iter().enumerate() {
            let (at, state) = (start + step, this.step_states.row_mut(history));
            this.previous.row_mut(at).copy_from_slice(state);
            this.recurrent.row_mut(at).copy_from_slice(this.step_gates.row(history));
            cell(this.gates.row_mut(at), this.step_gates.row(history), state);
            this.states.row_mut(at).copy_from_slice(state);
        }
    }

    drop_out(&mut this.states, this.dropouts[1]);
    this.queries.repeat(&weights.output_bias, positions);
    add_product(&mut this.queries, &this.states, &weights.output);
    let (inputs, recency) = (rows(&this.inputs), rows(&weights.recency));
    for &(start, length) in &this.spans {
        for at in start..start + length {
            let mut sum = [0.0; WIDTH];
            for (input, factors) in inputs[start..=at].iter().rev().zip(recency) {
                add_multiplied(&mut sum, input, factors);
            }
            add_scaled(this.queries.row_mut(at), &sum, 1.0);
        }
    }
    normalize(&mut this.queries, WIDTH, &mut this.lengths);
}

/// Leaves the gradient of the inputs in `input_slopes`.
#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn backward(
    this: &mut Encoder,
    weights: &Weights,
    transposed: &Transposed,
    slopes: &Matrix,
    gradient: &mut Weights,
) {
    let positions = this.places.len();
    this.input_slopes.reshape(positions, WIDTH);
    let (inputs, recency) = (rows(&this.inputs), rows(&weights.recency));
    for &(start, length) in &this.spans {
        for back in 0..length {
            let (mut of_input, mut of_recency) = ([0.0; WIDTH], [0.0; WIDTH]);
            let later = &rows(slopes)[start + back..start + length];
            for ((slopes, factors), input) in later.iter().zip(recency).zip(&inputs[start..]) {
                add_multiplied(&mut of_input, slopes, factors);
                add_multiplied(&mut of_recency, slopes, input);
            }
            this.input_slopes.row_mut(start + back).copy_from_slice(&of_input);
            add_scaled(gradient.recency.row_mut(back), &of_recency, 1.0);
        }
    }
    layer_gradient(&mut gradient.output, &mut gradient.output_bias, &this.states, slopes);
    this.states.fill(0.0);
    add_product(&mut this.states, slopes, &transposed.output);
    drop_out(&mut this.states, this.dropouts[1]);

    this.step_states.reset(this.spans.len(), HIDDEN);
    for step in (0..this.longest()).rev() {
        let running = this.running(step);
        this.step_gates.reshape(running, GATES);
        for (history, &(start, _)) in this.spans[..running].iter().enumerate() {
            let (at, slopes) = (start + step, this.step_states.row_mut(history));
            add_scaled(slopes, this.states.row(at), 1.0);
            let (gates, recurrent) = (this.gates.row_mut(at), this.recurrent.row_mut(at));
            cell_backward(gates, recurrent, this.previous.row(at), slopes);
            this.step_gates.row_mut(history).copy_from_slice(recurrent);
        }
        if step > 0 {
            let slopes = &mut this.step_states[..running * HIDDEN];
            add_product(slopes, &this.step_gates, &transposed.recurrent);
        }
    }
    let Weights { input, input_bias, recurrent, recurrent_bias, .. } = gradient;
    layer_gradient(recurrent, recurrent_bias, &this.previous, &this.recurrent);
    layer_gradient(input, input_bias, &this.inputs, &this.gates);
    add_product(&mut this.input_slopes, &this.gates, &transposed.input);
}

#[inline(always)]
fn rows(matrix: &Matrix) -> &[[f32; WIDTH]] {
    matrix.as_chunks().0
}

#[inline(always)]
fn layer_gradient(matrix: &mut Matrix, bias: &mut [f32], inputs: &Matrix, slopes: &Matrix) {
    add_transposed_product(matrix, inputs, slopes);
    for slopes in slopes.chunks_exact(bias.len()) {
        add_scaled(bias, slopes, 1.0);
    }
}

/// The reset gate applies after the state's product, which is the only form that cuDNN has.
#[inline(always)]
fn cell(gates: &mut [f32], recurrent: &[f32], state: &mut [f32]) {
    let (gates, recurrent, state) =
        (&mut gates[..GATES], &recurrent[..GATES], &mut state[..HIDDEN]);
    for at in 0..2 * HIDDEN {
        gates[at] = sigmoid(gates[at] + recurrent[at]);
    }
    for unit in 0..HIDDEN {
        let (update, reset, last) = (gates[unit], gates[HIDDEN + unit], 2 * HIDDEN + unit);
        gates[last] = tanh(gates[last] + reset * recurrent[last]);
        state[unit] = gates[last] + update * (state[unit] - gates[last]);
    }
}

/// Replaces `gates` and `recurrent` by their gradients. `slopes` comes as the new state's gradient,
/// and leaves as the part of the previous state's that does not pass through the gates.
#[inline(always)]
fn cell_backward(gates: &mut [f32], recurrent: &mut [f32], previous: &[f32], slopes: &mut [f32]) {
    let (gates, recurrent) = (&mut gates[..GATES], &mut recurrent[..GATES]);
    let (previous, slopes) = (&previous[..HIDDEN], &mut slopes[..HIDDEN]);
    for unit in 0..HIDDEN {
        let (middle, last) = (HIDDEN + unit, 2 * HIDDEN + unit);
        let (update, reset, candidate) = (gates[unit], gates[middle], gates[last]);
        let of_update = slopes[unit] * (previous[unit] - candidate) * update * (1.0 - update);
        let of_candidate = slopes[unit] * (1.0 - update) * (1.0 - candidate * candidate);
        let of_reset = of_candidate * recurrent[last] * reset * (1.0 - reset);
        (gates[unit], gates[middle], gates[last]) = (of_update, of_reset, of_candidate);
        (recurrent[unit], recurrent[middle]) = (of_update, of_reset);
        recurrent[last] = of_candidate * reset;
        slopes[unit] *= update;
    }
}
