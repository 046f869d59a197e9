//! The shape of a vision transformer, from its `config.json`.

use serde::Deserialize;
use serde_json::Value;

use crate::transformer::Activation;

/// No checkpoint comes near it, and products of such sizes cannot overflow.
const LARGEST_SIZE: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Dinov2,
    Vit,
}

#[derive(Clone, Debug, Deserialize)]
pub struct VisionConfig {
    #[serde(rename = "model_type")]
    pub family: Family,
    #[serde(rename = "hidden_size")]
    pub width: usize,
    #[serde(rename = "num_hidden_layers")]
    pub layers: usize,
    #[serde(rename = "num_attention_heads")]
    pub heads: usize,
    #[serde(rename = "hidden_act")]
    pub activation: Activation,
    #[serde(rename = "layer_norm_eps")]
    pub epsilon: f32,
    /// The side of the square that the position embeddings were trained for.
    pub image_size: usize,
    pub patch_size: usize,
    intermediate_size: Option<usize>,
    mlp_ratio: Option<f64>,
}

/// The modules of one layer that the two families name differently.
pub struct LayerNames {
    pub attention_norm: &'static str,
    pub feed_forward_norm: &'static str,
    pub expand: &'static str,
    pub contract: &'static str,
    /// What the outputs of the attention and of the feed-forward network are multiplied by.
    pub scales: [Option<&'static str>; 2],
}

impl VisionConfig {
    /// The error says what is not supported.
    pub fn parse(json: &Value) -> Result<Self, String> {
        let family = &json["model_type"];
        if Family::deserialize(family).is_err() {
            return Err(format!("its model_type is {family}, and Nextup builds DINOv2 and ViT"));
        } else if !json["auto_map"].is_null() {
            return Err("it comes with code of its own".into());
        } else if json["use_swiglu_ffn"] == true {
            return Err("it has use_swiglu_ffn".into());
        }
        let config = Self::deserialize(json).map_err(|error| format!("config.json: {error}"))?;
        let Self { width, heads, layers, image_size, patch_size, .. } = config;
        let sizes = [width, heads, layers, image_size, patch_size, config.inner_width()];
        if sizes.iter().any(|size| !(1..=LARGEST_SIZE).contains(size)) {
            return Err(format!("config.json has a size that is not from 1 to {LARGEST_SIZE}"));
        } else if !width.is_multiple_of(heads) {
            return Err(format!("{heads} heads do not divide a width of {width}"));
        } else if patch_size > image_size {
            return Err("its patch_size is larger than its image_size".into());
        }
        Ok(config)
    }

    pub fn inner_width(&self) -> usize {
        match self.family {
            Family::Dinov2 => (self.width as f64 * self.mlp_ratio.unwrap_or(4.0)) as usize,
            Family::Vit => self.intermediate_size.unwrap_or(0),
        }
    }

    /// What a checkpoint that was saved with a head puts before the encoder's names.
    pub fn prefix(&self) -> &'static str {
        match self.family {
            Family::Dinov2 => "dinov2.",
            Family::Vit => "vit.",
        }
    }

    pub fn layer_names(&self) -> LayerNames {
        match self.family {
            Family::Dinov2 => LayerNames {
                attention_norm: "norm1",
                feed_forward_norm: "norm2",
                expand: "mlp.fc1",
                contract: "mlp.fc2",
                scales: [Some("layer_scale1.lambda1"), Some("layer_scale2.lambda1")],
            },
            Family::Vit => LayerNames {
                attention_norm: "layernorm_before",
                feed_forward_norm: "layernorm_after",
                expand: "intermediate.dense",
                contract: "output.dense",
                scales: [None; 2],
            },
        }
    }
}
