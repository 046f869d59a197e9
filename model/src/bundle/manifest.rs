//! `bundle.toml`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

use super::rules;
use super::towers::{GraphSpec, ItemTower, TableSpec, UserTower};
use crate::{Error, Pooling, Precision, Result};

pub const MANIFEST: &str = "bundle.toml";
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BundleManifest {
    pub format: u32,
    pub cases: Option<String>,
    /// In Unix seconds.
    pub trained_until: Option<i64>,
    pub user_fields: Option<String>,
    pub item: Option<ItemTower>,
    #[serde(default)]
    pub user: UserTower,
    pub ranker: Option<GraphSpec>,
    pub score: Score,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TextSpec {
    pub graph: String,
    /// The same network in operators that suit a GPU. Unset fields stay out of the fingerprint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cuda_graph: Option<String>,
    /// Whether Nextup built the graphs from the model's weights.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub built: bool,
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
    #[serde(default = "one")]
    pub scale: f32,
    #[serde(default)]
    pub link: Link,
}

fn one() -> f32 {
    1.0
}

impl Default for Score {
    fn default() -> Self {
        Self { kind: ScoreKind::Dot, scale: one(), link: Link::None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Link {
    #[default]
    None,
    Sigmoid,
    Exp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScoreKind {
    Cosine,
    Dot,
}

impl TextSpec {
    pub(crate) fn weight_files(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.graph).chain(&self.external_data)
    }
}

impl BundleManifest {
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
        rules::check(&manifest).map_err(|fault| Error::invalid(&path, fault))?;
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

    pub fn item_graph(&self) -> Option<&GraphSpec> {
        match &self.item {
            Some(ItemTower::Onnx(spec)) => Some(spec),
            _ => None,
        }
    }

    pub fn user_graph(&self) -> Option<&GraphSpec> {
        match &self.user {
            UserTower::Onnx(spec) => Some(spec),
            _ => None,
        }
    }

    pub fn graphs(&self) -> impl Iterator<Item = &GraphSpec> {
        self.item_graph().into_iter().chain(self.user_graph()).chain(&self.ranker)
    }

    pub fn item_table(&self) -> Option<&TableSpec> {
        match &self.item {
            Some(ItemTower::Table(table)) => Some(table),
            _ => self.item_graph()?.stored.as_ref(),
        }
    }

    pub fn user_table(&self) -> Option<&TableSpec> {
        match &self.user {
            UserTower::Table(table) => Some(table),
            UserTower::Als(spec) => spec.stored.as_ref(),
            _ => None,
        }
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableSpec> {
        self.item_table().into_iter().chain(self.user_table())
    }

    /// Each once, however many parts name it.
    pub fn files(&self) -> impl Iterator<Item = &String> {
        let mut files = BTreeSet::from_iter(self.cases.iter().chain(&self.user_fields));
        files.extend(self.tables().flat_map(TableSpec::files));
        for spec in self.graphs() {
            files.extend(spec.weight_files().chain(spec.vocabularies()));
            files.extend(spec.recipes().map(|recipe| &recipe.tokenizer));
        }
        if let Some(ItemTower::Text(text)) = &self.item {
            files.extend(text.weight_files().chain(&text.cuda_graph).chain([&text.tokenizer]));
        }
        if let UserTower::Als(spec) = &self.user {
            files.insert(&spec.gram);
        }
        files.into_iter()
    }
}

pub fn stays_inside(file: &str) -> bool {
    Path::new(file)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
