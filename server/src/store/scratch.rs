//! Where arrays that change while serving live: in nameless files, or in memory while the disk is full.

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use bytesize::MIB;
use nextup_index::mapped::MappedMut;

use super::files;
use crate::budget::{Ledger, Reservation};

/// The last of a disk is left to the database, which cannot even be read with none.
const DATABASE_BYTES: u64 = 2 * MIB;
/// Moving back to the disk waits for this much to spare, so that it does not go back and forth.
const SPARE_BYTES: u64 = 32 * MIB;

#[derive(Debug, thiserror::Error)]
#[error("there is no room for the changes since the last re-index")]
pub struct NoRoom;

impl NoRoom {
    /// For a change that can wait, and that is tried again later.
    pub fn ignore(outcome: Result<()>) -> Result<()> {
        outcome.or_else(|error| if error.is::<Self>() { Ok(()) } else { Err(error) })
    }
}

#[derive(Clone)]
pub struct Scratch {
    folder: PathBuf,
    fallback: Ledger,
}

pub struct Array<T> {
    elements: MappedMut<T>,
    _memory: Option<Reservation>,
}

impl Scratch {
    /// Up to `fallback_bytes` of memory stand in for files that cannot be made in `folder`.
    pub fn new(folder: &Path, fallback_bytes: u64) -> Self {
        Self { folder: folder.to_owned(), fallback: Ledger::new(fallback_bytes) }
    }

    /// An array of zeros. Its space is claimed now, so writing to it cannot fail.
    pub fn array<T: Pod>(&self, len: usize) -> Result<Array<T>> {
        let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
        let on_disk = || -> Result<_> {
            Ok(Array { elements: MappedMut::scratch(&self.folder, len)?, _memory: None })
        };
        let in_memory = || -> Result<_> {
            let memory = self.fallback.reserve("overlay", bytes)?;
            Ok(Array { elements: MappedMut::in_memory(len)?, _memory: Some(memory) })
        };
        let array = if len > 0 && self.has_free(bytes + DATABASE_BYTES) {
            on_disk().or_else(|error| in_memory().map_err(|_| error))
        } else {
            in_memory().or_else(|_| on_disk())
        };
        array.context(NoRoom)
    }

    /// Makes `array` at least `len` long. New elements are zeros.
    pub fn grow<T: Pod>(&self, array: &mut Array<T>, len: usize) -> Result<()> {
        if len > array.len() {
            let mut larger = self.array(len.max(array.len() + array.len() / 2 + 64))?;
            larger[..array.len()].copy_from_slice(array);
            *array = larger;
        }
        Ok(())
    }

    pub fn bytes_in_memory(&self) -> u64 {
        self.fallback.held().values().sum()
    }

    /// Fails while there is still room for the writes that are already under way.
    pub fn require_room(&self) -> Result<()> {
        ensure!(
            self.bytes_in_memory() <= self.fallback.capacity() / 2,
            "the disk is full, and so is the memory that stands in for it; free space in {}",
            self.folder.display()
        );
        Ok(())
    }

    /// Whether anything is in memory that the disk now has room for. It blocks.
    pub fn can_return_to_disk(&self) -> bool {
        let bytes = self.bytes_in_memory();
        // A quota shows only when the space is claimed.
        let can_claim = |bytes| MappedMut::<u8>::scratch(&self.folder, bytes as usize).is_ok();
        bytes > 0 && self.has_free(bytes + 2 * SPARE_BYTES) && can_claim(bytes + SPARE_BYTES)
    }

    fn has_free(&self, bytes: u64) -> bool {
        files::free_bytes(&self.folder).is_none_or(|free| free >= bytes)
    }
}

impl<T: Pod> Deref for Array<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.elements
    }
}

impl<T: Pod> DerefMut for Array<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.elements
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_stands_in_for_files_up_to_its_limit_and_until_they_can_be_made() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("absent");
        let scratch = Scratch::new(&folder, 1000);
        let mut array = scratch.array::<u32>(10).unwrap();
        array[9] = 7;
        scratch.grow(&mut array, 125).unwrap();
        assert_eq!((array[9], array[124], scratch.bytes_in_memory()), (7, 0, 500));
        assert!(scratch.require_room().is_ok() && !scratch.can_return_to_disk());

        let more = scratch.array::<u8>(1).unwrap();
        assert!(scratch.require_room().is_err());
        assert!(scratch.array::<u8>(500).is_err_and(|error| error.is::<NoRoom>()));

        fs_err::create_dir(&folder).unwrap();
        assert!(scratch.can_return_to_disk());
        drop((array, more));
        let _on_disk = scratch.array::<u8>(5000).unwrap();
        assert_eq!(scratch.bytes_in_memory(), 0);
    }
}
