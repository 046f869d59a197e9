//! The matrix that an item table names as `from_content`.

use std::path::Path;

use super::matrix::Matrix;
use crate::{Error, Result};

/// It is held in memory, because every use reads all of it.
const MOST_NUMBERS: u64 = 1 << 20;

pub struct Projection {
    numbers: Vec<f32>,
    width: usize,
}

impl Projection {
    /// `width` is that of the items' vectors.
    pub fn read(path: &Path, width: usize) -> Result<Self> {
        let matrix = Matrix::open(path)?;
        let (rows, most) = (matrix.rows(), MOST_NUMBERS / width as u64);
        if matrix.width() != width || rows > most {
            let shape = format!("[{rows}, {}]", matrix.width());
            return Err(Error::invalid(
                path,
                format!("its shape is {shape}, not [at most {most}, {width}]"),
            ));
        }
        let mut numbers = Vec::with_capacity(rows as usize * width);
        (0..rows).try_for_each(|row| matrix.read(row, &mut numbers))?;
        Ok(Self { numbers, width })
    }

    pub fn content_width(&self) -> usize {
        self.numbers.len() / self.width
    }

    pub fn apply(&self, content: &[f32]) -> Option<Vec<f32>> {
        if content.len() != self.content_width() {
            return None;
        }
        let mut vector = vec![0.0; self.width];
        for (factor, row) in content.iter().zip(self.numbers.chunks_exact(self.width)) {
            vector.iter_mut().zip(row).for_each(|(sum, x)| *sum += factor * x);
        }
        Some(vector)
    }
}
