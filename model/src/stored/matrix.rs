//! Reads single rows of a `.npy` file, so that a table never has to fit in memory.

use std::fs::File;
use std::io::{BufReader, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use half::f16;
use npyz::{DType, Deserialize, NpyHeader, Order, TypeRead};

use crate::{Error, Result};

pub struct Matrix {
    file: File,
    path: PathBuf,
    dtype: DType,
    number_bytes: usize,
    data_start: u64,
    rows: u64,
    width: usize,
}

impl Matrix {
    /// An array of `[rows, width]`.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with_axes(path, 2, "[rows, width]")
    }

    /// An array of `[rows]`.
    pub fn open_column(path: &Path) -> Result<Self> {
        Self::open_with_axes(path, 1, "[rows]")
    }

    fn open_with_axes(path: &Path, axes: usize, wanted: &str) -> Result<Self> {
        let invalid = |detail: String| Error::invalid(path, detail);
        let mut source = BufReader::new(File::open(path).map_err(Error::io(path))?);
        let header = NpyHeader::from_reader(&mut source).map_err(|error| {
            invalid(format!("not a .npy file ({error}); write it with np.save"))
        })?;
        let data_start = source.stream_position().map_err(Error::io(path))?;
        let (shape, dtype, file) = (header.shape(), header.dtype(), source.into_inner());
        if shape.len() != axes || shape.contains(&0) {
            return Err(invalid(format!("its shape is {shape:?}, not {wanted}")));
        }
        let (rows, width) = (shape[0], shape.get(1).copied().unwrap_or(1));
        if header.order() == Order::Fortran && rows > 1 && width > 1 {
            return Err(invalid("it is stored by column; save np.ascontiguousarray(table)".into()));
        }
        let number_bytes = dtype.num_bytes().unwrap_or(0);
        decode(&dtype, &[], &mut Vec::new())
            .ok_or_else(|| invalid(format!("it holds {}, not floats", dtype.descr())))?;
        let data_bytes = rows.saturating_mul(width).saturating_mul(number_bytes as u64);
        if file.metadata().map_err(Error::io(path))?.len() - data_start < data_bytes {
            return Err(invalid(format!("it is cut short of its {rows} rows; copy it again")));
        }
        let (path, width) = (path.to_owned(), width as usize);
        Ok(Self { file, path, dtype, number_bytes, data_start, rows, width })
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Appends the row to `numbers`.
    pub fn read(&self, row: u64, numbers: &mut Vec<f32>) -> Result<()> {
        let mut bytes = vec![0; self.width * self.number_bytes];
        let start = self.data_start + row.min(self.rows) * bytes.len() as u64;
        self.file.read_exact_at(&mut bytes, start).map_err(Error::io(&self.path))?;
        decode(&self.dtype, &bytes, numbers);
        Ok(())
    }
}

/// `None` if the type is not a float.
fn decode(dtype: &DType, bytes: &[u8], numbers: &mut Vec<f32>) -> Option<()> {
    match dtype.num_bytes()? {
        2 => decode_as(dtype, bytes, numbers, f16::to_f32),
        8 => decode_as(dtype, bytes, numbers, |x: f64| x as f32),
        _ => decode_as(dtype, bytes, numbers, |x: f32| x),
    }
}

fn decode_as<T: Deserialize>(
    dtype: &DType,
    bytes: &[u8],
    numbers: &mut Vec<f32>,
    convert: impl Fn(T) -> f32,
) -> Option<()> {
    let reader = T::reader(dtype).ok()?;
    let each = bytes.chunks(size_of::<T>());
    numbers.extend(each.map(|number| reader.read_one(number).map_or(f32::NAN, &convert)));
    Some(())
}
