//! Builds the ONNX graphs of a BERT-like text encoder from its `config.json` and safetensors file.
//!
//! There is one graph for the CPU and one for CUDA, since different operators are fast on each.
//! A vision transformer is made of the same parts.

mod checkpoint;
mod config;
mod cpu;
mod cuda;
mod dense;
mod network;
mod weights;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

pub use self::checkpoint::{Safetensors, WeightMatrix};
pub use self::config::{Activation, Config};
pub use self::cpu::attend;
pub use self::dense::Dense;
pub use self::network::{Linear, Network};
pub use self::weights::{WEIGHTS, WeightFile};
use crate::onnx::{Builder, DataType};
use crate::{Error, Pooling, Precision, Result};

pub const CPU_GRAPH: &str = "cpu.onnx";
pub const CUDA_GRAPH: &str = "cuda.onnx";

pub struct Transformer {
    pub config: Config,
    pub weights: PathBuf,
    pub dense: Vec<Dense>,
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
