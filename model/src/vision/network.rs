//! Builds the graphs of a vision transformer from its weights.
//!
//! Both graphs compute at fp32 from one file of weights, so a picture has the same vector on any
//! device. They differ in the attention, which only a GPU runs faster when it is fused.

use std::cell::RefCell;
use std::path::Path;

use super::config::VisionConfig;
use super::resample::{Size, cubic};
use crate::onnx::{Builder, DataType, attribute};
use crate::transformer::{
    CPU_GRAPH, CUDA_GRAPH, Linear, Network, Safetensors, WeightFile, WeightMatrix, attend,
};
use crate::{Error, Result};

pub const OUTPUT: &str = "image_embeds";
const PICTURES: &str = "pictures";
const CHANNELS: usize = 3;
/// Of PyTorch's bicubic interpolation. Pillow's is -0.5.
const TORCH_CUBIC: f64 = -0.75;

struct VisionNetwork<'a> {
    network: Network<'a, VisionConfig>,
    /// In patches.
    grid: Size,
    fuses_attention: bool,
}

/// Writes the weights and both graphs into `folder`, for pictures of that `size`.
pub fn build(config: &VisionConfig, weights: &Path, size: Size, folder: &Path) -> Result<()> {
    let patch = config.patch_size;
    let grid = Size { width: size.width / patch, height: size.height / patch };
    if grid.width * grid.height == 0 {
        return Err(Error::invalid(weights, "its pictures are smaller than one patch"));
    }
    let checkpoint = Safetensors::open(weights, config.prefix())?;
    let file = RefCell::new(WeightFile::create(folder)?);
    for (name, fuses_attention) in [(CPU_GRAPH, false), (CUDA_GRAPH, true)] {
        let network = Network {
            graph: Builder::new(),
            config,
            checkpoint: &checkpoint,
            file: &file,
            element: DataType::Float,
            table_element: DataType::Float,
        };
        let (network, path) = (VisionNetwork { network, grid, fuses_attention }, folder.join(name));
        std::fs::write(&path, network.finish(size)?).map_err(Error::io(&path))?;
    }
    file.into_inner().finish()
}

impl VisionNetwork<'_> {
    /// The vector is the last state of the class token.
    fn finish(self, size: Size) -> Result<Vec<u8>> {
        let Network { graph, config, .. } = &self.network;
        let mut states = self.embeddings(size)?;
        for layer in 0..config.layers {
            states = self.layer(layer, &states)?;
        }
        let vectors = self.norm(&states, "layernorm")?;
        graph.output(&vectors, OUTPUT, &[PICTURES, &config.width.to_string()]);
        Ok(self.network.graph.into_model())
    }

    fn tokens(&self) -> usize {
        1 + self.grid.width * self.grid.height
    }

    /// `lengths` are those after the first axis, which takes what they leave.
    fn shape(&self, lengths: &[usize]) -> String {
        let lengths = lengths.iter().map(|&length| length as i64);
        self.network.graph.integers(&Vec::from_iter([-1].into_iter().chain(lengths)))
    }

    fn reshape(&self, value: &str, lengths: &[usize]) -> String {
        self.network.graph.op("Reshape", &[value, &self.shape(lengths)], &[])
    }

    /// `[all tokens, width]`. The convolution is a product of matrices here, which needs no cuDNN.
    fn embeddings(&self, size: Size) -> Result<String> {
        let network @ Network { graph, config, checkpoint, .. } = &self.network;
        let (width, patch, grid) = (config.width, config.patch_size, self.grid);
        let [height, breadth] = [size.height, size.width].map(|length| length.to_string());
        let pixels =
            graph.input("pixel_values", DataType::Float, &[PICTURES, "3", &height, &breadth]);
        let ends = [grid.height, grid.width].map(|patches| (patches * patch) as i64);
        let [starts, ends, axes] = [[0, 0], ends, [2, 3]].map(|of| graph.integers(&of));
        let covered = graph.op("Slice", &[&pixels, &starts, &ends, &axes], &[]);
        let cut = self.reshape(&covered, &[CHANNELS, grid.height, patch, grid.width, patch]);
        let patches =
            graph.op("Transpose", &[&cut], &[attribute::ints("perm", &[0, 2, 4, 1, 3, 5])]);
        let numbers = CHANNELS * patch * patch;
        let patches = self.reshape(&patches, &[self.tokens() - 1, numbers]);
        // The class token is a patch of zeros in front, and its embedding is in its position's.
        let patches = graph.op("Pad", &[&patches, &graph.integers(&[0, 1, 0, 0, 0, 0])], &[]);

        let name = "embeddings.patch_embeddings.projection.weight";
        let kernel = checkpoint.of_shape(name, &[width, CHANNELS, patch, patch])?;
        let number =
            |input, output| kernel.get(output * CHANNELS * patch + input / patch, input % patch);
        let kernel = network.weight(name, DataType::Float, &[numbers, width], number)?;
        let projected = graph.op("MatMul", &[&patches, &kernel], &[]);
        Ok(self.reshape(&graph.op("Add", &[&projected, &self.positions()?], &[]), &[width]))
    }

    /// All that is added to each token's projection: `[tokens, width]`.
    fn positions(&self) -> Result<String> {
        let network @ Network { config, checkpoint, .. } = &self.network;
        let (width, side) = (config.width, config.image_size / config.patch_size);
        let name = "embeddings.position_embeddings";
        let trained = checkpoint.of_shape(name, &[1, 1 + side * side, width])?;
        let class = checkpoint.of_shape("embeddings.cls_token", &[1, 1, width])?;
        let bias = checkpoint.vector("embeddings.patch_embeddings.projection.bias", width)?;
        let number = |token: usize, at| match token.checked_sub(1) {
            None => class.get(0, at) + trained.get(0, at),
            Some(patch) => bias.get(0, at) + interpolated(&trained, side, self.grid, patch, at),
        };
        network.weight(name, DataType::Float, &[self.tokens(), width], number)
    }

    fn layer(&self, number: usize, states: &str) -> Result<String> {
        let network @ Network { graph, config, .. } = &self.network;
        let (width, inner_width, names) =
            (config.width, config.inner_width(), config.layer_names());
        let name = |module: &str| format!("encoder.layer.{number}.{module}");
        let [attention_scale, feed_forward_scale] = names.scales.map(|scale| scale.map(name));

        let attended = self.attention(&self.norm(states, &name(names.attention_norm))?, name)?;
        // Nothing reads the other tokens after the last attention.
        let [states, attended] = [states, &attended].map(|of| match number + 1 == config.layers {
            true => self.class_token(of),
            false => self.reshape(of, &[width]),
        });
        let output = name("attention.output.dense");
        let output =
            self.scaled(&attended, network.linear(&output, width, width)?, attention_scale)?;
        let states = graph.op("Add", &[&output, &states], &[]);

        let (expand, contract) = (name(names.expand), name(names.contract));
        let expand = network.linear(&expand, width, inner_width)?;
        let input = self.norm(&states, &name(names.feed_forward_norm))?;
        let expanded = network.multiply(&input, &expand)?;
        let inner = network.activate(config.activation, &expanded, &network.bias(&expand)?);
        let contract = network.linear(&contract, inner_width, width)?;
        Ok(graph.op("Add", &[&self.scaled(&inner, contract, feed_forward_scale)?, &states], &[]))
    }

    fn attention(&self, input: &str, name: impl Fn(&str) -> String) -> Result<String> {
        let network @ Network { graph, config, .. } = &self.network;
        let (width, heads, tokens) = (config.width, config.heads, self.tokens());
        let names =
            ["query", "key", "value"].map(|part| name(&format!("attention.attention.{part}")));
        let [query, key, value] = names.each_ref().map(|name| network.linear(name, width, width));
        let [weight, bias] = network.joined(&[query?, key?, value?])?;
        if self.fuses_attention {
            let input = self.reshape(input, &[tokens, width]);
            let heads = attribute::int("num_heads", heads as i64);
            return Ok(graph.contrib("Attention", &[&input, &weight, &bias], &[heads]));
        }
        let joined = graph.op("Gemm", &[input, &weight, &bias], &[]);
        let [query, key, value] = [0, 1, 2].map(|part| {
            let [start, end, axis] =
                [part * width, (part + 1) * width, 1].map(|of| graph.integers(&[of as i64]));
            graph.op("Slice", &[&joined, &start, &end, &axis], &[])
        });
        let by_head = self.shape(&[tokens, heads, width / heads]);
        Ok(attend(graph, [&query, &key, &value], &by_head, width / heads, &[]))
    }

    fn class_token(&self, states: &str) -> String {
        let Network { graph, config, .. } = &self.network;
        let states = self.reshape(states, &[self.tokens(), config.width]);
        let first = graph.constant(DataType::Int64, &[], &[0i64]);
        graph.op("Gather", &[&states, &first], &[attribute::int("axis", 1)])
    }

    /// Applies `linear`, with the tensor `scale` folded into its weights.
    fn scaled(&self, input: &str, linear: Linear, scale: Option<String>) -> Result<String> {
        let (network, Linear { name, weight, bias }) = (&self.network, linear);
        let scale = scale.map(|name| network.checkpoint.vector(&name, weight.rows)).transpose()?;
        let factor = |output| scale.map_or(1.0, |scale| scale.get(0, output));
        let (dims, number) =
            ([weight.columns, weight.rows], |row, at| weight.get(at, row) * factor(at));
        let matrix = network.weight(&format!("{name}.weight"), DataType::Float, &dims, number)?;
        let number = |_, at| bias.get(0, at) * factor(at);
        let bias =
            network.weight(&format!("{name}.bias"), DataType::Float, &[weight.rows], number)?;
        Ok(network.graph.op("Gemm", &[input, &matrix, &bias], &[]))
    }

    fn norm(&self, states: &str, name: &str) -> Result<String> {
        let config = self.network.config;
        self.network.layer_norm(states, name, config.width, config.epsilon)
    }
}

/// A patch's position embedding in `grid`, from those of a square of `side` patches.
fn interpolated(trained: &WeightMatrix, side: usize, grid: Size, patch: usize, at: usize) -> f32 {
    let taps = |place: usize, places: usize| {
        let center = (place as f64 + 0.5) * side as f64 / places as f64 - 0.5;
        [-1.0, 0.0, 1.0, 2.0].map(|step| {
            let tap = center.floor() + step;
            ((tap as usize).min(side - 1), cubic(tap - center, TORCH_CUBIC))
        })
    };
    let (rows, columns) =
        (taps(patch / grid.width, grid.height), taps(patch % grid.width, grid.width));
    let in_row = |row: usize| -> f64 {
        let value = |column: usize| f64::from(trained.get(1 + row * side + column, at));
        columns.iter().map(|&(column, weight)| weight * value(column)).sum()
    };
    rows.iter().map(|&(row, weight)| weight * in_row(row)).sum::<f64>() as f32
}
