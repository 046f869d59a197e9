//! Reads and writes safetensors files of float32, without copying a tensor to the heap.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::weights::{NAMES, Weights};
use crate::mapping::map;
use crate::{Bundle, Error, Result};

const NOTE: &str = "nextup";

/// A name, a width, and rows of that width.
pub type Tensor<'a> = (String, usize, &'a [f32]);

pub fn named<'a>(prefix: &'a str, weights: &'a Weights) -> impl Iterator<Item = Tensor<'a>> {
    let each = NAMES.into_iter().zip(weights.tensors());
    each.map(move |(name, matrix)| (format!("{prefix}{name}"), matrix.width(), &**matrix))
}

/// The file is synced.
pub fn write<'a>(
    path: &Path,
    tensors: impl Iterator<Item = Tensor<'a>>,
    note: Option<String>,
) -> Result<()> {
    let view = |(name, width, numbers): Tensor<'a>| {
        let shape = vec![numbers.len() / width, width];
        Ok((name, TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(numbers))?))
    };
    let metadata = note.map(|note| HashMap::from([(NOTE.to_owned(), note)]));
    let views = tensors.map(view).collect::<Result<Vec<_>, _>>();
    // The library replaces the file by a temporary one, which only its owner could read.
    let usual = File::create(path).and_then(|file| file.metadata()).map_err(Error::io(path))?;
    let finish =
        |file: File| file.set_permissions(usual.permissions()).and_then(|()| file.sync_all());
    match views.and_then(|views| safetensors::serialize_to_file(views, metadata, path)) {
        Ok(()) => File::open(path).and_then(finish).map_err(Error::io(path)),
        Err(safetensors::SafeTensorError::IoError(cause)) => Err(Error::io(path)(cause)),
        Err(error) => Err(Error::invalid(path, error)),
    }
}

pub struct TensorFile {
    path: PathBuf,
    bytes: Mmap,
}

impl TensorFile {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { path: path.to_owned(), bytes: map(path)? })
    }

    pub fn of_weights(bundle: &Bundle) -> Result<Self> {
        let missing = || Error::invalid(bundle.folder(), "it has no weights from training");
        Self::open(&bundle.folder().join(bundle.manifest().weights.as_ref().ok_or_else(missing)?))
    }

    pub fn invalid(&self, detail: impl ToString) -> Error {
        Error::invalid(&self.path, detail)
    }

    pub fn note(&self) -> Result<String> {
        let (_, header) =
            SafeTensors::read_metadata(&self.bytes).map_err(|error| self.invalid(error))?;
        let note = header.metadata().as_ref().and_then(|metadata| metadata.get(NOTE));
        note.cloned().ok_or_else(|| self.invalid("it is not a checkpoint"))
    }

    pub fn tensor(&self, name: &str, rows: usize, width: usize) -> Result<&[f32]> {
        let tensors = SafeTensors::deserialize(&self.bytes).map_err(|error| self.invalid(error))?;
        let view = tensors.tensor(name).map_err(|error| self.invalid(error))?;
        let (dtype, shape) = (view.dtype(), view.shape());
        if (dtype, shape) != (Dtype::F32, &[rows, width]) {
            return Err(
                self.invalid(format!("{name} is {dtype} {shape:?}, not F32 [{rows}, {width}]"))
            );
        }
        bytemuck::try_cast_slice(view.data())
            .map_err(|_| self.invalid(format!("{name} is not aligned")))
    }

    /// Fills `weights`, whose shapes the file must have. A tensor with no rows is not read.
    pub fn read_into(&self, prefix: &str, weights: &mut Weights) -> Result<()> {
        for (name, matrix) in NAMES.into_iter().zip(weights.tensors_mut()) {
            if !matrix.is_empty() {
                let numbers =
                    self.tensor(&format!("{prefix}{name}"), matrix.rows(), matrix.width())?;
                matrix.copy_from_slice(numbers);
            }
        }
        Ok(())
    }
}
