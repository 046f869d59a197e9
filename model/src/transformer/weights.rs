//! The file of weights that a bundle's graphs share. It is written a row at a time.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::onnx::{DataType, TensorProto};
use crate::{Error, Result};

pub const WEIGHTS: &str = "weights.bin";
/// ONNX Runtime computes straight from the mapped file, so tensors start on a cache line.
const ALIGNMENT: u64 = 64;
const BUFFER_BYTES: usize = 256 << 10;

pub struct WeightFile {
    path: PathBuf,
    file: BufWriter<File>,
    length: u64,
    written: HashMap<(String, DataType), TensorProto>,
}

impl WeightFile {
    pub fn create(folder: &Path) -> Result<Self> {
        let path = folder.join(WEIGHTS);
        let file = File::create(&path).map_err(Error::io(&path))?;
        let file = BufWriter::with_capacity(BUFFER_BYTES, file);
        Ok(Self { path, file, length: 0, written: HashMap::new() })
    }

    /// Writes a tensor, unless one of that name and type is there. `number` is asked for a place on
    /// the last axis, and before that for a row, which counts through all the other axes.
    pub fn add(
        &mut self,
        name: &str,
        element: DataType,
        dims: &[usize],
        number: impl Fn(usize, usize) -> f32,
    ) -> Result<TensorProto> {
        if let Some(tensor) = self.written.get(&(name.to_owned(), element)) {
            return Ok(tensor.clone());
        }
        self.write(&vec![0; (self.length.next_multiple_of(ALIGNMENT) - self.length) as usize])?;
        let (start, (&columns, rows)) = (self.length, dims.split_last().unwrap_or((&1, &[])));
        let (mut floats, mut halves) = (vec![0.0; columns], vec![f16::ZERO; columns]);
        for row in 0..rows.iter().product() {
            (0..).zip(&mut floats).for_each(|(column, cell)| *cell = number(row, column));
            match element {
                DataType::Int8 => {
                    self.write(&Vec::from_iter(floats.iter().map(|x| x.round() as i8 as u8)))?
                }
                DataType::Float16 => {
                    halves.convert_from_f32_slice(&floats);
                    self.write(bytemuck::cast_slice(halves.reinterpret_cast()))?
                }
                _ => self.write(bytemuck::cast_slice(&floats))?,
            }
        }
        let dims = dims.iter().map(|&length| length as i64).collect();
        let tensor = TensorProto {
            name: name.into(),
            data_type: element.into(),
            dims,
            ..TensorProto::default()
        };
        let tensor = tensor.external(WEIGHTS, start, self.length - start);
        self.written.insert((name.into(), element), tensor.clone());
        Ok(tensor)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.length += bytes.len() as u64;
        self.file.write_all(bytes).map_err(Error::io(&self.path))
    }

    pub fn finish(mut self) -> Result<()> {
        self.file.flush().map_err(Error::io(&self.path))
    }
}
