//! Arrays backed by files. Their pages are page cache, which the kernel can reclaim, so an array
//! with an element for every row costs nothing against a memory budget.

#![allow(unsafe_code)]

use std::fs::File;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use fs4::FileExt;
use memmap2::{Advice, Mmap, MmapMut};

use crate::{Error, Result};

const _: () = assert!(cfg!(target_endian = "little"), "the files are little-endian");

/// A read-only array over a file that no longer changes.
pub struct Mapped<T> {
    map: Mmap,
    element: PhantomData<T>,
}

impl<T: Pod> Mapped<T> {
    /// Maps a file that must hold exactly `len` elements.
    pub fn open(path: &Path, len: usize) -> Result<Self> {
        let mapped = Self::open_any_length(path)?;
        if mapped.len() != len {
            let expected = len.saturating_mul(size_of::<T>());
            let detail = format!("it has {} bytes instead of {expected}", mapped.map.len());
            return Err(Error::corrupt(path, detail));
        }
        Ok(mapped)
    }

    pub fn open_any_length(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io(path))?;
        // SAFETY: this crate never writes or truncates a finished file, and a mapping outlives an
        // unlink. If another program truncates it, reading raises SIGBUS.
        let map = unsafe { Mmap::map(&file) }.map_err(Error::io(path))?;
        if !map.len().is_multiple_of(size_of::<T>()) {
            return Err(Error::corrupt(path, "it ends in the middle of an element"));
        }
        Ok(Self { map, element: PhantomData })
    }

    /// See [`MappedMut::on_huge_pages`].
    pub(crate) fn on_huge_pages(self) -> Self {
        self.use_huge_pages(true);
        self
    }

    /// Where the page cache is short, a huge page pushes out 500 others for the sake of one row.
    pub(crate) fn use_huge_pages(&self, is_wanted: bool) {
        #[cfg(target_os = "linux")]
        let _ = self.map.advise(if is_wanted { Advice::HugePage } else { Advice::NoHugePage });
    }

    /// Otherwise the kernel reads up to several megabytes around each page that it misses. It also
    /// drops such pages before those of other files.
    pub fn read_page_by_page(&self, is_wanted: bool) {
        _ = self.map.advise(if is_wanted { Advice::Random } else { Advice::Normal });
    }

    /// Starts reading a row of so many elements from the disk, and does not wait for it.
    pub(crate) fn start_reading(&self, width: usize, row: u32) {
        let bytes = width * size_of::<T>();
        if !row_of(self, width, row).is_empty() {
            _ = self.map.advise_range(Advice::WillNeed, row as usize * bytes, bytes);
        }
    }
}

impl<T: Pod> Deref for Mapped<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // Only an empty mapping can be misaligned.
        bytemuck::try_cast_slice(&self.map).unwrap_or_default()
    }
}

/// A writable array over an unfinished file. A new one holds zeros.
pub struct MappedMut<T> {
    map: MmapMut,
    path: PathBuf,
    element: PhantomData<T>,
}

impl<T: Pod> MappedMut<T> {
    pub fn create(path: &Path, len: usize) -> Result<Self> {
        Self::over(&File::create_new(path).map_err(Error::io(path))?, path, len)
    }

    /// Maps again a file that `create` made, in this process or in one that has ended.
    pub fn reopen(path: &Path, len: usize) -> Result<Self> {
        Mapped::<T>::open(path, len)?;
        let file = File::options().read(true).write(true).open(path).map_err(Error::io(path))?;
        Self::over(&file, path, len)
    }

    /// An array in a nameless file in `folder`, which is gone once dropped or after a crash.
    pub fn scratch(folder: &Path, len: usize) -> Result<Self> {
        Self::over(&tempfile::tempfile_in(folder).map_err(Error::io(folder))?, folder, len)
    }

    /// An array in anonymous memory, for when no file can be made. Unlike the others, it counts
    /// against a memory budget.
    pub fn in_memory(len: usize) -> Result<Self> {
        let path = PathBuf::from("memory");
        let map =
            MmapMut::map_anon(len.saturating_mul(size_of::<T>())).map_err(Error::io(&path))?;
        Ok(Self { map, path, element: PhantomData })
    }

    fn over(file: &File, path: &Path, len: usize) -> Result<Self> {
        claim(file, (len as u64).saturating_mul(size_of::<T>() as u64)).map_err(Error::io(path))?;
        // SAFETY: the file is unfinished, and only the one process that builds it opens it.
        let map = unsafe { MmapMut::map_mut(file) }.map_err(Error::io(path))?;
        Ok(Self { map, path: path.to_owned(), element: PhantomData })
    }

    /// For an array that is read all over, which otherwise misses in the page tables at every step.
    /// A kernel or file system that cannot do it refuses, and nothing is lost.
    pub(crate) fn on_huge_pages(self) -> Self {
        #[cfg(target_os = "linux")]
        let _ = self.map.advise(Advice::HugePage);
        self
    }

    pub fn filled(mut self, value: T) -> Self {
        self.fill(value);
        self
    }

    /// Writes the array to disk and unmaps it.
    pub fn finish(self) -> Result<()> {
        self.sync()
    }

    pub fn sync(&self) -> Result<()> {
        if self.map.is_empty() {
            return Ok(());
        }
        self.map.flush().map_err(Error::io(&self.path))
    }
}

impl<T: Pod> Deref for MappedMut<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::try_cast_slice(&self.map).unwrap_or_default()
    }
}

impl<T: Pod> DerefMut for MappedMut<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::try_cast_slice_mut(&mut self.map).unwrap_or_default()
    }
}

/// Claiming the blocks now makes a full disk an error here, not a SIGBUS on a write.
fn claim(file: &File, bytes: u64) -> std::io::Result<()> {
    if bytes == 0 {
        return Ok(());
    }
    file.allocate(bytes).and_then(|()| file.set_len(bytes))
}

/// Row `row` of a flat table whose rows hold `width` elements; empty if there is no such row.
#[inline]
pub(crate) fn row_of<T>(table: &[T], width: usize, row: u32) -> &[T] {
    table.get(row as usize * width..(row as usize + 1) * width).unwrap_or_default()
}

pub(crate) fn row_of_mut<T>(table: &mut [T], width: usize, row: u32) -> &mut [T] {
    table.get_mut(row as usize * width..(row as usize + 1) * width).unwrap_or_default()
}
