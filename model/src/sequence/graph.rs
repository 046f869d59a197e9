//! The encoder as an ONNX user tower. It gives only the query after a history's last item.

use super::encoder::input_gain;
use super::matrix::Matrix;
use super::weights::{HIDDEN, Transposed, WIDTH, Weights};
use crate::onnx::{Builder, DataType, attribute};

/// The histories are padded on the right. Scaling the query to length 1 is left to the score.
pub fn user_tower(weights: &Weights) -> Vec<u8> {
    let (graph, width) = (Builder::new(), WIDTH.to_string());
    let vectors = graph.input("vectors", DataType::Float, &["batch", "length", &width]);
    let mask = graph.input("mask", DataType::Int64, &["batch", "length"]);
    let lengths = graph.input("lengths", DataType::Int32, &["batch"]);
    let floats = |dims: &[usize], numbers: &[f32]| {
        let dims = Vec::from_iter(dims.iter().map(|&length| length as i64));
        graph.constant(DataType::Float, &dims, numbers)
    };
    let for_one_direction = |matrix: &Matrix| floats(&[1, matrix.rows(), matrix.width()], matrix);

    let mut transposed = Transposed::default();
    transposed.update(weights);
    transposed.input.iter_mut().for_each(|weight| *weight *= input_gain());
    let biases = [&*weights.input_bias, &*weights.recurrent_bias].concat();
    let last_state = graph.second_output_of(
        "GRU",
        &[
            &graph.op("Transpose", &[&vectors], &[attribute::ints("perm", &[1, 0, 2])]),
            &for_one_direction(&transposed.input),
            &for_one_direction(&transposed.recurrent),
            &floats(&[1, biases.len()], &biases),
            &lengths,
        ],
        &[attribute::int("hidden_size", HIDDEN as i64), attribute::int("linear_before_reset", 1)],
    );
    let state = graph.op("Squeeze", &[&last_state, &graph.integers(&[0])], &[]);
    let output = floats(&[HIDDEN, WIDTH], &weights.output);
    let of_state =
        graph.op("Gemm", &[&state, &output, &floats(&[WIDTH], &weights.output_bias)], &[]);

    // Summed from the right, the mask is 0 in the padding, 1 at the last item, 2 before it, and so on.
    let axis = graph.constant(DataType::Int64, &[], &[1_i64]);
    let places = graph.op("CumSum", &[&mask, &axis], &[attribute::int("reverse", 1)]);
    let mut recency = vec![0.0; WIDTH];
    recency.extend(weights.recency.iter().map(|weight| weight * input_gain()));
    let factors =
        graph.op("Gather", &[&floats(&[recency.len() / WIDTH, WIDTH], &recency), &places], &[]);
    let of_items = graph.reduce("ReduceSum", &graph.op("Mul", &[&vectors, &factors], &[]), 1);

    graph.output(&graph.op("Add", &[&of_state, &of_items], &[]), "query", &["batch", &width]);
    graph.into_model()
}
