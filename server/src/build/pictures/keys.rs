//! Which picture each row has, in the new generation and in the active one.

use std::path::Path;

use anyhow::Result;
use bytemuck::Pod;
use nextup_index::Index;
use nextup_index::mapped::{Mapped, MappedMut};

use crate::build::key_rows::KeyRows;
use crate::build::state::Build;
use crate::generation::{INDEX, Items, SpaceName};
use crate::pictures::PictureSettings;

/// For each row, the key of its picture.
const KEYS: &str = "inputs.u128";
/// For the first row of each picture, 1 if its host could not give it.
const UNAVAILABLE: &str = "unavailable.u8";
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
    unavailable: Mapped<u8>,
}

/// Of the generation in `folder`, which must have pictures.
pub fn key_rows(folder: &Path, scratch: &Path) -> Result<KeyRows> {
    KeyRows::new(Mapped::open_any_length(&folder.join(SpaceName::Image.part(KEYS)))?, scratch)
}

/// Makes one of the space's files that have a value for each row. A killed job may have left it.
fn create<T: Pod>(build: &Build, name: &str, items: &Items) -> Result<MappedMut<T>> {
    let path = build.job.folder.join(SpaceName::Image.part(name));
    if path.exists() {
        fs_err::remove_file(&path)?;
    }
    Ok(MappedMut::create(&path, items.rows() as usize)?)
}

impl PictureRows {
    pub fn write(build: &Build, settings: &PictureSettings) -> Result<Self> {
        let (items, folder) = (build.items()?, &build.job.folder);
        let mut keys = create::<u128>(build, KEYS, &items)?;
        for (row, key) in (0..).zip(keys.iter_mut()) {
            *key = settings.source_of(&items.item(row)?).map_or(NO_PICTURE, |source| source.key);
        }
        keys.finish()?;
        Ok(Self { items, by_key: key_rows(folder, folder)? })
    }

    /// It starts with no row marked.
    pub fn create_unavailable(&self, build: &Build) -> Result<MappedMut<u8>> {
        create(build, UNAVAILABLE, &self.items)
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
        let unavailable =
            Mapped::open_any_length(&folder.join(SpaceName::Image.part(UNAVAILABLE)))?;
        Ok(Some(Self { index, by_key: key_rows(folder, &build.job.folder)?, unavailable }))
    }

    pub fn row_with_vector(&self, key: u128) -> Option<u32> {
        self.by_key.first_row(key).filter(|&row| self.index.vector(row).is_some())
    }

    /// Whether its job has got this picture, or has found that it cannot be used.
    pub fn has_settled(&self, key: u128) -> bool {
        self.by_key.first_row(key).is_some_and(|row| self.unavailable.get(row as usize) == Some(&0))
    }
}
