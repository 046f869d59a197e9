//! What a text encoder's own files declare, laid out as sentence-transformers, Optimum and
//! Transformers.js save them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::manifest::ScoreKind;
use super::repository::Repository;
use super::text_spec::TextSpec;
use crate::{Pooling, Precision, Result};

pub const TOKENIZER: &str = "tokenizer.json";

/// Settings that win over a model's files, and stand in where those declare nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TextOverrides {
    pub pooling: Option<Pooling>,
    pub max_tokens: Option<usize>,
    pub item_prompt: Option<String>,
    pub query_prompt: Option<String>,
}

impl TextOverrides {
    pub fn or(self, other: Self) -> Self {
        Self {
            pooling: self.pooling.or(other.pooling),
            max_tokens: self.max_tokens.or(other.max_tokens),
            item_prompt: self.item_prompt.or(other.item_prompt),
            query_prompt: self.query_prompt.or(other.query_prompt),
        }
    }

    pub(super) fn apply(&self, spec: &mut TextSpec) {
        spec.pooling = self.pooling.unwrap_or(spec.pooling);
        spec.max_tokens = self.max_tokens.unwrap_or(spec.max_tokens);
        self.item_prompt.iter().for_each(|prompt| spec.item_prompt.clone_from(prompt));
        self.query_prompt.iter().for_each(|prompt| spec.query_prompt.clone_from(prompt));
    }
}

pub struct Declarations {
    pub config: Value,
    model: Value,
    transformer: Value,
    tokenizer: Value,
    pooling: Value,
    /// What `modules.json` lists beside the transformer, the pooling and a closing normalisation.
    pub other_modules: Vec<Module>,
    normalize: bool,
}

pub struct Module {
    pub class: String,
    pub path: String,
}

impl Module {
    pub fn is(&self, name: &str) -> bool {
        self.class.starts_with("sentence_transformers.")
            && self.class.rsplit('.').next() == Some(name)
    }
}

impl Declarations {
    pub fn read(repository: &Repository) -> Result<Self> {
        let listed = repository.json("modules.json")?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let module = |of: &Value| Module { class: text(&of["type"]), path: text(&of["path"]) };
        let mut modules = Vec::from_iter(listed.as_array().into_iter().flatten().map(module));
        let normalize = modules.pop_if(|last| last.is("Normalize")).is_some();
        modules.retain(|module| !module.is("Transformer"));
        let pooling = match modules.first() {
            Some(first) if first.is("Pooling") => modules.remove(0).path,
            _ => "1_Pooling".into(),
        };
        Ok(Self {
            config: repository.json("config.json")?,
            model: repository.json("config_sentence_transformers.json")?,
            transformer: repository.json("sentence_bert_config.json")?,
            tokenizer: repository.json("tokenizer_config.json")?,
            pooling: repository.json(&format!("{pooling}/config.json"))?,
            other_modules: modules,
            normalize,
        })
    }

    /// All of the spec but its graph. `positions` is the most tokens that the network can read.
    pub fn spec(
        &self,
        precision: Precision,
        positions: Option<usize>,
        overrides: &TextOverrides,
    ) -> Result<TextSpec, String> {
        let pooling = overrides.pooling.map_or_else(|| self.pooling(), Ok)?;
        // Tokenizers with no limit of their own are saved with 1e30 as one, which is no count.
        let tokenizer_limit = count(&self.tokenizer["model_max_length"]);
        let max_tokens = (overrides.max_tokens)
            .or(count(&self.transformer["max_seq_length"]))
            .or(tokenizer_limit.map(|limit| limit.min(positions.unwrap_or(limit))))
            .ok_or("its files declare no length limit; pass --max-tokens")?;
        if let Some(positions) = positions.filter(|&positions| max_tokens > positions) {
            return Err(format!("it reads {positions} tokens at most; lower --max-tokens"));
        }
        let mut spec = TextSpec {
            graph: String::new(),
            cuda_graph: None,
            external_data: Vec::new(),
            built: false,
            tokenizer: TOKENIZER.into(),
            precision,
            pooling,
            pool_prompt: self.pooling["include_prompt"] != false,
            normalize: self.normalize,
            max_tokens,
            pad_id: count(&self.config["pad_token_id"]).unwrap_or(0) as u32,
            lowercase: self.transformer["do_lower_case"] == true,
            item_prompt: self.prompt(&["document", "passage", "corpus"]),
            query_prompt: self.prompt(&["query"]),
        };
        overrides.apply(&mut spec);
        Ok(spec)
    }

    pub fn positions(&self) -> Option<usize> {
        count(&self.config["max_position_embeddings"])
    }

    pub fn score(&self) -> Result<ScoreKind, String> {
        match self.model["similarity_fn_name"].as_str() {
            None | Some("cosine") => Ok(ScoreKind::Cosine),
            Some("dot") => Ok(ScoreKind::Dot),
            Some(other) => Err(format!("it scores by {other}, not cosine or dot")),
        }
    }

    fn prompt(&self, names: &[&str]) -> String {
        let names = names.iter().copied().chain(self.model["default_prompt_name"].as_str());
        let mut prompts = names.filter_map(|name| self.model["prompts"][name].as_str());
        prompts.find(|prompt| !prompt.is_empty()).unwrap_or_default().to_owned()
    }

    /// Older files have a flag for each mode, and newer ones name it.
    fn pooling(&self) -> Result<Pooling, String> {
        let flags = self.pooling.as_object().into_iter().flatten().filter(|(_, on)| **on == true);
        let flagged = flags.filter_map(|(key, _)| key.strip_prefix("pooling_mode_"));
        let modes: Vec<&str> = match &self.pooling["pooling_mode"] {
            Value::String(mode) => vec![mode],
            Value::Array(modes) => modes.iter().filter_map(Value::as_str).collect(),
            _ => flagged.collect(),
        };
        let mode = modes.join(" and ");
        if modes.is_empty() {
            return Err("its files declare no pooling. Pass --pooling mean, cls, max, last-token \
                        or graph, as its model card says"
                .into());
        }
        mode.parse().map_err(|_| format!("it pools by {mode}. {EXPORT_ADVICE}"))
    }
}

pub const EXPORT_ADVICE: &str =
    "Export it with `nextup-export sentence-transformers`, and give --model the bundle";

fn count(value: &Value) -> Option<usize> {
    value.as_u64().and_then(|count| u32::try_from(count).ok()).map(|count| count as usize)
}
