//! The parts of a manifest for towers and rerankers. docs/reference/bundles.md defines them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::text_spec::TextSpec;

/// Where an item's vector comes from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum ItemTower {
    Table(TableSpec),
    Text(TextSpec),
    Onnx(Box<GraphSpec>),
    /// Items have no vectors, and are recommended from behavior alone.
    None {},
}

/// Where a request's query vectors come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum UserTower {
    Mean {},
    Table(TableSpec),
    Als(AlsSpec),
    Onnx(Box<GraphSpec>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableSpec {
    pub ids: String,
    pub vectors: String,
    pub bias: Option<String>,
    /// A matrix that turns a content vector into the vector of an item that the table lacks.
    pub from_content: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AlsSpec {
    pub gram: String,
    pub regularization: f64,
    pub alpha: f64,
    pub stored: Option<TableSpec>,
}

/// The keys after `tokens` each belong to one kind of tower.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GraphSpec {
    pub graph: String,
    #[serde(default)]
    pub external_data: Vec<String>,
    pub output: Option<String>,
    pub inputs: BTreeMap<String, InputSpec>,
    pub tokens: Option<TokenRecipe>,
    pub stored: Option<TableSpec>,
    pub query_tokens: Option<TokenRecipe>,
    pub history: Option<HistorySpec>,
    pub state: Option<String>,
    pub candidates: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InputSpec {
    pub source: InputSource,
    pub name: Option<String>,
    pub vocabulary: Option<String>,
    #[serde(default)]
    pub missing: f64,
    pub length: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum InputSource {
    TokenIds,
    TokenMask,
    TokenTypes,
    TokenPositions,
    TokenItems,
    HistoryVectors,
    HistoryMask,
    HistoryWeights,
    HistoryLength,
    HistoryField,
    ItemField,
    UserField,
    ItemVector,
    ItemBias,
    UserVector,
    UserState,
}

/// What an input's second axis runs over, if its length varies.
#[derive(Clone, Copy, PartialEq)]
pub enum Axis {
    Tokens,
    Steps,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HistorySpec {
    pub length: usize,
    #[serde(default)]
    pub keep: Keep,
    #[serde(default)]
    pub order: HistoryOrder,
    #[serde(default)]
    pub padding: Side,
    #[serde(default)]
    pub fixed: bool,
    #[serde(default)]
    pub pad_id: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Keep {
    First,
    #[default]
    Last,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HistoryOrder {
    #[default]
    OldestFirst,
    NewestFirst,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Left,
    #[default]
    Right,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenRecipe {
    pub tokenizer: String,
    pub max_tokens: usize,
    #[serde(default)]
    pub prefix: Vec<u32>,
    #[serde(default)]
    pub suffix: Vec<u32>,
    #[serde(default)]
    pub pad_id: u32,
    pub groups: Vec<Group>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub pieces: Vec<Piece>,
    pub max_tokens: Option<usize>,
}

/// A key too many makes `Content` fail, since it takes a map of exactly one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "toml::Table")]
pub struct Piece {
    #[serde(flatten)]
    pub content: Content,
    #[serde(rename = "type")]
    pub kind: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Ids(Vec<u32>),
    Field(String),
    Template(String),
    NameAt(usize),
    ValueAt(usize),
}

impl TryFrom<toml::Table> for Piece {
    type Error = String;

    fn try_from(mut keys: toml::Table) -> Result<Self, String> {
        let piece = toml::Value::Table(keys.clone());
        let invalid = |error: toml::de::Error| format!("the piece {piece}: {}", error.message());
        let kind = keys.remove("type").map_or(Ok(0), toml::Value::try_into).map_err(invalid)?;
        Ok(Self { content: keys.try_into().map_err(invalid)?, kind })
    }
}

impl Default for UserTower {
    fn default() -> Self {
        Self::Mean {}
    }
}

impl std::fmt::Display for InputSource {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl InputSource {
    pub fn axis(self) -> Option<Axis> {
        use InputSource::*;
        match self {
            TokenIds | TokenMask | TokenTypes | TokenPositions | TokenItems => Some(Axis::Tokens),
            HistoryVectors | HistoryMask | HistoryWeights | HistoryField => Some(Axis::Steps),
            _ => None,
        }
    }
}

impl TableSpec {
    pub fn files(&self) -> impl Iterator<Item = &String> {
        [&self.ids, &self.vectors].into_iter().chain(&self.bias).chain(&self.from_content)
    }
}

impl GraphSpec {
    pub fn weight_files(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.graph).chain(&self.external_data)
    }

    pub fn recipes(&self) -> impl Iterator<Item = &TokenRecipe> {
        self.tokens.iter().chain(&self.query_tokens)
    }

    pub fn vocabularies(&self) -> impl Iterator<Item = &String> {
        self.inputs.values().flat_map(|input| &input.vocabulary)
    }

    pub fn reads(&self, source: InputSource) -> bool {
        self.inputs.values().any(|input| input.source == source)
    }

    /// The names of the fields that the inputs of this source read.
    pub fn fields(&self, source: InputSource) -> impl Iterator<Item = &String> {
        let inputs = self.inputs.values().filter(move |input| input.source == source);
        inputs.flat_map(|input| &input.name)
    }
}
