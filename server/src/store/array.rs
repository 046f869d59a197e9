//! Writes an array whose length is not known beforehand, and then maps it.

use std::io::{BufWriter, Write};
use std::marker::PhantomData;
use std::path::Path;

use anyhow::Result;
use bytemuck::Pod;
use fs_err::File;
use nextup_index::mapped::MappedMut;

pub struct ArrayWriter<T> {
    file: BufWriter<File>,
    written: usize,
    element: PhantomData<T>,
}

impl<T: Pod> ArrayWriter<T> {
    pub fn create(path: &Path) -> Result<Self> {
        let file = BufWriter::with_capacity(128 << 10, File::create_new(path)?);
        Ok(Self { file, written: 0, element: PhantomData })
    }

    pub fn written(&self) -> usize {
        self.written
    }

    pub fn push(&mut self, element: T) -> Result<()> {
        self.extend(&[element])
    }

    pub fn extend(&mut self, elements: &[T]) -> Result<()> {
        self.written += elements.len();
        Ok(self.file.write_all(bytemuck::cast_slice(elements))?)
    }

    pub fn finish(mut self) -> Result<MappedMut<T>> {
        self.file.flush()?;
        Ok(MappedMut::reopen(self.file.get_ref().path(), self.written)?)
    }
}
