//! The parts of an encoder's graph that are the same on every device: embeddings, pooling and the
//! dense modules after it.

use std::cell::RefCell;

use super::checkpoint::{Safetensors, WeightMatrix};
use super::config::{Activation, Config, Family, bias_bucket};
use super::dense::Dense;
use super::weights::WeightFile;
use crate::onnx::{Builder, DataType, attribute};
use crate::pooling::{POOLED, add_pooling};
use crate::{Pooling, Result};

pub const TEXTS: &str = "texts";
pub const TOKENS: &str = "tokens";
pub const INPUT_IDS: &str = "input_ids";

/// A graph under construction, with the weights that go into it.
pub struct Network<'a, C = Config> {
    pub graph: Builder,
    pub config: &'a C,
    pub checkpoint: &'a Safetensors,
    pub file: &'a RefCell<WeightFile>,
    /// The type of the tokens' states.
    pub element: DataType,
    /// The type in which the token embeddings are stored.
    pub table_element: DataType,
}

/// The weights of a `torch.nn.Linear`, which has a row for each output.
pub struct Linear<'a> {
    pub name: &'a str,
    pub weight: WeightMatrix<'a>,
    pub bias: WeightMatrix<'a>,
}

impl<'a, C> Network<'a, C> {
    pub fn weight(
        &self,
        name: &str,
        element: DataType,
        dims: &[usize],
        number: impl Fn(usize, usize) -> f32,
    ) -> Result<String> {
        Ok(self.graph.initializer(self.file.borrow_mut().add(name, element, dims, number)?))
    }

    pub fn linear(&self, name: &'a str, inputs: usize, outputs: usize) -> Result<Linear<'a>> {
        let weight = self.checkpoint.matrix(&format!("{name}.weight"), outputs, inputs)?;
        Ok(Linear { name, weight, bias: self.checkpoint.vector(&format!("{name}.bias"), outputs)? })
    }

    /// `input` times the layer's matrix, without its bias.
    pub fn multiply(&self, input: &str, Linear { name, weight, .. }: &Linear) -> Result<String> {
        Ok(self.graph.op("MatMul", &[input, &self.transposed(name, self.element, weight)?], &[]))
    }

    fn transposed(&self, name: &str, element: DataType, weight: &WeightMatrix) -> Result<String> {
        let dims = [weight.columns, weight.rows];
        self.weight(&format!("{name}.weight"), element, &dims, |row, at| weight.get(at, row))
    }

    pub fn bias(&self, Linear { name, bias, .. }: &Linear) -> Result<String> {
        self.weight(&format!("{name}.bias"), self.element, &[bias.columns], |_, at| bias.get(0, at))
    }

    /// The scale and the shift of a layer norm.
    pub fn norm_weights(&self, name: &str, width: usize) -> Result<[String; 2]> {
        let part = |part| {
            let name = format!("{name}.{part}");
            let vector = self.checkpoint.vector(&name, width)?;
            self.weight(&name, self.element, &[vector.columns], |_, at| vector.get(0, at))
        };
        Ok([part("weight")?, part("bias")?])
    }

    pub fn layer_norm(&self, of: &str, name: &str, width: usize, epsilon: f32) -> Result<String> {
        let [scale, shift] = self.norm_weights(name, width)?;
        let epsilon = attribute::float("epsilon", epsilon);
        Ok(self.graph.op("LayerNormalization", &[of, &scale, &shift], &[epsilon]))
    }

    /// The matrices of query, key and value side by side, and their biases.
    pub fn joined(&self, parts: &[Linear; 3]) -> Result<[String; 2]> {
        let (name, width, element) = (parts[0].name, parts[0].weight.rows, self.element);
        let weight = |row, at: usize| parts[at / width].weight.get(at % width, row);
        let bias = |_, at: usize| parts[at / width].bias.get(0, at % width);
        Ok([
            self.weight(&format!("{name}.joined.weight"), element, &[width, 3 * width], weight)?,
            self.weight(&format!("{name}.joined.bias"), element, &[3 * width], bias)?,
        ])
    }

    pub fn activate(&self, activation: Activation, input: &str, bias: &str) -> String {
        let graph = &self.graph;
        match activation {
            Activation::Gelu => graph.contrib("BiasGelu", &[input, bias], &[]),
            Activation::GeluPytorchTanh => graph.contrib("FastGelu", &[input, bias], &[]),
            Activation::Relu => graph.op("Relu", &[&graph.op("Add", &[input, bias], &[])], &[]),
        }
    }
}

impl Network<'_> {
    /// Each token's own embedding, and that of its position. Both are `[texts, tokens, width]`.
    pub fn embeddings(&self) -> Result<[String; 2]> {
        let (Self { graph, checkpoint, config, .. }, width) = (self, self.config.width);
        let ids = graph.input(INPUT_IDS, DataType::Int64, &[TEXTS, TOKENS]);
        let words = checkpoint.table("embeddings.word_embeddings.weight", 1, width)?;
        let table = self.weight("words", self.table_element, &[words.rows, width], |id, at| {
            words.get(id, at)
        })?;
        let words = graph.cast(&graph.op("Gather", &[&table, &ids], &[]), self.element);

        let name = "embeddings.position_embeddings.weight";
        let positions = checkpoint.matrix(name, config.positions, width)?;
        let types = (config.has_token_types())
            .then(|| checkpoint.table("embeddings.token_type_embeddings.weight", 1, width))
            .transpose()?;
        // Every token is of the first type.
        let with_type = |row, at| positions.get(row, at) + types.map_or(0.0, |of| of.get(0, at));
        let table = self.weight("positions", self.element, &[positions.rows, width], with_type)?;
        Ok([words, graph.op("Gather", &[&table, &self.position_ids()], &[])])
    }

    fn position_ids(&self) -> String {
        let graph = &self.graph;
        let Some(padding) = self.config.padding_position() else {
            return graph.input("position_ids", DataType::Int64, &[TEXTS, TOKENS]);
        };
        let padding = graph.constant(DataType::Int64, &[], &[padding as i64]);
        let is_padding = graph.op("Equal", &[INPUT_IDS, &padding], &[]);
        let counts = graph.cast(&graph.op("Not", &[&is_padding], &[]), DataType::Int64);
        let along_tokens = graph.constant(DataType::Int64, &[], &[1i64]);
        let so_far = graph.op("CumSum", &[&counts, &along_tokens], &[]);
        graph.op("Add", &[&graph.op("Mul", &[&so_far, &counts], &[]), &padding], &[])
    }

    /// What MPNet adds to every layer's attention: `[1, heads, tokens, tokens]`.
    pub fn position_bias(&self) -> Result<Option<String>> {
        let (graph, heads, most) = (&self.graph, self.config.heads, self.config.most_tokens());
        if self.config.family != Family::Mpnet {
            return Ok(None);
        }
        let name = "encoder.relative_attention_bias.weight";
        let bias = self.checkpoint.table(name, bias_bucket(0, usize::MAX) + 1, heads)?;
        let number = |row: usize, key| bias.get(bias_bucket(row % most, key), row / most);
        let table = self.weight(name, self.element, &[1, heads, most, most], number)?;
        let length = graph.op("Shape", &[INPUT_IDS], &[attribute::int("start", 1)]);
        let ends = graph.op("Concat", &[&length, &length], &[attribute::int("axis", 0)]);
        let (starts, axes) = (graph.integers(&[0, 0]), graph.integers(&[2, 3]));
        Ok(Some(graph.op("Slice", &[&table, &starts, &ends, &axes], &[])))
    }

    /// Pools `[texts, tokens, width]`, runs the dense modules at fp32, and encodes the model.
    pub fn finish(self, states: &str, pooling: Pooling, modules: &[Dense]) -> Result<Vec<u8>> {
        let graph = &self.graph;
        let mut vectors = add_pooling(graph, states, self.element, pooling);
        let mut width = self.config.width;
        for (number, Dense { weights, outputs, has_bias, activation }) in (0..).zip(modules) {
            let (name, checkpoint) = (format!("dense.{number}"), Safetensors::open(weights, "")?);
            let weight = checkpoint.matrix("linear.weight", *outputs, width)?;
            let weight = self.transposed(&name, DataType::Float, &weight)?;
            vectors = graph.op("MatMul", &[&vectors, &weight], &[]);
            if *has_bias {
                let bias = checkpoint.vector("linear.bias", *outputs)?;
                let bias =
                    self.weight(&name, DataType::Float, &[*outputs], |_, at| bias.get(0, at))?;
                vectors = graph.op("Add", &[&vectors, &bias], &[]);
            }
            vectors = match *activation {
                "Gelu" => graph.contrib(activation, &[&vectors], &[]),
                _ => graph.op(activation, &[&vectors], &[]),
            };
            width = *outputs;
        }
        graph.output(&vectors, POOLED, &[TEXTS, &width.to_string()]);
        Ok(self.graph.into_model())
    }
}
