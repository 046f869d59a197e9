//! The shape of a BERT-like encoder, from its `config.json`, and the names of its tensors.

use serde::Deserialize;
use serde_json::Value;

/// MPNet's position bias is stored for every pair of positions.
const MOST_BIASED_POSITIONS: usize = 1024;
/// MPNet's code has these as constants, whatever its file says.
const MPNET_PADDING_ID: usize = 1;
const MPNET_BUCKETS: usize = 32;
const MPNET_MAX_DISTANCE: f32 = 128.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Bert,
    Distilbert,
    #[serde(alias = "xlm-roberta", alias = "camembert")]
    Roberta,
    Mpnet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    Gelu,
    #[serde(alias = "gelu_new", alias = "gelu_fast")]
    GeluPytorchTanh,
    Relu,
}

/// The aliases are DistilBERT's.
#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    #[serde(rename = "model_type")]
    pub family: Family,
    #[serde(rename = "hidden_size", alias = "dim")]
    pub width: usize,
    #[serde(rename = "intermediate_size", alias = "hidden_dim")]
    pub inner_width: usize,
    #[serde(rename = "num_hidden_layers", alias = "n_layers")]
    pub layers: usize,
    #[serde(rename = "num_attention_heads", alias = "n_heads")]
    pub heads: usize,
    #[serde(rename = "hidden_act", alias = "activation")]
    pub activation: Activation,
    #[serde(rename = "max_position_embeddings")]
    pub positions: usize,
    #[serde(rename = "layer_norm_eps", default = "usual_epsilon")]
    pub epsilon: f32,
    pad_token_id: Option<usize>,
}

fn usual_epsilon() -> f32 {
    1e-12
}

/// The modules of one layer.
pub struct LayerNames {
    pub query: String,
    pub key: String,
    pub value: String,
    pub attention_output: String,
    pub attention_norm: String,
    pub expand: String,
    pub contract: String,
    pub output_norm: String,
}

impl Config {
    /// The error says what is not supported.
    pub fn parse(json: &Value) -> Result<Self, String> {
        let family = &json["model_type"];
        if Family::deserialize(family).is_err() {
            return Err(format!(
                "its model_type is {family}, and Nextup builds BERT, DistilBERT, RoBERTa, \
                 XLM-RoBERTa and MPNet"
            ));
        }
        let positions = &json["position_embedding_type"];
        if !json["auto_map"].is_null() {
            return Err("it comes with code of its own".into());
        } else if json["is_decoder"] == true {
            return Err("it is a decoder".into());
        } else if !positions.is_null() && positions != "absolute" {
            return Err(format!("its position_embedding_type is {positions}"));
        }
        let config = Self::deserialize(json).map_err(|error| format!("config.json: {error}"))?;
        if config.width == 0 || config.heads == 0 || !config.width.is_multiple_of(config.heads) {
            return Err(format!(
                "{} heads do not divide a width of {}",
                config.heads, config.width
            ));
        } else if config.family == Family::Mpnet && config.positions > MOST_BIASED_POSITIONS {
            return Err(format!("it is an MPNet of over {MOST_BIASED_POSITIONS} positions"));
        }
        Ok(config)
    }

    /// Where set, positions count the tokens that are not this one, and start just above it.
    pub fn padding_position(&self) -> Option<usize> {
        match self.family {
            Family::Bert | Family::Distilbert => None,
            Family::Roberta => Some(self.pad_token_id.unwrap_or(1)),
            Family::Mpnet => Some(MPNET_PADDING_ID),
        }
    }

    pub fn most_tokens(&self) -> usize {
        self.positions.saturating_sub(self.padding_position().map_or(0, |at| at.saturating_add(1)))
    }

    pub fn has_token_types(&self) -> bool {
        matches!(self.family, Family::Bert | Family::Roberta)
    }

    /// What a checkpoint that was saved with a head puts before the encoder's names.
    pub fn prefix(&self) -> &'static str {
        match self.family {
            Family::Bert => "bert.",
            Family::Distilbert => "distilbert.",
            Family::Roberta => "roberta.",
            Family::Mpnet => "mpnet.",
        }
    }

    pub fn layer_names(&self, layer: usize) -> LayerNames {
        let (stack, attention, feed_forward) = match self.family {
            Family::Distilbert => (
                "transformer",
                ["q_lin", "k_lin", "v_lin", "out_lin"],
                ["sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"],
            ),
            Family::Mpnet => (
                "encoder",
                ["attn.q", "attn.k", "attn.v", "attn.o"],
                ["attention.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"],
            ),
            Family::Bert | Family::Roberta => (
                "encoder",
                ["self.query", "self.key", "self.value", "output.dense"],
                [
                    "attention.output.LayerNorm",
                    "intermediate.dense",
                    "output.dense",
                    "output.LayerNorm",
                ],
            ),
        };
        let [query, key, value, attention_output] =
            attention.map(|name| format!("{stack}.layer.{layer}.attention.{name}"));
        let [attention_norm, expand, contract, output_norm] =
            feed_forward.map(|name| format!("{stack}.layer.{layer}.{name}"));
        LayerNames {
            query,
            key,
            value,
            attention_output,
            attention_norm,
            expand,
            contract,
            output_norm,
        }
    }
}

/// The row of MPNet's position bias for a query and a key. Half of the rows are for keys that come
/// later. In each half, near keys have a row each, and far ones share rows on a log scale.
pub fn bias_bucket(query: usize, key: usize) -> usize {
    let (half, distance) = (MPNET_BUCKETS / 2, query.abs_diff(key));
    let exact = (half / 2) as f32;
    let within = if distance < half / 2 {
        distance
    } else {
        let share = (distance as f32 / exact).ln() / (MPNET_MAX_DISTANCE / exact).ln();
        (half / 2 + (share * exact) as usize).min(half - 1)
    };
    within + if key > query { half } else { 0 }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with(changes: Value) -> Result<Config, String> {
        let mut json = json!({"model_type": "bert", "hidden_size": 8, "intermediate_size": 16,
            "num_hidden_layers": 1, "num_attention_heads": 2, "hidden_act": "gelu",
            "max_position_embeddings": 514});
        json.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        Config::parse(&json)
    }

    #[test]
    fn what_would_be_computed_differently_is_refused_by_name() {
        for (changes, word) in [
            (json!({"model_type": "t5"}), "t5"),
            (json!({"position_embedding_type": "alibi"}), "alibi"),
            (json!({"auto_map": {"AutoModel": "own.Model"}}), "code of its own"),
            (json!({"is_decoder": true}), "decoder"),
            (json!({"hidden_act": "swiglu"}), "swiglu"),
            (json!({"num_attention_heads": 0}), "0 heads"),
            (json!({"hidden_size": -1}), "config.json"),
        ] {
            assert!(with(changes).unwrap_err().contains(word), "{word}");
        }
    }

    #[test]
    fn positions_that_start_above_the_padding_leave_fewer_tokens() {
        let most = |family| with(json!({"model_type": family})).unwrap().most_tokens();
        assert_eq!(["bert", "xlm-roberta", "mpnet"].map(most), [514, 512, 512]);
    }

    #[test]
    fn buckets_change_at_the_distances_that_mpnet_has() {
        let first_of = |bucket| (0..512).find(|&distance| bias_bucket(distance, 0) == bucket);
        let firsts = Vec::from_iter((7..16).map_while(first_of));
        assert_eq!(firsts, [7, 8, 12, 16, 23, 32, 46, 64, 91]);
        assert_eq!([bias_bucket(0, 1), bias_bucket(0, 511)], [17, 31]);
    }
}
