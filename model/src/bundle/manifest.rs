//! `bundle.toml`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

use super::towers::{GraphSpec, ItemTower, TableSpec, UserTower};
use crate::{Error, Result};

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
    /// What a later run of training starts from.
    pub weights: Option<String>,
    pub item: Option<ItemTower>,
    #[serde(default)]
    pub user: UserTower,
    #[serde(rename = "ranker")]
    pub reranker: Option<GraphSpec>,
    pub score: Score,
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

impl BundleManifest {
    /// Checks the syntax only. `rules::check` checks that the parts fit together.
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
        toml::from_str(&text).map_err(invalid)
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
        self.item_graph().into_iter().chain(self.user_graph()).chain(&self.reranker)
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

    /// Every file that the manifest names, once each.
    pub fn files(&self) -> impl Iterator<Item = &String> {
        let mut files = BTreeSet::from_iter(self.cases.iter().chain(&self.user_fields));
        files.extend(&self.weights);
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
