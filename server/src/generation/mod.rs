//! A generation: a folder of immutable files that holds all that is needed to recommend from the
//! catalogue as it stood at one revision. docs/reference/formats.md has the layout.

pub mod archive;
mod blend;
mod checksums;
mod columns;
mod items;
mod layout;
mod manifest;
mod names;
mod paging;
pub mod registry;
mod sent;
mod sequence;
mod settings;
mod spaces;
mod word_indexing;
mod words;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use blend::{Blend, Comparison, Figures, FitPoint, Outcome, RankerKind, Tuning};
pub use checksums::Checksums;
pub use columns::{Columns, ColumnsWriter};
pub use items::{Items, ItemsWriter};
pub use layout::*;
pub use manifest::{FORMAT, Manifest, NewerFormat, Summary};
pub use names::BundleNames;
use nextup_index::mapped::Mapped;
use nextup_index::{Index, Whitening};
use nextup_model::{Bundle, BundleTables, Model, Towers, VectorSpace};
pub use sent::{ItemTable, row_of_sent};
pub use sequence::{ADAPTER, Fit, HeldBack, Recency, SequenceModel, SequenceSettings};
pub use settings::{BuildSettings, ModelInput, PrecisionSetting};
pub use spaces::{Space, SpaceName, SpaceSummary};
pub use words::Words;

use crate::behavior::{Behavior, StoredLive};
use crate::words::{INDEX_BYTES_PER_BYTE, SKETCH_BYTES};

/// For estimates: the JSON of one attribute value, with its name.
const USUAL_VALUE_BYTES: u64 = 16;
/// Larger items have longer texts, not more values.
const USUAL_MOST_VALUES: u64 = 30;

pub struct Generation {
    pub id: i64,
    pub folder: PathBuf,
    pub manifest: Manifest,
    pub bundle: Bundle,
    pub stored: BundleTables,
    /// How the model's vectors lie in `index`.
    pub space: VectorSpace,
    pub items: Items,
    pub index: Index,
    pub input_keys: Mapped<u128>,
    pub spaces: BTreeMap<SpaceName, Space>,
    pub sequence: Option<SequenceModel>,
    pub columns: Columns,
    pub words: Words,
    pub behavior: Behavior,
    pub live: Option<StoredLive>,
    whitening: Option<Whitening>,
}

impl Generation {
    /// Checks headers and lengths and maps the files. It takes no longer for a larger catalogue.
    pub fn open(id: i64, folder: &Path) -> Result<Self> {
        Self::open_as(id, folder, |manifest| manifest)
    }

    /// With the sequence model that has not read the latest likes, so that it can be measured on them.
    pub fn open_held_back(id: i64, folder: &Path) -> Result<Self> {
        Self::open_as(id, folder, Manifest::without_refit)
    }

    fn open_as(id: i64, folder: &Path, view: fn(Manifest) -> Manifest) -> Result<Self> {
        let opened = Manifest::read(folder).and_then(|read| Self::with(view(read), id, folder));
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
        let index_of = |name: SpaceName| match &manifest.sequence {
            Some(sequence) if name == SpaceName::Sequence => sequence.fit().part(INDEX),
            _ => name.part(INDEX),
        };
        Ok(Self {
            id,
            folder: folder.to_owned(),
            stored: stored_in(folder, &bundle)?,
            space: bundle.vector_space(),
            bundle,
            input_keys: Mapped::open(&folder.join(INPUT_KEYS), rows as usize)?,
            spaces: Space::open_all(folder, &manifest.summary.spaces, rows, index_of)?,
            sequence: (manifest.sequence.as_ref())
                .map(|settings| SequenceModel::open(folder, settings))
                .transpose()?,
            columns: Columns::open(&folder.join(ITEMS), rows)?,
            words: Words::open(&folder.join(WORDS), rows)?,
            behavior: Behavior::open(&folder.join(BEHAVIOR), rows)?,
            live: manifest
                .blend
                .reads_live
                .then(|| StoredLive::open(&folder.join(LIVE)))
                .transpose()?,
            whitening: whitening.transpose()?,
            manifest,
            items,
            index,
        })
    }

    /// The width of the model's vectors. The index may be wider.
    pub fn dim(&self) -> usize {
        self.space.model_dim(self.index.dim())
    }

    pub fn model<'a>(&'a self, towers: Option<&'a Towers>) -> Model<'a> {
        Model { bundle: &self.bundle, stored: &self.stored, towers, dim: self.dim() }
    }

    /// `None` unless the model is a table.
    pub fn item_table(&self) -> Option<ItemTable> {
        ItemTable::of(&self.bundle, &self.stored, &self.manifest.checksums)
    }

    /// The model cannot have trained on events after this, in Unix milliseconds.
    pub fn trained_until(&self) -> i64 {
        let declared = self.bundle.trained_until().map(|seconds| seconds.saturating_mul(1000));
        declared.unwrap_or(self.manifest.settings.known_since)
    }

    /// One of the model's own vectors as the index holds it: whitened, if the index is.
    pub fn in_space(&self, vector: &[f32]) -> Result<Vec<f32>, nextup_index::Error> {
        let mut vector = vector.to_vec();
        self.whitening.as_ref().map(|whitening| whitening.apply(&mut vector)).transpose()?;
        Ok(vector)
    }

    pub fn working_set_bytes(&self) -> u64 {
        let bytes_of = |part| self.manifest.checksums.bytes_of(part);
        let mapped = self.bundle.item_encoder().mapped_bytes(bytes_of(MODEL));
        working_set_bytes(self.index.rows().into(), self.index.dim(), bytes_of(BEHAVIOR), mapped)
            + self.spaces.values().map(Space::working_set_bytes).sum::<u64>()
    }
}

/// The tables of the bundle of the generation in `folder`.
pub fn stored_in(folder: &Path, bundle: &Bundle) -> Result<BundleTables> {
    BundleNames::open(&folder.join(NAMES))?.tables(bundle)
}

/// The page cache with which requests never wait for the disk.
pub fn working_set_bytes(items: u64, dim: usize, behavior_bytes: u64, mapped_model: u64) -> u64 {
    index_and_id_bytes(items, dim) + items * SKETCH_BYTES + behavior_bytes + mapped_model
}

fn index_and_id_bytes(items: u64, dim: usize) -> u64 {
    nextup_index::file_bytes(items, dim).0 + items * items::USUAL_ID_BYTES
}

/// An estimate of a generation's size without its model.
pub fn disk_bytes(items: u64, dim: usize, item_bytes: u64) -> u64 {
    let column_bytes =
        (item_bytes / USUAL_VALUE_BYTES).min(USUAL_MOST_VALUES) * columns::BYTES_PER_VALUE;
    index_and_id_bytes(items, dim)
        + items * (SKETCH_BYTES + item_bytes * INDEX_BYTES_PER_BYTE)
        + items * (item_bytes + column_bytes + 8 + size_of::<u128>() as u64)
}
