//! Inner products, with the instruction set chosen when the program runs.

#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
mod arm;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

use crate::{Error, Result};
pub use portable::Kernel;
pub(crate) use portable::{BATCH, BLOCK, lane_sum};
use portable::{Batch, Block};

/// Names the kernel to use, so that a benchmark can measure a processor with fewer instructions.
const VARIABLE: &str = "NEXTUP_KERNEL";

impl Kernel {
    /// The fastest, unless the environment names another.
    pub fn best() -> &'static Self {
        static BEST: LazyLock<Kernel> =
            LazyLock::new(|| Kernel::chosen().unwrap_or_else(|_| Kernel::available()[0]));
        &BEST
    }

    /// As [`Kernel::best`], but a name that this processor does not run is an error.
    pub fn chosen() -> Result<Self> {
        let (kernels, wanted) = (Self::available(), std::env::var_os(VARIABLE).unwrap_or_default());
        let chosen = kernels.iter().find(|kernel| wanted.is_empty() || wanted == kernel.name);
        chosen.copied().ok_or_else(|| Error::UnknownKernel {
            variable: VARIABLE,
            available: Vec::from_iter(kernels.iter().map(Self::name)).join(", "),
        })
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

    /// The same for some rows of a table of codes. They are all 0 if it lacks one of them.
    #[inline]
    pub(crate) fn batch_of_codes(
        &self,
        code: &[i8],
        table: &[i8],
        rows: [u32; BATCH],
    ) -> [i32; BATCH] {
        let code = code.as_chunks().0;
        // SAFETY: as in `dot_codes`.
        with_batch(table, code.len(), rows, |rows| unsafe { (self.batch_of_codes)(code, rows) })
    }

    /// The same for a table of numbers from 0 to 15. Each block of a row meets two of `code`: the
    /// first with its low bits, and the second with its high bits.
    #[inline]
    pub(crate) fn batch_of_nibbles(
        &self,
        code: &[i8],
        table: &[i8],
        rows: [u32; BATCH],
    ) -> [i32; BATCH] {
        let code = code.as_chunks().0.as_chunks().0;
        // SAFETY: as in `dot_codes`.
        with_batch(table, code.len(), rows, |rows| unsafe { (self.batch_of_nibbles)(code, rows) })
    }

    /// The same for a table of single bits. Each block of a row meets up to eight of `code`, the
    /// first with its lowest bits. A bit counts as what it is worth in its nibble, which saves
    /// shifting it: 1, 2, 4 or 8.
    #[inline]
    pub(crate) fn batch_of_bits(
        &self,
        code: &[i8],
        table: &[i8],
        rows: [u32; BATCH],
    ) -> [i32; BATCH] {
        let (code, blocks) = (code.as_chunks().0, code.len().div_ceil(8 * BLOCK));
        // SAFETY: as in `dot_codes`.
        with_batch(table, blocks, rows, |rows| unsafe { (self.batch_of_bits)(code, rows) })
    }

    #[inline]
    pub fn dot(&self, a: &[f32], b: &[f32]) -> f32 {
        // SAFETY: as in `dot_codes`.
        unsafe { (self.floats)(a, b) }
    }
}

/// From one row up to a batch of them. The first fills the places that are left.
#[inline]
pub(crate) fn padded(rows: &[u32]) -> [u32; BATCH] {
    rows.try_into().unwrap_or_else(|_| std::array::from_fn(|at| *rows.get(at).unwrap_or(&rows[0])))
}

/// Each row has so many `blocks`.
#[inline]
fn with_batch(
    table: &[i8],
    blocks: usize,
    rows: [u32; BATCH],
    products: impl FnOnce(&Batch) -> [i32; BATCH],
) -> [i32; BATCH] {
    let (table, mut batch): (&[Block], Batch) = (table.as_chunks().0, Default::default());
    for (slot, row) in batch.iter_mut().zip(rows) {
        let start = row as usize * blocks;
        let Some(row) = table.get(start..start + blocks) else { return [0; BATCH] };
        *slot = row;
    }
    products(&batch)
}

/// Starts loading `data` into the cache.
#[inline]
pub fn prefetch<T>(data: &[T]) {
    let (start, mut at) = (data.as_ptr().cast::<i8>(), 0);
    while at < size_of_val(data) {
        prefetch_line(start.wrapping_add(at));
        at += BLOCK;
    }
}

/// The same for the line at an address, which need not be valid.
#[inline]
pub(crate) fn prefetch_line(_address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    x86::prefetch(_address);
    #[cfg(target_arch = "aarch64")]
    arm::prefetch(_address);
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::portable::dot_floats;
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
                    let (table, rows) = (codes.concat(), [4, 0, 1, 3, 2, 1, 0, 3]);
                    let one_by_one = rows.map(|row| kernel.dot_codes(a, &codes[row as usize]));
                    assert_eq!(kernel.batch_of_codes(a, &table, rows), one_by_one);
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
                let table = [vec![0; nibbles.len()], nibbles].concat();
                for (kernel, at) in
                    Kernel::available().iter().flat_map(|k| (0..BATCH).map(move |at| (k, at)))
                {
                    let rows = std::array::from_fn(|place| u32::from(place == at));
                    let products = kernel.batch_of_nibbles(&code, &table, rows);
                    assert_eq!(
                        products,
                        rows.map(|row| row as i32 * expected),
                        "{}",
                        kernel.name()
                    );
                }
            }
        }
    }

    #[test]
    fn every_kernel_unpacks_bits_alike() {
        let mut rng = StdRng::seed_from_u64(4);
        let code = Vec::from_iter((0..896).map(|_| rng.random_range(-127..=127i8)));
        let table = Vec::from_iter((0..BATCH * 128).map(|_| rng.random::<i8>()));
        let rows = [3, 1, 4, 0, 5, 2, 7, 6];
        let expected = rows.map(|row| {
            let signs = &table[row as usize * 128..];
            let bit = |at: usize| signs[at / 512 * BLOCK + at % BLOCK] >> (at % 512 / BLOCK) & 1;
            (0..code.len()).map(|at| i32::from(code[at] * bit(at)) << (at / BLOCK % 4)).sum::<i32>()
        });
        for kernel in Kernel::available() {
            assert_eq!(kernel.batch_of_bits(&code, &table, rows), expected, "{}", kernel.name());
            assert_eq!(kernel.batch_of_bits(&code, &table, rows.map(|row| row + 1)), [0; BATCH]);
            let extreme = kernel.batch_of_bits(&[-127; 4096], &[-1; 512], [0; BATCH]);
            assert_eq!(extreme, [-127 * 15 * 1024; BATCH], "{}", kernel.name());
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
