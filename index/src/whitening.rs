//! Centres vectors, and damps the directions in which they all vary most.
//!
//! A text encoder spends much of its cosine on what a catalogue's items have in common. Dividing
//! each principal component by the root of its singular value leaves more to what tells them apart.

use std::path::Path;

use nalgebra::{DMatrix, DVector};

use crate::kernel::Kernel;
use crate::mapped::{Mapped, MappedMut};
use crate::{Metric, Result};

/// Of the largest singular value. Smaller components are noise, and are not raised further.
const FLOOR: f32 = 0.02;
/// Vectors that differ by less than this differ only by rounding.
const MIN_SPREAD: f32 = 1e-4;
const BLOCK_ROWS: usize = 256;

/// The mean, and then the rows of a symmetric matrix.
pub struct Whitening {
    dim: usize,
    numbers: Mapped<f32>,
}

impl Whitening {
    pub fn open(path: &Path, dim: usize) -> Result<Self> {
        Ok(Self { dim, numbers: Mapped::open(path, (dim + 1) * dim)? })
    }

    /// Fits vectors of length 1, and writes `path`. `None` if they are all the same.
    pub fn fit(path: &Path, dim: usize, sample: &[&[f32]]) -> Result<Option<Self>> {
        let count = sample.len().max(1) as f64;
        let mut sums = vec![0.0; dim];
        for vector in sample {
            sums.iter_mut().zip(*vector).for_each(|(sum, &x)| *sum += f64::from(x));
        }
        let mean = DVector::from_iterator(dim, sums.iter().map(|sum| (sum / count) as f32));
        let mut covariance = DMatrix::zeros(dim, dim);
        for block in sample.chunks(BLOCK_ROWS) {
            let centered = DMatrix::from_fn(dim, block.len(), |at, n| block[n][at] - mean[at]);
            covariance.gemm(count.recip() as f32, &centered, &centered.transpose(), 1.0);
        }
        let Some(mut eigen) = covariance.try_symmetric_eigen(f32::EPSILON, 100 * dim) else {
            return Ok(None);
        };
        let largest = eigen.eigenvalues.max().max(0.0).sqrt();
        if largest < MIN_SPREAD {
            return Ok(None);
        }
        let gain = |variance: f32| (variance.max(0.0).sqrt() / largest).max(FLOOR).powf(-0.5);
        eigen.eigenvalues = eigen.eigenvalues.map(gain);

        // Rotating back spreads the variance over all numbers, which suits one int8 scale a row.
        let mut numbers = MappedMut::create(path, (dim + 1) * dim)?;
        numbers[..dim].copy_from_slice(mean.as_slice());
        numbers[dim..].copy_from_slice(eigen.recompose().as_slice());
        numbers.finish()?;
        Self::open(path, dim).map(Some)
    }

    /// Gives `vector` length 1 before and after. A vector of zeros stays as it is.
    pub fn apply(&self, vector: &mut [f32]) -> Result<()> {
        let (mut work, kernel) = (vec![0.0; self.dim], Kernel::best());
        Metric::Cosine.prepare(vector, &mut work)?;
        if work.iter().all(|&x| x == 0.0) {
            return Ok(());
        }
        let (mean, matrix) = self.numbers.split_at(self.dim);
        work.iter_mut().zip(mean).for_each(|(x, mean)| *x -= mean);
        let whitened = Vec::from_iter(matrix.chunks(self.dim).map(|row| kernel.dot(row, &work)));
        Metric::Cosine.prepare(&whitened, vector)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_goes_and_each_axis_is_divided_by_the_root_of_its_spread() {
        let folder = tempfile::tempdir().unwrap();
        let fit = |name, sample: &[&[f32]]| Whitening::fit(&folder.path().join(name), 3, sample);
        let z = (1.0f32 - 0.16 - 0.01).sqrt();
        let corners = [[0.4, 0.1, z], [-0.4, 0.1, z], [0.4, -0.1, z], [-0.4, -0.1, z]];
        let whitening = fit("a", &corners.each_ref().map(|corner| &corner[..])).unwrap().unwrap();
        let mut vector = [0.8, 0.2, 2.0 * z];
        whitening.apply(&mut vector).unwrap();
        let expected = [2.0, 1.0, 0.0].map(|x| x / 5.0f32.sqrt());
        assert!(vector.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{vector:?}");
        assert!(fit("b", &[&corners[0], &corners[0]]).unwrap().is_none());
    }
}
