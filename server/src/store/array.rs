//! Writes an array whose length is not known beforehand, and then maps it.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bytemuck::Pod;
use nextup_index::mapped::MappedMut;

use super::files::AtPath;

pub struct ArrayWriter<T> {
    path: PathBuf,
    file: BufWriter<File>,
    written: usize,
    element: PhantomData<T>,
}

impl<T: Pod> ArrayWriter<T> {
    pub fn create(path: &Path) -> Result<Self> {
        let file = BufWriter::with_capacity(128 << 10, File::create_new(path).at(path)?);
        Ok(Self { path: path.to_owned(), file, written: 0, element: PhantomData })
    }

    pub fn written(&self) -> usize {
        self.written
    }

    pub fn push(&mut self, element: T) -> Result<()> {
        self.extend(&[element])
    }

    pub fn extend(&mut self, elements: &[T]) -> Result<()> {
        self.written += elements.len();
        self.file.write_all(bytemuck::cast_slice(elements)).at(&self.path)
    }

    pub fn finish(mut self) -> Result<MappedMut<T>> {
        self.file.flush().at(&self.path)?;
        Ok(MappedMut::reopen(&self.path, self.written)?)
    }
}
