//! Reads what a text encoder's own files declare, laid out as sentence-transformers, Optimum and
//! Transformers.js save them.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::manifest::{
    FORMAT, Manifest, Pooling, Precision, Score, ScoreKind, TextSpec, stays_inside,
};
use crate::{Error, ItemTower, Result};

const TOKENIZER: &str = "tokenizer.json";
const CONFIG: &str = "config.json";
const MODULES: &str = "modules.json";
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
const TRANSFORMER_CONFIG: &str = "sentence_bert_config.json";
const MODEL_CONFIG: &str = "config_sentence_transformers.json";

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

pub fn is_declaration(file: &str) -> bool {
    [TOKENIZER, CONFIG, MODULES, TOKENIZER_CONFIG, TRANSFORMER_CONFIG, MODEL_CONFIG].contains(&file)
        || file.ends_with("Pooling/config.json")
}

pub struct Graph {
    pub file: String,
    pub external_data: Vec<String>,
    pub precision: Precision,
}

fn graph_names(precision: Precision) -> &'static [&'static str] {
    const FOR_THIS_PROCESSOR: &str = if cfg!(target_arch = "aarch64") {
        "model_qint8_arm64.onnx"
    } else {
        "model_quint8_avx2.onnx"
    };
    match precision {
        Precision::Int8 => &["model_quantized.onnx", "model_int8.onnx", FOR_THIS_PROCESSOR],
        Precision::Fp16 => &["model_fp16.onnx"],
        Precision::Fp32 => &["model.onnx"],
    }
}

pub fn choose_graph(files: &[String], precisions: &[Precision]) -> Result<Graph, String> {
    let names = || precisions.iter().flat_map(|&p| graph_names(p).iter().map(move |&n| (p, n)));
    let found = names().find_map(|(precision, name)| {
        let file = files.iter().find(|file| file.strip_prefix("onnx/").unwrap_or(file) == name)?;
        let is_data = |other: &&String| other.starts_with(file) && *other != file;
        let external_data = files.iter().filter(is_data).cloned().collect();
        Some(Graph { file: file.clone(), external_data, precision })
    });
    found.ok_or_else(|| {
        let others: Vec<_> = files.iter().filter(|file| file.ends_with(".onnx")).cloned().collect();
        if others.is_empty() {
            return "it has no bundle.toml and no ONNX graph. Use a repository that offers \
                    onnx/model.onnx, or export one with `optimum-cli export onnx`"
                .into();
        }
        let wanted: Vec<_> = names().map(|(_, name)| name).collect();
        format!(
            "it has {} but none of {}. Choose another --precision, or rename the graph",
            others.join(", "),
            wanted.join(", ")
        )
    })
}

pub fn read(
    folder: &Path,
    precisions: &[Precision],
    overrides: &TextOverrides,
) -> Result<Manifest> {
    let invalid = |detail: &str| Error::invalid(folder, detail);
    let graph = choose_graph(&list(folder)?, precisions).map_err(|detail| invalid(&detail))?;
    let (config, model) = (json(folder, CONFIG)?, json(folder, MODEL_CONFIG)?);
    let (transformer, modules) = (json(folder, TRANSFORMER_CONFIG)?, Modules::read(folder)?);

    let pooling = match overrides.pooling {
        Some(pooling) => pooling,
        None => modules.pooling().map_err(|detail| invalid(&detail))?,
    };
    if let Some(module) = modules.unknown.as_ref().filter(|_| pooling != Pooling::Graph) {
        return Err(invalid(&format!(
            "{MODULES} lists {module}, which runs outside the graph. Export a graph that \
             includes it, and pass --pooling graph"
        )));
    }

    let positions = count(&config["max_position_embeddings"]);
    // Tokenizers with no limit of their own are saved with 1e30 as one, which is no count.
    let tokenizer_limit = count(&json(folder, TOKENIZER_CONFIG)?["model_max_length"]);
    let max_tokens = (overrides.max_tokens)
        .or(count(&transformer["max_seq_length"]))
        .or(tokenizer_limit.map(|limit| limit.min(positions.unwrap_or(limit))))
        .ok_or_else(|| invalid("its files declare no length limit; pass --max-tokens"))?;
    if let Some(positions) = positions.filter(|&positions| max_tokens > positions) {
        let detail = format!("it reads {positions} tokens at most; lower --max-tokens");
        return Err(invalid(&detail));
    }

    let score = match model["similarity_fn_name"].as_str() {
        None | Some("cosine") => ScoreKind::Cosine,
        Some("dot") => ScoreKind::Dot,
        Some(other) => return Err(invalid(&format!("it scores by {other}, not cosine or dot"))),
    };
    let prompt = |names: &[&str]| {
        let names = names.iter().copied().chain(model["default_prompt_name"].as_str());
        let mut prompts = names.filter_map(|name| model["prompts"][name].as_str());
        prompts.find(|prompt| !prompt.is_empty()).unwrap_or_default().to_owned()
    };
    let mut spec = TextSpec {
        graph: graph.file,
        external_data: graph.external_data,
        tokenizer: TOKENIZER.into(),
        precision: graph.precision,
        pooling,
        pool_prompt: modules.pooling["include_prompt"] != false,
        normalize: modules.normalize,
        max_tokens,
        pad_id: count(&config["pad_token_id"]).unwrap_or(0) as u32,
        lowercase: transformer["do_lower_case"] == true,
        item_prompt: prompt(&["document", "passage", "corpus"]),
        query_prompt: prompt(&["query"]),
    };
    overrides.apply(&mut spec);
    let (item, score) = (Some(ItemTower::Text(spec)), Score { kind: score, ..Score::default() });
    Ok(Manifest { format: FORMAT, item, score, ..Manifest::default() })
}

/// What `modules.json` puts after the transformer.
#[derive(Default)]
struct Modules {
    pooling: Value,
    normalize: bool,
    unknown: Option<String>,
}

impl Modules {
    fn read(folder: &Path) -> Result<Self> {
        let mut modules =
            Self { pooling: json(folder, "1_Pooling/config.json")?, ..Self::default() };
        for module in json(folder, MODULES)?.as_array().into_iter().flatten() {
            let class = module["type"].as_str().unwrap_or_default();
            match (class.rsplit('.').next(), module["path"].as_str()) {
                (Some("Transformer"), _) => {}
                (Some("Normalize"), _) => modules.normalize = true,
                (Some("Pooling"), Some(path)) if stays_inside(path) => {
                    modules.pooling = json(&folder.join(path), CONFIG)?;
                }
                _ => modules.unknown = Some(class.to_owned()),
            }
        }
        Ok(modules)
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
        mode.parse().map_err(|_| {
            format!("it pools by {mode}. Export a graph that does so, and pass --pooling graph")
        })
    }
}

fn count(value: &Value) -> Option<usize> {
    value.as_u64().and_then(|count| u32::try_from(count).ok()).map(|count| count as usize)
}

/// A missing file declares nothing, and reads as null.
fn json(folder: &Path, file: &str) -> Result<Value> {
    let path = folder.join(file);
    match fs::read_to_string(&path) {
        Ok(text) => serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| Error::invalid(&path, error)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Value::Null),
        Err(cause) => Err(Error::Io { path, cause }),
    }
}

fn list(folder: &Path) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for prefix in ["", "onnx/"].into_iter().filter(|prefix| folder.join(prefix).is_dir()) {
        for entry in fs::read_dir(folder.join(prefix)).map_err(Error::io(folder))? {
            let name = entry.map_err(Error::io(folder))?.file_name();
            files.push(format!("{prefix}{}", name.to_string_lossy()));
        }
    }
    files.sort();
    Ok(files)
}
