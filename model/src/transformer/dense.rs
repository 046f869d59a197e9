//! The settings of a dense module.

use std::path::PathBuf;

use serde_json::Value;

/// A dense module of sentence-transformers, which follows the pooling.
pub struct Dense {
    pub(super) weights: PathBuf,
    pub(super) outputs: usize,
    pub(super) has_bias: bool,
    /// The ONNX operator.
    pub(super) activation: &'static str,
}

impl Dense {
    /// The error says what is not supported.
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
