//! Keeps new and edited items in the space of the pictures.

use anyhow::Result;

use super::spaces::SpaceVector;
use super::{DELETED, Overlay};
use crate::generation::SpaceName;
use crate::pictures::PictureSource;

impl Overlay {
    /// Call it after each write to the row. An edited item keeps its earlier picture's vector until
    /// the new one is encoded.
    pub(super) fn follow_picture(&mut self, row: u32, revision: i64) -> Result<()> {
        let (items, settings) = (&self.generation.items, &self.generation.manifest.settings);
        let Some(settings) = &settings.pictures else { return Ok(()) };
        let exists = row < self.rows && !self.is(row, DELETED);
        let key = if exists { self.picture_of(row)?.map(|source| source.key) } else { None };
        let built = (row < items.rows()).then(|| items.item(row)).transpose()?;
        let built = built.and_then(|item| settings.source_of(&item)).map(|source| source.key);
        match key.filter(|_| key != built) {
            Some(new) if self.pictures.has(row, new) => {}
            Some(new) => self.pictures.add(row, new, revision)?,
            None => {
                self.pictures.forget(row)?;
                let vector = if key.is_some() { SpaceVector::AsBuilt } else { SpaceVector::Absent };
                self.set_vector(SpaceName::Image, row, vector)?;
            }
        }
        Ok(())
    }

    pub fn picture_of(&self, row: u32) -> Result<Option<PictureSource>> {
        let (item, settings) = (self.item(row)?, &self.generation.manifest.settings.pictures);
        Ok(settings.as_ref().and_then(|settings| settings.source_of(&item)))
    }

    /// The rows to encode next, each with its picture's key.
    pub fn pending_pictures(&self) -> Vec<(u32, u128)> {
        self.pictures.pending()
    }

    /// Takes the outcome for the picture with this key, unless the item has another by now.
    pub fn supply_picture(&mut self, row: u32, key: u128, vector: Option<&[f32]>) -> Result<()> {
        if !self.pictures.is_pending(row, key) {
            return Ok(());
        }
        let vector = vector.map_or(SpaceVector::Absent, SpaceVector::Fresh);
        match self.set_vector(SpaceName::Image, row, vector)? {
            true => self.pictures.settle(row, key),
            false => self.pictures.leave_to_job(row),
        }
    }

    /// Leaves a pending picture to the next re-index.
    pub fn defer_picture(&mut self, row: u32, key: u128) -> Result<()> {
        if self.pictures.is_pending(row, key) {
            self.pictures.leave_to_job(row)?;
        }
        Ok(())
    }
}
