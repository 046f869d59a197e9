//! `bundle.toml`.

use std::fs;
use std::path::{Component, Path};
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::de::value::Error as ParseError;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

pub const MANIFEST: &str = "bundle.toml";
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub format: u32,
    pub item: ItemTower,
    pub score: Score,
}

/// Where an item's vector comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum ItemTower {
    Table(TableSpec),
    Text(TextSpec),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableSpec {
    pub ids: String,
    pub vectors: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TextSpec {
    pub graph: String,
    /// Files that hold the graph's weights outside it.
    #[serde(default)]
    pub external_data: Vec<String>,
    pub tokenizer: String,
    pub precision: Precision,
    pub pooling: Pooling,
    /// Whether the prompt's tokens count in the pooling.
    #[serde(default = "yes")]
    pub pool_prompt: bool,
    #[serde(default)]
    pub normalize: bool,
    /// The length limit, with the prompt and special tokens.
    pub max_tokens: usize,
    #[serde(default)]
    pub pad_id: u32,
    #[serde(default)]
    pub lowercase: bool,
    #[serde(default)]
    pub item_prompt: String,
    #[serde(default)]
    pub query_prompt: String,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Score {
    pub kind: ScoreKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScoreKind {
    Cosine,
    Dot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    Int8,
    Fp16,
    Fp32,
}

/// How the states of a text's tokens become one vector. The aliases are sentence-transformers'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pooling {
    #[serde(alias = "mean_tokens")]
    Mean,
    #[serde(alias = "cls_token")]
    Cls,
    #[serde(alias = "max_tokens")]
    Max,
    #[serde(alias = "lasttoken")]
    LastToken,
    /// The graph pools, and returns one vector a text.
    Graph,
}

impl FromStr for Pooling {
    type Err = ParseError;

    fn from_str(name: &str) -> Result<Self, ParseError> {
        Self::deserialize(name.into_deserializer())
    }
}

impl FromStr for Precision {
    type Err = ParseError;

    fn from_str(name: &str) -> Result<Self, ParseError> {
        Self::deserialize(name.into_deserializer())
    }
}

impl std::fmt::Display for Precision {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl std::fmt::Display for Pooling {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl TextSpec {
    pub(crate) fn weight_files(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.graph).chain(&self.external_data)
    }
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }

        let path = folder.join(MANIFEST);
        let text = fs::read_to_string(&path).map_err(Error::io(&path))?;
        let invalid = |error| Error::invalid(&path, error);
        let Version { format } = toml::from_str(&text).map_err(invalid)?;
        if format != FORMAT {
            let detail = format!("it has format {format}, but this version reads format {FORMAT}");
            return Err(Error::invalid(&path, detail));
        }
        let manifest: Self = toml::from_str(&text).map_err(invalid)?;
        if let Some(file) = manifest.files().find(|file| !stays_inside(file)) {
            return Err(Error::invalid(&path, format!("{file} is outside the bundle's folder")));
        }
        Ok(manifest)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let path = folder.join(MANIFEST);
        fs::write(&path, self.to_toml(folder)?).map_err(Error::io(&path))
    }

    pub fn to_toml(&self, folder: &Path) -> Result<String> {
        toml::to_string(self).map_err(|error| Error::invalid(folder, error))
    }

    pub fn files(&self) -> impl Iterator<Item = &String> {
        let files: Vec<_> = match &self.item {
            ItemTower::Table(table) => vec![&table.ids, &table.vectors],
            ItemTower::Text(text) => text.weight_files().chain([&text.tokenizer]).collect(),
        };
        files.into_iter()
    }
}

pub fn stays_inside(file: &str) -> bool {
    Path::new(file)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
