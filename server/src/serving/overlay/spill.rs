//! Changed items, on disk. However many there are, they take no memory but page cache.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use nextup_index::mapped::MappedMut;
use nextup_index::row_table;
use xxhash_rust::xxh3::xxh3_64;

use crate::store::files::AtPath;

/// Keeps a placeholder alias on thousands of items from slowing every write.
const MOST_ROWS_PER_NAME: usize = 64;

/// Where a text lies in a [`Spill`]. All zeros means nowhere.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Extent {
    offset: u64,
    len: u32,
    room: u32,
}

impl Extent {
    pub fn is_used(self) -> bool {
        self.len > 0
    }
}

pub struct Spill {
    file: File,
    folder: PathBuf,
    end: u64,
}

impl Spill {
    pub fn new(folder: &Path) -> Result<Self> {
        Ok(Self {
            file: tempfile::tempfile_in(folder).at(folder)?,
            folder: folder.to_owned(),
            end: 0,
        })
    }

    /// Writes over `earlier` if there is room, so that repricing day after day takes no more disk.
    pub fn write(&mut self, text: &str, earlier: Extent) -> Result<Extent> {
        let len = text.len() as u32;
        let mut place = Extent { len, ..earlier };
        if len > earlier.room {
            place = Extent { offset: self.end, len, room: len + len / 8 };
            self.end += u64::from(place.room);
        }
        self.file.write_all_at(text.as_bytes(), place.offset).at(&self.folder)?;
        Ok(place)
    }

    pub fn read(&self, place: Extent) -> Result<String> {
        let mut bytes = vec![0; place.len as usize];
        self.file.read_exact_at(&mut bytes, place.offset).at(&self.folder)?;
        Ok(String::from_utf8(bytes)?)
    }
}

/// Makes `array`, a scratch file, at least `len` long. New elements are zeros.
pub fn grow<T: Pod>(array: &mut MappedMut<T>, len: usize, folder: &Path) -> Result<()> {
    if len > array.len() {
        let mut larger = MappedMut::scratch(folder, len.max(array.len() * 2))?;
        larger[..array.len()].copy_from_slice(array);
        *array = larger;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct HashedName {
    hash: [u8; 8],
    row: u32,
}

/// The rows that have had a name. Names are never removed, so the caller checks each row.
pub struct NameIndex {
    folder: PathBuf,
    names: MappedMut<HashedName>,
    count: u32,
    slots: MappedMut<u32>,
}

impl NameIndex {
    pub fn new(folder: &Path) -> Result<Self> {
        let (names, slots) = (MappedMut::scratch(folder, 0)?, MappedMut::scratch(folder, 1)?);
        Ok(Self { folder: folder.to_owned(), names, count: 0, slots })
    }

    /// The lowest row that `has_name`.
    pub fn find(&self, name: &str, has_name: impl Fn(u32) -> bool) -> Option<u32> {
        let (hash, mut lowest) = (xxh3_64(name.as_bytes()), None);
        row_table::find(&self.slots, hash, |at| {
            let HashedName { hash: found, row } = self.names[at as usize];
            if found == hash.to_le_bytes()
                && lowest.is_none_or(|lowest| row < lowest)
                && has_name(row)
            {
                lowest = Some(row);
            }
            false
        });
        lowest
    }

    pub fn add(&mut self, name: &str, row: u32) -> Result<()> {
        grow(&mut self.names, self.count as usize + 1, &self.folder)?;
        if self.slots.len() < row_table::slots_for(self.names.len()) {
            self.slots = MappedMut::scratch(&self.folder, row_table::slots_for(self.names.len()))?;
            (0..self.count).for_each(|at| _ = self.link(at));
        }
        self.names[self.count as usize] =
            HashedName { hash: xxh3_64(name.as_bytes()).to_le_bytes(), row };
        self.count += u32::from(self.link(self.count));
        Ok(())
    }

    /// False if an equal name is linked already, or if the name has as many rows as it may.
    fn link(&mut self, at: u32) -> bool {
        let (name, mut rows) = (self.names[at as usize], 0);
        let is_enough = |other: u32| {
            let other = self.names[other as usize];
            rows += usize::from(other.hash == name.hash);
            other == name || rows == MOST_ROWS_PER_NAME
        };
        row_table::insert(&mut self.slots, u64::from_le_bytes(name.hash), at, is_enough).is_none()
    }
}
