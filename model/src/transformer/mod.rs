//! Builds the ONNX graphs of a BERT-like text encoder from its `config.json` and safetensors file.
//!
//! There is one graph for the CPU and one for CUDA, since different operators are fast on each.

mod checkpoint;
mod config;
mod cpu;
mod cuda;
mod network;
mod weights;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use serde_json::Value;

use self::checkpoint::Safetensors;
pub use self::config::Config;
use self::network::Network;
pub use self::weights::WEIGHTS;
use self::weights::WeightFile;
use crate::onnx::{Builder, DataType};
use crate::{Error, Pooling, Precision, Result};

pub const CPU_GRAPH: &str = "cpu.onnx";
pub const CUDA_GRAPH: &str = "cuda.onnx";

pub struct Transformer {
    pub config: Config,
    pub weights: PathBuf,
    pub dense: Vec<Dense>,
}

/// A dense module of sentence-transformers, which follows the pooling.
pub struct Dense {
    weights: PathBuf,
    outputs: usize,
    has_bias: bool,
    /// The ONNX operator.
    activation: &'static str,
}

impl Dense {
    /// The error says what is not covered.
    pub fn new(config: &Value, weights: PathBuf) -> Result<Self, String> {
        let class = config["activation_function"].as_str().unwrap_or("torch.nn.Tanh");
        let activation = match class.strip_prefix("torch.").and_then(|of| of.rsplit('.').next()) {
            Some("Identity") => "Identity",
            Some("Tanh") => "Tanh",
            Some("ReLU") => "Relu",
            Some("Sigmoid") => "Sigmoid",
            Some("GELU") => "Gelu",
            _ => return Err(format!("a dense module ends in {class}")),
        };
        let takes_vectors = ["module_input_name", "module_output_name"]
            .iter()
            .all(|name| config[name].as_str().is_none_or(|name| name == "sentence_embedding"));
        if config["use_residual"] == true || !takes_vectors {
            return Err(
                "a dense module has a residual, or does not work on the text's vector".into()
            );
        }
        let outputs =
            config["out_features"].as_u64().ok_or("a dense module has no out_features")?;
        Ok(Self {
            weights,
            outputs: outputs as usize,
            has_bias: config["bias"] != false,
            activation,
        })
    }
}

impl Transformer {
    /// Writes [`WEIGHTS`], [`CPU_GRAPH`] and, except at int8, [`CUDA_GRAPH`] into `folder`. At fp16
    /// the CPU's graph computes at fp32. Its memory does not grow with the model.
    pub fn build(&self, precision: Precision, pooling: Pooling, folder: &Path) -> Result<()> {
        let checkpoint = Safetensors::open(&self.weights, self.config.prefix())?;
        let file = RefCell::new(WeightFile::create(folder)?);
        let narrowest = match precision {
            Precision::Fp32 => DataType::Float,
            Precision::Fp16 | Precision::Int8 => DataType::Float16,
        };
        let write = |name: &str, element, layers: &dyn Fn(&Network) -> Result<String>| {
            let network = Network {
                graph: Builder::new(),
                config: &self.config,
                checkpoint: &checkpoint,
                file: &file,
                element,
                table_element: narrowest,
            };
            let (states, path) = (layers(&network)?, folder.join(name));
            std::fs::write(&path, network.finish(&states, pooling, &self.dense)?)
                .map_err(Error::io(&path))
        };
        write(CPU_GRAPH, DataType::Float, &|network| cpu::layers(network, precision))?;
        if precision != Precision::Int8 {
            write(CUDA_GRAPH, narrowest, &cuda::layers)?;
        }
        file.into_inner().finish()
    }
}
