//! Keeps track of the items whose pictures are newer than the generation.

use std::collections::BTreeMap;

use anyhow::Result;

use super::spaces::SpaceVector;
use super::{DELETED, Overlay};
use crate::generation::SpaceName;
use crate::pictures::PictureSource;
use crate::store::RowSet;

const SPACE: SpaceName = SpaceName::Image;
/// The overlay has room for no more fresh vectors than this.
const MOST_NEW_PICTURES: usize = 8192;

#[derive(Default)]
pub struct NewPictures {
    /// By row, the key of each picture that is not the generation's, and what has become of it.
    known: BTreeMap<u32, (u128, State)>,
    /// How many of those are pending.
    pub pending: i64,
    /// The rows whose pictures only a job will encode.
    waiting: RowSet,
    pub waiting_count: i64,
}

#[derive(Clone, Copy)]
enum State {
    /// Since this revision.
    Pending(i64),
    /// It has its vector, or has failed.
    Settled,
}

impl NewPictures {
    fn forget(&mut self, row: u32) {
        self.pending -= i64::from(matches!(self.known.remove(&row), Some((_, State::Pending(_)))));
        if self.waiting.contains(row) {
            self.waiting.remove(row);
            self.waiting_count -= 1;
        }
    }

    fn leave_to_job(&mut self, row: u32) {
        self.forget(row);
        self.waiting.insert(row);
        self.waiting_count += 1;
    }

    fn is_pending(&self, row: u32, key: u128) -> bool {
        matches!(self.known.get(&row), Some(&(known, State::Pending(_))) if known == key)
    }
}

impl Overlay {
    /// Call it after each write to the row. An edited item keeps its earlier picture's vector until
    /// the new one is encoded.
    pub(super) fn follow_picture(&mut self, row: u32, revision: i64) -> Result<()> {
        let generation = self.generation.clone();
        let Some(settings) = &generation.manifest.settings.pictures else { return Ok(()) };
        let exists = row < self.rows && !self.is(row, DELETED);
        let key = if exists { self.picture_of(row)?.map(|source| source.key) } else { None };
        if key.is_some() && self.pictures.known.get(&row).map(|&(known, _)| known) == key {
            return Ok(());
        }
        let built =
            (row < generation.items.rows()).then(|| generation.items.item(row)).transpose()?;
        let built = built.and_then(|item| settings.source_of(&item)).map(|source| source.key);
        self.pictures.forget(row);
        match key {
            None => _ = self.set_vector(SPACE, row, SpaceVector::Absent),
            Some(_) if key == built => _ = self.set_vector(SPACE, row, SpaceVector::AsBuilt),
            Some(_) if self.pictures.known.len() >= MOST_NEW_PICTURES => {
                self.pictures.leave_to_job(row)
            }
            Some(key) => {
                self.pictures.known.insert(row, (key, State::Pending(revision)));
                self.pictures.pending += 1;
            }
        }
        Ok(())
    }

    pub fn picture_of(&self, row: u32) -> Result<Option<PictureSource>> {
        let (item, settings) = (self.item(row)?, &self.generation.manifest.settings.pictures);
        Ok(settings.as_ref().and_then(|settings| settings.source_of(&item)))
    }

    /// Rows and their keys, the latest first: a single write should not wait behind an import.
    pub fn pending_pictures(&self) -> Vec<(u32, u128)> {
        let pending = self.pictures.known.iter().filter_map(|(&row, &(key, state))| match state {
            State::Pending(revision) => Some((revision, row, key)),
            State::Settled => None,
        });
        let mut pending = Vec::from_iter(pending);
        pending.sort_unstable();
        pending.into_iter().rev().map(|(_, row, key)| (row, key)).collect()
    }

    /// Takes the outcome for the picture with this key, unless the item has another by now.
    pub fn supply_picture(&mut self, row: u32, key: u128, vector: Option<&[f32]>) {
        if !self.pictures.is_pending(row, key) {
            return;
        }
        if self.set_vector(SPACE, row, vector.map_or(SpaceVector::Absent, SpaceVector::Fresh)) {
            self.pictures.forget(row);
            self.pictures.known.insert(row, (key, State::Settled));
        } else {
            self.pictures.leave_to_job(row);
        }
    }

    /// Leaves a pending picture to the next re-index.
    pub fn defer_picture(&mut self, row: u32, key: u128) {
        if self.pictures.is_pending(row, key) {
            self.pictures.leave_to_job(row);
        }
    }
}
