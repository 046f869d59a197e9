//! Reads a model's files through the page cache, so that their size costs no memory.

#![allow(unsafe_code)]

use std::fs::File;
use std::path::Path;

use memmap2::Mmap;

use crate::{Error, Result};

pub fn map(path: &Path) -> Result<Mmap> {
    let file = File::open(path).map_err(Error::io(path))?;
    // SAFETY: the file must not change while it is mapped. A generation's files and the Hub's never
    // do, and a user's folder is mapped only while a job or a trial takes the model from it.
    unsafe { Mmap::map(&file) }.map_err(Error::io(path))
}
