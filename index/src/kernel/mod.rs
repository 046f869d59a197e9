//! Inner products, with the instruction set chosen when the program runs.

#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
mod arm;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

pub use portable::Kernel;
pub(crate) use portable::{BLOCK, lane_sum};

impl Kernel {
    pub fn best() -> Self {
        static BEST: LazyLock<Kernel> = LazyLock::new(|| Kernel::available()[0]);
        *BEST
    }

    /// The kernels that this processor runs, fastest first.
    pub fn available() -> Vec<Self> {
        let mut kernels = Vec::new();
        #[cfg(target_arch = "x86_64")]
        kernels.extend(x86::available());
        #[cfg(target_arch = "aarch64")]
        kernels.extend(arm::available());
        kernels.push(portable::PORTABLE);
        kernels
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The inner product of two padded codes, whose values lie in -127..=127.
    #[inline]
    pub(crate) fn dot_codes(&self, a: &[i8], b: &[i8]) -> i32 {
        // SAFETY: `available` makes a kernel only after it has detected the instructions it uses.
        unsafe { (self.codes)(a.as_chunks().0, b.as_chunks().0) }
    }

    /// The inner product of a padded code with numbers from 0 to 15. Each block of `nibbles` meets
    /// two of `code`: the first with its low bits, and the second with its high bits.
    #[inline]
    pub(crate) fn dot_nibbles(&self, code: &[i8], nibbles: &[i8]) -> i32 {
        // SAFETY: as in `dot_codes`.
        unsafe { (self.nibbles)(code.as_chunks().0.as_chunks().0, nibbles.as_chunks().0) }
    }

    #[inline]
    pub fn dot(&self, a: &[f32], b: &[f32]) -> f32 {
        // SAFETY: as in `dot_codes`.
        unsafe { (self.floats)(a, b) }
    }
}

/// Starts loading `data` into the cache.
#[inline]
pub fn prefetch<T>(data: &[T]) {
    for line in data.chunks((BLOCK / size_of::<T>().max(1)).max(1)) {
        #[cfg(target_arch = "x86_64")]
        x86::prefetch(line.as_ptr().cast());
        #[cfg(target_arch = "aarch64")]
        arm::prefetch(line.as_ptr().cast());
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::portable::{Block, dot_floats};
    use super::*;

    #[test]
    fn every_kernel_agrees_with_plain_arithmetic() {
        let mut rng = StdRng::seed_from_u64(1);
        for len in [64, 128, 192, 384, 4096] {
            let mut random = || (0..len).map(|_| rng.random_range(-127..=127)).collect::<Vec<i8>>();
            let codes = [random(), random(), vec![127; len], vec![-127; len], vec![0; len]];
            for (a, b) in codes.iter().flat_map(|a| codes.iter().map(move |b| (a, b))) {
                let expected: i64 = a.iter().zip(b).map(|(&a, &b)| a as i64 * b as i64).sum();
                for kernel in Kernel::available() {
                    assert_eq!(i64::from(kernel.dot_codes(a, b)), expected, "{}", kernel.name());
                }
            }
        }
    }

    #[test]
    fn every_kernel_unpacks_nibbles_alike() {
        let mut rng = StdRng::seed_from_u64(3);
        for len in [128, 384, 4096] {
            let code = Vec::from_iter((0..len).map(|_| rng.random_range(-127..=127i8)));
            let levels = Vec::from_iter((0..len).map(|_| rng.random_range(0..16u8)));
            for (code, levels) in [(code, levels), (vec![-127; len], vec![15; len])] {
                let pack = |both: &[u8]| -> Block {
                    std::array::from_fn(|at| (both[at] | both[BLOCK + at] << 4) as i8)
                };
                let nibbles = Vec::from_iter(levels.chunks(2 * BLOCK).flat_map(pack));
                let expected: i32 =
                    code.iter().zip(&levels).map(|(&a, &b)| a as i32 * b as i32).sum();
                for kernel in Kernel::available() {
                    assert_eq!(kernel.dot_nibbles(&code, &nibbles), expected, "{}", kernel.name());
                }
            }
        }
    }

    #[test]
    fn float_scores_are_accurate_and_the_same_under_every_kernel() {
        let mut rng = StdRng::seed_from_u64(2);
        for len in [1, 31, 32, 33, 384, 4095] {
            let mut random = || (0..len).map(|_| rng.random_range(-1.0..1.0)).collect::<Vec<f32>>();
            let (a, b) = (random(), random());
            let expected: f64 = a.iter().zip(&b).map(|(&a, &b)| a as f64 * b as f64).sum();
            for kernel in Kernel::available() {
                assert!((f64::from(kernel.dot(&a, &b)) - expected).abs() < 1e-4);
                assert_eq!(kernel.dot(&a, &b), dot_floats(&a, &b), "{}", kernel.name());
            }
        }
    }
}
