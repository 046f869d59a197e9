//! The settings that a generation is built with, and what they make of an item.

use nextup_model::{Bundle, Fields, ItemContent, ItemInput, ModelSource, Precision};
use serde::{Deserialize, Serialize};

use crate::behavior::EventRules;
use crate::catalog::{Item, TextFields};
use crate::pictures::PictureSettings;

/// How items become vectors, beside the bundle itself, and how events count.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildSettings {
    /// Where the bundle came from, pinned to a revision.
    pub model: ModelSource,
    pub fingerprint: String,
    /// Absent in format 1.
    #[serde(default)]
    pub precision: Option<PrecisionSetting>,
    /// When a job first took up this bundle, in Unix milliseconds.
    pub known_since: i64,
    pub text_fields: TextFields,
    /// Whether whitening is wanted. It also takes a text encoder, and enough items.
    pub whitening: bool,
    pub events: EventRules,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pictures: Option<PictureSettings>,
}

/// What `--precision` said.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PrecisionSetting {
    /// The precision follows the device.
    #[default]
    Auto,
    #[serde(untagged)]
    Fixed(Precision),
}

impl PrecisionSetting {
    pub fn fixed(self) -> Option<Precision> {
        match self {
            Self::Auto => None,
            Self::Fixed(precision) => Some(precision),
        }
    }
}

/// What a model is given for an item, and a hash of that and of the model.
pub struct ModelInput {
    pub key: u128,
    /// For a table, the item's id and aliases, with NUL between.
    pub names: String,
    /// For a text encoder, the item's text. For an item graph, the fields that it reads, as JSON.
    pub text: String,
}

impl ModelInput {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.split('\0')
    }
}

impl BuildSettings {
    /// Whether both make the same vectors of the same items.
    pub fn has_space_of(&self, other: &Self) -> bool {
        (&self.fingerprint, &self.text_fields, self.whitening)
            == (&other.fingerprint, &other.text_fields, other.whitening)
    }

    /// What decides the vectors of the pictures: their attribute, and their model.
    pub fn picture_space(&self) -> Option<(&str, &str)> {
        self.pictures.as_ref().map(|pictures| (&*pictures.field, &*pictures.fingerprint))
    }

    pub fn input(&self, bundle: &Bundle, item: Item) -> ModelInput {
        let content = CatalogItem { item: &item, text_fields: &self.text_fields };
        let ItemInput { names, content: text } = bundle.item_encoder().input(&content);
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        [&self.fingerprint, &names, &text].iter().for_each(|part| hasher.update(part.as_bytes()));
        ModelInput { key: hasher.digest128(), names, text }
    }
}

struct CatalogItem<'a> {
    item: &'a Item,
    text_fields: &'a TextFields,
}

impl ItemContent for CatalogItem<'_> {
    fn names(&self) -> String {
        self.item.aliases().fold(self.item.id.clone(), |names, alias| names + "\0" + alias)
    }

    fn text(&self) -> String {
        self.text_fields.text_of(self.item)
    }

    fn fields(&self) -> Fields {
        self.item.clone().into_object()
    }
}
