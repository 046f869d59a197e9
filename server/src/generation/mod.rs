//! A generation: a folder of immutable files that holds all that is needed to recommend from the
//! catalogue as it stood at one revision. docs/reference/formats.md has the layout.

pub mod archive;
mod blend;
mod checksums;
mod columns;
mod items;
mod names;
pub mod registry;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
pub use blend::{Blend, Comparison, Figures, Origin, Outcome, RankerKind, Tuning};
pub use checksums::Checksums;
pub use columns::{Columns, ColumnsWriter};
pub use items::{Items, ItemsWriter};
pub use names::BundleNames;
use nextup_index::mapped::Mapped;
use nextup_index::{Index, Metric, Whitening};
use nextup_model::{Bundle, Model, ModelSource, Precision, Stored, Towers};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::behavior::{Behavior, EventRules};
use crate::catalog::{EventWeights, Item, TextFields};
use crate::store::files::{self, AtPath};

pub const FORMAT: u32 = 2;

/// For estimates: the JSON of a value with its name, and where more bytes only mean longer texts.
const USUAL_VALUE_BYTES: u64 = 16;
const USUAL_MOST_VALUES: u64 = 30;
pub const MANIFEST: &str = "generation.json";
pub const MODEL: &str = "model";
pub const NAMES: &str = "names.u64";
pub const ITEMS: &str = "items";
pub const INDEX: &str = "index";
pub const BEHAVIOR: &str = "behavior";
pub const WHITENING: &str = "index/whitening.f32";
/// For each row, the key of what the model was given.
pub const INPUT_KEYS: &str = "index/inputs.u128";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub revision: i64,
    pub recipe: Recipe,
    pub summary: Summary,
    pub blend: Blend,
    /// `None` if the vectors are not whitened.
    pub whitened_at: Option<Origin>,
    /// `None` if the blend has the default weights.
    pub tuned_at: Option<Origin>,
    /// The time from which the ages of its events count, if they have times.
    #[serde(default)]
    pub popular_at: Option<i64>,
    /// How far the log of activity had come when its events were read.
    #[serde(default)]
    pub activity: i64,
    pub checksums: Checksums,
}

/// How items become vectors, beside the bundle itself, and how events count.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    /// Where the bundle came from, pinned to a revision.
    pub model: ModelSource,
    pub fingerprint: String,
    /// Format 1 does not say.
    #[serde(default)]
    pub precision: Option<PrecisionSetting>,
    /// When a job first took up this bundle, in Unix milliseconds.
    pub known_since: i64,
    pub text_fields: TextFields,
    /// Whether whitening is wanted. It also takes a text encoder, and enough items.
    pub whitening: bool,
    pub events: EventRules,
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

/// What lists of generations show.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    #[schema(value_type = String)]
    pub model: ModelSource,
    #[schema(value_type = Option<String>)]
    pub precision: Option<Precision>,
    /// Where the items were encoded.
    pub device: String,
    pub items: u32,
    pub items_without_vector: u32,
    pub dim: usize,
    #[schema(value_type = String)]
    pub metric: Metric,
    /// The beam that searches use, and the recall@10 that the check stage measured with it.
    pub ef: usize,
    pub recall: f64,
    pub disk_bytes: u64,
    pub whitened: bool,
    /// Those that were stored when it was built.
    pub events: u64,
    #[serde(default)]
    #[schema(value_type = std::collections::BTreeMap<String, f64>)]
    pub event_weights: EventWeights,
    pub popular_half_life_seconds: Option<f64>,
    pub tuning: Tuning,
    /// With the generation that was active, if that has another recipe.
    pub comparison: Option<Comparison>,
}

/// Unlike damage, this is no reason to replace a generation.
#[derive(Debug, thiserror::Error)]
#[error("{} has format {format}, which needs a newer Nextup; this one reads up to {FORMAT}", path.display())]
pub struct NewerFormat {
    path: PathBuf,
    format: u32,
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

impl Recipe {
    /// Whether both make the same vectors of the same items.
    pub fn has_space_of(&self, other: &Self) -> bool {
        (&self.fingerprint, &self.text_fields, self.whitening)
            == (&other.fingerprint, &other.text_fields, other.whitening)
    }

    pub fn input(&self, bundle: &Bundle, item: Item) -> ModelInput {
        let names = bundle
            .has_item_table()
            .then(|| item.aliases().fold(item.id.clone(), |names, alias| names + "\0" + alias));
        let text = match bundle.text() {
            Some(spec) => spec.clip(&self.text_fields.text_of(&item)).to_owned(),
            None if bundle.encodes_items() => {
                serde_json::Value::from(bundle.item_input(item.into_object())).to_string()
            }
            None => String::new(),
        };
        let (names, mut hasher) =
            (names.unwrap_or_default(), xxhash_rust::xxh3::Xxh3Default::new());
        [&self.fingerprint, &names, &text].iter().for_each(|part| hasher.update(part.as_bytes()));
        ModelInput { key: hasher.digest128(), names, text }
    }
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }

        let path = folder.join(MANIFEST);
        let json = std::fs::read(&path).at(&path)?;
        let Version { format } = serde_json::from_slice(&json).at(&path)?;
        ensure!(format <= FORMAT, NewerFormat { path, format });
        serde_json::from_slice(&json).at(&path)
    }

    /// In format 1, int8 is what `auto` took on a CPU. Any other precision may have been asked for.
    pub fn precision_setting(&self) -> PrecisionSetting {
        let asked_for = self.summary.precision.filter(|&precision| precision != Precision::Int8);
        self.recipe.precision.or(asked_for.map(PrecisionSetting::Fixed)).unwrap_or_default()
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write_atomically(&folder.join(MANIFEST), &serde_json::to_vec_pretty(self)?)
    }
}

pub struct Generation {
    pub id: i64,
    pub folder: PathBuf,
    pub manifest: Manifest,
    pub bundle: Bundle,
    pub stored: Stored,
    pub items: Items,
    pub index: Index,
    pub input_keys: Mapped<u128>,
    pub columns: Columns,
    pub behavior: Behavior,
    whitening: Option<Whitening>,
}

impl Generation {
    /// Checks headers and lengths and maps the files. It takes no longer for a larger catalogue.
    pub fn open(id: i64, folder: &Path) -> Result<Self> {
        let opened = Manifest::read(folder).and_then(|manifest| Self::with(manifest, id, folder));
        opened.with_context(|| format!("cannot open generation {id}"))
    }

    /// For a folder whose manifest is not written yet.
    pub fn with(manifest: Manifest, id: i64, folder: &Path) -> Result<Self> {
        let (items, index) = (Items::open(&folder.join(ITEMS))?, Index::open(&folder.join(INDEX))?);
        let rows = manifest.summary.items;
        ensure!(items.rows() == rows && index.rows() == rows, "its parts differ in length");
        let whitening =
            manifest.whitened_at.map(|_| Whitening::open(&folder.join(WHITENING), index.dim()));
        let bundle = Bundle::open(&folder.join(MODEL))?;
        Ok(Self {
            id,
            folder: folder.to_owned(),
            stored: stored_in(folder, &bundle)?,
            bundle,
            input_keys: Mapped::open(&folder.join(INPUT_KEYS), rows as usize)?,
            columns: Columns::open(&folder.join(ITEMS), rows)?,
            behavior: Behavior::open(&folder.join(BEHAVIOR), rows)?,
            whitening: whitening.transpose()?,
            manifest,
            items,
            index,
        })
    }

    /// The width of the model's vectors. The index may be wider: see [`index_dim`].
    pub fn dim(&self) -> usize {
        self.index.dim() - usize::from(self.bundle.has_item_bias() || self.bundle.item().is_none())
    }

    pub fn model<'a>(&'a self, towers: Option<&'a Towers>) -> Model<'a> {
        Model { bundle: &self.bundle, stored: &self.stored, towers, dim: self.dim() }
    }

    /// One of the model's queries, as the index takes it.
    pub fn index_query(&self, query: &[f32]) -> Vec<f32> {
        query.iter().copied().chain(self.bundle.has_item_bias().then_some(1.0)).collect()
    }

    /// The model cannot have trained on events after this, in Unix milliseconds.
    pub fn trained_until(&self) -> i64 {
        let declared = self.bundle.trained_until().map(|seconds| seconds.saturating_mul(1000));
        declared.unwrap_or(self.manifest.recipe.known_since)
    }

    /// What one of the model's own vectors is in the space of the index.
    pub fn in_space(&self, vector: &[f32]) -> Result<Vec<f32>, nextup_index::Error> {
        let mut vector = vector.to_vec();
        self.whitening.as_ref().map(|whitening| whitening.apply(&mut vector)).transpose()?;
        Ok(vector)
    }

    pub fn working_set_bytes(&self) -> u64 {
        let is_mapped = self.bundle.text().is_some_and(|spec| spec.built);
        working_set_bytes(self.index.rows().into(), self.index.dim())
            + self.manifest.checksums.bytes_of(BEHAVIOR)
            + u64::from(is_mapped) * self.manifest.checksums.bytes_of(MODEL)
    }
}

/// The tables of the bundle of the generation in `folder`.
pub fn stored_in(folder: &Path, bundle: &Bundle) -> Result<Stored> {
    Ok(Stored::open(bundle, Arc::new(BundleNames::open(&folder.join(NAMES))?))?)
}

/// A bias is one more column, against a constant 1 in the query. A bundle that is only a ranker has
/// an index of one column and no vectors.
pub fn index_dim(bundle: &Bundle, dim: usize) -> usize {
    (dim + usize::from(bundle.has_item_bias())).max(1)
}

/// The page cache with which searches never wait for the disk: the whole index, and the ids.
pub fn working_set_bytes(items: u64, dim: usize) -> u64 {
    nextup_index::file_bytes(items, dim).0 + items * items::USUAL_ID_BYTES
}

/// An estimate of a generation's size without its model.
pub fn disk_bytes(items: u64, dim: usize, item_bytes: u64) -> u64 {
    let column_bytes =
        (item_bytes / USUAL_VALUE_BYTES).min(USUAL_MOST_VALUES) * columns::BYTES_PER_VALUE;
    working_set_bytes(items, dim)
        + items * (item_bytes + column_bytes + 8 + size_of::<u128>() as u64)
}
