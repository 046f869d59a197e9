//! Which picture each row has, in the new generation and in the active one.

use std::path::Path;

use anyhow::Result;
use nextup_index::Index;
use nextup_index::mapped::{Mapped, MappedMut};

use crate::build::key_rows::KeyRows;
use crate::build::state::Build;
use crate::generation::{INDEX, Items, SpaceName};
use crate::pictures::PictureSettings;

/// For each row, the key of its picture.
const KEYS: &str = "inputs.u128";
/// The key of an item that names none.
pub const NO_PICTURE: u128 = 0;

pub struct PictureRows {
    pub items: Items,
    pub by_key: KeyRows,
}

/// The active generation's pictures, if its model is this job's.
pub struct EarlierPictures {
    pub index: Index,
    by_key: KeyRows,
}

/// Of the generation in `folder`, which must have pictures.
pub fn key_rows(folder: &Path, scratch: &Path) -> Result<KeyRows> {
    KeyRows::new(Mapped::open_any_length(&folder.join(SpaceName::Image.part(KEYS)))?, scratch)
}

impl PictureRows {
    pub fn write(build: &Build, settings: &PictureSettings) -> Result<Self> {
        let (items, folder) = (build.items()?, &build.job.folder);
        let path = folder.join(SpaceName::Image.part(KEYS));
        if path.exists() {
            fs_err::remove_file(&path)?;
        }
        let mut keys = MappedMut::<u128>::create(&path, items.rows() as usize)?;
        for (row, key) in (0..).zip(keys.iter_mut()) {
            *key = settings.source_of(&items.item(row)?).map_or(NO_PICTURE, |source| source.key);
        }
        keys.finish()?;
        Ok(Self { items, by_key: key_rows(folder, folder)? })
    }

    /// Each picture once, with the first row that has it.
    pub fn distinct(&self) -> impl Iterator<Item = (u32, u128)> {
        let rows = (0..).zip(self.by_key.keys().iter().copied());
        rows.filter(|&(row, key)| key != NO_PICTURE && self.by_key.first_row(key) == Some(row))
    }
}

impl EarlierPictures {
    /// A full build takes them too, since they are what the model would give again.
    pub fn find(build: &Build, settings: &PictureSettings) -> Result<Option<Self>> {
        let active = build.job.active.as_deref().zip(build.active_manifest()?);
        let Some((folder, _)) = active.filter(|(folder, manifest)| {
            manifest
                .settings
                .pictures
                .as_ref()
                .is_some_and(|old| old.fingerprint == settings.fingerprint)
                && manifest.checksums.verify_part(folder, &SpaceName::Image.part("")).is_ok()
        }) else {
            return Ok(None);
        };
        let index = Index::open(&folder.join(SpaceName::Image.part(INDEX)))?;
        Ok(Some(Self { index, by_key: key_rows(folder, &build.job.folder)? }))
    }

    pub fn row_with_vector(&self, key: u128) -> Option<u32> {
        self.by_key.first_row(key).filter(|&row| self.index.vector(row).is_some())
    }

    /// Whether its job has asked for this picture, with success or not.
    pub fn has_tried(&self, key: u128) -> bool {
        self.by_key.first_row(key).is_some()
    }
}
