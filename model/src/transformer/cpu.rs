//! The layers for a CPU, at fp32 or int8.
//!
//! ONNX Runtime's fused attention and skip layer norm are slower there than their parts. States are
//! kept as `[all tokens, width]`, a shape that its optimiser does not fuse.

use super::network::{INPUT_IDS, Linear, Network, TEXTS, TOKENS};
use crate::onnx::{Builder, DataType, attribute};
use crate::{Precision, Result};

/// Without VNNI, x86 adds two products of a byte and a weight in 16 bits. Larger weights overflow.
const LARGEST_WEIGHT: f32 = 64.0;
const LARGEST_STATE: f32 = 127.0;
const ZERO_POINT: u8 = 128;
/// Keeps a row of zeros from being divided by zero.
const LEAST_RANGE: f32 = 1e-12;
const MASKED: f32 = -1e30;

struct Layers<'a> {
    network: &'a Network<'a>,
    /// At int8: the zero point, once for each token.
    zero_points: Option<String>,
    /// `[texts, tokens, heads, head width]`.
    by_head: String,
    /// Each is added to the attention scores.
    score_biases: Vec<String>,
}

/// States that are ready to be multiplied.
enum Operand {
    Floats(String),
    /// Each token has a scale of its own, so that no text changes another's vector.
    Bytes {
        bytes: String,
        scales: String,
    },
}

/// Returns the last states, as `[texts, tokens, width]`.
pub fn layers(network: &Network, precision: Precision) -> Result<String> {
    let (Network { graph, config, .. }, width) = (network, network.config.width);
    let [words, positions] = network.embeddings()?;
    let batch_shape = graph.op("Shape", &[INPUT_IDS], &[]);
    let shape_with = |last: &[usize]| {
        let last = graph.integers(&Vec::from_iter(last.iter().map(|&length| length as i64)));
        graph.op("Concat", &[&batch_shape, &last], &[attribute::int("axis", 0)])
    };
    let embedded = flatten(network, &graph.op("Add", &[&words, &positions], &[]));
    let zero_points = (precision == Precision::Int8).then(|| {
        let rows = graph.op("Shape", &[&embedded], &[attribute::int("end", 1)]);
        graph.op("Expand", &[&graph.constant(DataType::Uint8, &[], &[ZERO_POINT]), &rows], &[])
    });
    let layers = Layers {
        network,
        zero_points,
        by_head: shape_with(&[config.heads, width / config.heads]),
        score_biases: network.position_bias()?.into_iter().chain([mask_bias(network)]).collect(),
    };

    let mut states = layers.norm(&embedded, "embeddings.LayerNorm")?;
    for layer in 0..config.layers {
        states = layers.layer(layer, &states)?;
    }
    Ok(graph.op("Reshape", &[&states, &shape_with(&[width])], &[]))
}

fn flatten(Network { graph, config, .. }: &Network, states: &str) -> String {
    graph.op("Reshape", &[states, &graph.integers(&[-1, config.width as i64])], &[])
}

/// `[texts, 1, 1, tokens]`.
fn mask_bias(Network { graph, .. }: &Network) -> String {
    let mask = graph.input("attention_mask", DataType::Float, &[TEXTS, TOKENS]);
    let is_padding = graph.op("Sub", &[&graph.float(1.0), &mask], &[]);
    let bias = graph.op("Mul", &[&is_padding, &graph.float(MASKED)], &[]);
    graph.op("Unsqueeze", &[&bias, &graph.integers(&[1, 2])], &[])
}

/// `parts` are the query, the key and the value. `by_head` is the shape of the result, which is
/// `[inputs, tokens, heads, head width]`.
pub fn attend(
    graph: &Builder,
    parts: [&str; 3],
    by_head: &str,
    head_width: usize,
    score_biases: &[String],
) -> String {
    let swap = |of: &str| graph.op("Transpose", &[of], &[attribute::ints("perm", &[0, 2, 1, 3])]);
    let [query, key, value] = parts.map(|of| swap(&graph.op("Reshape", &[of, by_head], &[])));
    let scale = (head_width as f32).sqrt().recip();
    let options = [attribute::int("transB", 1), attribute::float("alpha", scale)];
    let scores = graph.contrib("FusedMatMul", &[&query, &key], &options);
    let scores = score_biases.iter().fold(scores, |sum, bias| graph.op("Add", &[&sum, bias], &[]));
    let shares = graph.op("Softmax", &[&scores], &[]);
    swap(&graph.op("MatMul", &[&shares, &value], &[]))
}

impl Layers<'_> {
    fn layer(&self, number: usize, states: &str) -> Result<String> {
        let (network @ Network { graph, config, .. }, width) =
            (self.network, self.network.config.width);
        let (names, input) = (config.layer_names(number), self.operand(states));
        let square = |name| network.linear(name, width, width);
        let query = self.apply(&input, &square(&names.query)?)?;
        // The key's bias adds the same to all of a query's scores, which the softmax undoes.
        let key = self.multiply(&input, &square(&names.key)?)?;
        let value = self.apply(&input, &square(&names.value)?)?;
        let (parts, head_width) = ([&*query, &key, &value], width / config.heads);
        let attended = attend(graph, parts, &self.by_head, head_width, &self.score_biases);
        let attended = self.operand(&flatten(network, &attended));
        let output = self.apply(&attended, &square(&names.attention_output)?)?;
        let states = self.norm(&graph.op("Add", &[&output, states], &[]), &names.attention_norm)?;

        let expand = network.linear(&names.expand, width, config.inner_width)?;
        let expanded = self.multiply(&self.operand(&states), &expand)?;
        let inner =
            self.operand(&network.activate(config.activation, &expanded, &network.bias(&expand)?));
        let output =
            self.apply(&inner, &network.linear(&names.contract, config.inner_width, width)?)?;
        self.norm(&graph.op("Add", &[&output, &states], &[]), &names.output_norm)
    }

    fn norm(&self, states: &str, name: &str) -> Result<String> {
        let config = self.network.config;
        self.network.layer_norm(states, name, config.width, config.epsilon)
    }

    fn operand(&self, states: &str) -> Operand {
        let graph = &self.network.graph;
        let Some(zero_points) = &self.zero_points else { return Operand::Floats(states.into()) };
        let below = graph.op("Neg", &[&graph.reduce("ReduceMin", states, 1)], &[]);
        let above = graph.reduce("ReduceMax", states, 1);
        let ranges = graph.op("Max", &[&below, &above, &graph.float(LEAST_RANGE)], &[]);
        let scales = graph.op("Div", &[&ranges, &graph.float(LARGEST_STATE)], &[]);
        let by_token = attribute::int("axis", 0);
        Operand::Bytes {
            bytes: graph.op("QuantizeLinear", &[states, &scales, zero_points], &[by_token]),
            scales: graph.op("Unsqueeze", &[&scales, &graph.integers(&[1])], &[]),
        }
    }

    fn apply(&self, input: &Operand, linear: &Linear) -> Result<String> {
        let product = self.multiply(input, linear)?;
        Ok(self.network.graph.op("Add", &[&product, &self.network.bias(linear)?], &[]))
    }

    fn multiply(&self, input: &Operand, linear: &Linear) -> Result<String> {
        let (network @ Network { graph, .. }, Linear { name, weight, .. }) = (self.network, linear);
        let (bytes, input_scales) = match input {
            Operand::Floats(states) => return network.multiply(states, linear),
            Operand::Bytes { bytes, scales } => (bytes, scales),
        };
        let range = |output| {
            (0..weight.columns).map(|at| weight.get(output, at).abs()).fold(LEAST_RANGE, f32::max)
        };
        let steps = Vec::from_iter((0..weight.rows).map(|output| range(output) / LARGEST_WEIGHT));
        let (dims, number) =
            ([weight.columns, weight.rows], |row, at| weight.get(at, row) / steps[at]);
        let matrix = network.weight(&format!("{name}.weight"), DataType::Int8, &dims, number)?;
        let scales = network.weight(
            &format!("{name}.scale"),
            DataType::Float,
            &[weight.rows],
            |_, at| steps[at],
        )?;
        let zero_point = graph.constant(DataType::Uint8, &[], &[ZERO_POINT]);
        let inputs = [&**bytes, &matrix, input_scales, &scales, &zero_point];
        Ok(graph.contrib("MatMulIntegerToFloat", &inputs, &[]))
    }
}
