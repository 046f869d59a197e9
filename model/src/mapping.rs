//! Reaches files through the page cache, so that their size costs no memory.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::path::Path;

use bytemuck::Pod;
use memmap2::{Mmap, MmapMut};

use crate::{Error, Result};

pub fn map(path: &Path) -> Result<Mmap> {
    let file = File::open(path).map_err(Error::io(path))?;
    // SAFETY: the file must not change while it is mapped. Checkpoints, a generation's files and the
    // Hub's never do, and a user's folder is mapped only while a job or a trial takes a model from it.
    unsafe { Mmap::map(&file) }.map_err(Error::io(path))
}

/// An array in a nameless file, which only this mapping can reach.
pub struct Scratch<T> {
    map: MmapMut,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub fn zeros(folder: &Path, len: usize) -> Result<Self> {
        let mapped = tempfile::tempfile_in(folder).and_then(|mut file| {
            // With its blocks written, a full disk is an error now and not a signal later.
            let bytes = (len.max(1) * size_of::<T>()) as u64;
            io::copy(&mut io::repeat(0).take(bytes), &mut file)?;
            // SAFETY: the file has no name, so nothing else can change it.
            unsafe { MmapMut::map_mut(&file) }
        });
        Ok(Self { map: mapped.map_err(Error::io(folder))?, len, element: PhantomData })
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &bytemuck::cast_slice(&self.map)[..self.len]
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut bytemuck::cast_slice_mut(&mut self.map)[..self.len]
    }
}
