//! Turns the states of a text's tokens into one vector: inside a graph, or from a graph's output.

use std::ops::Range;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::de::value::Error as ParseError;
use serde::{Deserialize, Serialize};

use crate::onnx::{Builder, DataType, attribute};

/// The input of a graph that pools by a weighted sum: `[texts, 1, tokens]`.
pub const WEIGHTS: &str = "pooling_weights";
/// The input of one that takes the maximum: `[texts, tokens, 1]`, minus infinity for padding.
pub const BIAS: &str = "pooling_bias";
pub const POOLED: &str = "nextup_pooled";

/// How the states of a text's tokens become one vector. The aliases are sentence-transformers'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pooling {
    #[serde(alias = "mean_tokens")]
    Mean,
    /// The sum, over the root of the count.
    #[serde(alias = "mean_sqrt_len_tokens")]
    MeanSqrtLen,
    /// Each token counts by its position.
    #[serde(alias = "weightedmean", alias = "weightedmean_tokens")]
    WeightedMean,
    #[serde(alias = "cls_token")]
    Cls,
    #[serde(alias = "max_tokens")]
    Max,
    #[serde(alias = "lasttoken")]
    LastToken,
    /// The graph pools, and returns one vector a text.
    Graph,
}

impl FromStr for Pooling {
    type Err = ParseError;

    fn from_str(name: &str) -> Result<Self, ParseError> {
        Self::deserialize(name.into_deserializer())
    }
}

impl std::fmt::Display for Pooling {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Pooling {
    /// What the token at `at` gets in [`WEIGHTS`] or [`BIAS`], if `tokens` are to be pooled.
    pub(crate) fn weight(self, at: usize, tokens: &Range<usize>) -> f32 {
        let count = tokens.len() as f32;
        match (self, tokens.contains(&at)) {
            (Self::Max, true) => 0.0,
            (Self::Max, false) => f32::NEG_INFINITY,
            (_, false) => 0.0,
            (Self::Mean | Self::Graph, true) => count.recip(),
            (Self::MeanSqrtLen, true) => count.sqrt().recip(),
            (Self::WeightedMean, true) => {
                (at + 1) as f32 / (count * (tokens.start + tokens.end + 1) as f32 / 2.0)
            }
            (Self::Cls, true) => f32::from(at == tokens.start),
            (Self::LastToken, true) => f32::from(at + 1 == tokens.end),
        }
    }
}

/// Adds the nodes that make fp32 `[texts, width]` of `states`, so that only that leaves a GPU.
pub fn add_pooling(graph: &Builder, states: &str, element: DataType, pooling: Pooling) -> String {
    let input = |name, axes| graph.cast(&graph.input(name, DataType::Float, axes), element);
    let pooled = if pooling == Pooling::Max {
        let kept = graph.op("Add", &[states, &input(BIAS, &["texts", "tokens", "1"])], &[]);
        graph.reduce("ReduceMax", &kept, 1)
    } else {
        let sums = graph.op("MatMul", &[&input(WEIGHTS, &["texts", "1", "tokens"]), states], &[]);
        graph.op("Flatten", &[&sums], &[attribute::int("axis", 1)])
    };
    graph.cast(&pooled, DataType::Float)
}

/// Reduces the states of `tokens` into `vector`, which holds zeros. Padding is never read, so a
/// text gives the same vector whatever shares its batch.
pub fn pool(pooling: Pooling, states: &[f32], tokens: Range<usize>, vector: &mut [f32]) {
    let kept = states.chunks(vector.len()).enumerate().take(tokens.end).skip(tokens.start);
    for (at, state) in kept {
        let (weight, pairs) = (pooling.weight(at, &tokens), vector.iter_mut().zip(state));
        match pooling {
            // `f32::max` would hide a NaN.
            Pooling::Max => pairs
                .filter(|(most, x)| at == tokens.start || **x > **most || x.is_nan())
                .for_each(|(most, x)| *most = *x),
            _ if weight == 0.0 => {}
            _ => pairs.for_each(|(sum, x)| *sum += weight * x),
        }
    }
}

pub fn normalize(vector: &mut [f32]) {
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt().max(1e-12);
    vector.iter_mut().for_each(|x| *x /= length);
}
