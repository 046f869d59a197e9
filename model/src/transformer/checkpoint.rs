//! The tensors of a mapped safetensors file, read one number at a time.

use std::path::{Path, PathBuf};

use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensors};

use crate::mapping::map;
use crate::{Error, Result};

/// Checkpoints that came from TensorFlow have other names for the parts of a layer norm.
const OLD_NAMES: [(&str, &str); 2] =
    [("LayerNorm.weight", "LayerNorm.gamma"), ("LayerNorm.bias", "LayerNorm.beta")];

pub struct Safetensors {
    path: PathBuf,
    bytes: Mmap,
    data_start: usize,
    metadata: Metadata,
    prefix: &'static str,
}

/// Its columns are the last axis, and its rows count through all the others.
#[derive(Clone, Copy)]
pub struct WeightMatrix<'a> {
    pub rows: usize,
    pub columns: usize,
    numbers: Numbers<'a>,
}

#[derive(Clone, Copy)]
enum Numbers<'a> {
    F32(&'a [[u8; 4]]),
    F16(&'a [[u8; 2]]),
    Bf16(&'a [[u8; 2]]),
}

impl Safetensors {
    /// Names may have `prefix` before them.
    pub fn open(path: &Path, prefix: &'static str) -> Result<Self> {
        let bytes = map(path)?;
        let (header_bytes, metadata) = SafeTensors::read_metadata(&bytes).map_err(|error| {
            Error::invalid(path, format!("not a whole safetensors file; get it again. {error}"))
        })?;
        let data_start = size_of::<u64>() + header_bytes;
        Ok(Self { path: path.into(), bytes, data_start, metadata, prefix })
    }

    pub fn vector(&self, name: &str, length: usize) -> Result<WeightMatrix<'_>> {
        self.of_shape(name, &[length])
    }

    pub fn matrix(&self, name: &str, rows: usize, columns: usize) -> Result<WeightMatrix<'_>> {
        self.of_shape(name, &[rows, columns])
    }

    pub fn of_shape(&self, name: &str, wanted: &[usize]) -> Result<WeightMatrix<'_>> {
        self.tensor(name, |shape| shape == wanted, &format!("{wanted:?}"))
    }

    /// A matrix of `least_rows` or more.
    pub fn table(&self, name: &str, least_rows: usize, columns: usize) -> Result<WeightMatrix<'_>> {
        let fits = |shape: &[usize]| matches!(shape, &[r, c] if r >= least_rows && c == columns);
        self.tensor(name, fits, &format!("[{least_rows} or more, {columns}]"))
    }

    fn tensor(
        &self,
        name: &str,
        fits: impl Fn(&[usize]) -> bool,
        of: &str,
    ) -> Result<WeightMatrix<'_>> {
        let invalid = |detail: String| Error::invalid(&self.path, detail);
        let old = OLD_NAMES.iter().fold(name.to_owned(), |name, (new, old)| name.replace(new, old));
        let spellings =
            [name, &old].map(|name| [name.to_owned(), format!("{}{name}", self.prefix)]);
        let info = spellings.iter().flatten().find_map(|name| self.metadata.info(name));
        let info = info.ok_or_else(|| invalid(format!("it has no tensor {name}")))?;
        if !fits(&info.shape) || info.shape.contains(&0) {
            return Err(invalid(format!("{name} is {:?}, but config.json says {of}", info.shape)));
        }
        let bytes = &self.bytes[self.data_start..][info.data_offsets.0..info.data_offsets.1];
        let numbers = match info.dtype {
            Dtype::F32 => Numbers::F32(bytes.as_chunks().0),
            Dtype::F16 => Numbers::F16(bytes.as_chunks().0),
            Dtype::BF16 => Numbers::Bf16(bytes.as_chunks().0),
            other => return Err(invalid(format!("{name} is {other}, not F32, F16 or BF16"))),
        };
        let (&columns, rows) = info.shape.split_last().unwrap_or((&1, &[]));
        Ok(WeightMatrix { rows: rows.iter().product(), columns, numbers })
    }
}

impl WeightMatrix<'_> {
    pub fn get(&self, row: usize, column: usize) -> f32 {
        let at = row * self.columns + column;
        match self.numbers {
            Numbers::F32(numbers) => f32::from_le_bytes(numbers[at]),
            Numbers::F16(numbers) => f16::from_le_bytes(numbers[at]).to_f32(),
            Numbers::Bf16(numbers) => bf16::from_le_bytes(numbers[at]).to_f32(),
        }
    }
}
