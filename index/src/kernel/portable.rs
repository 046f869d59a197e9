//! The kernel for any processor, and the shape that the others share with it.

/// Codes are padded with zeros to a multiple of this, one cache line, so no kernel has a tail.
pub const BLOCK: usize = 64;

/// Rows whose products are taken in one call. They share the loads of the query, and the final sums.
pub const BATCH: usize = 8;

pub type Block = [i8; BLOCK];
pub type Batch<'a> = [&'a [Block]; BATCH];

/// One implementation of the inner products. Only those that this processor supports are ever constructed.
#[derive(Clone, Copy)]
pub struct Kernel {
    pub(super) name: &'static str,
    pub(super) codes: unsafe fn(&[Block], &[Block]) -> i32,
    pub(super) batch_of_codes: unsafe fn(&[Block], &Batch) -> [i32; BATCH],
    pub(super) batch_of_nibbles: unsafe fn(&[[Block; 2]], &Batch) -> [i32; BATCH],
    pub(super) batch_of_bits: unsafe fn(&[[Block; 8]], &Batch) -> [i32; BATCH],
    pub(super) floats: unsafe fn(&[f32], &[f32]) -> f32,
}

pub const PORTABLE: Kernel = Kernel {
    name: "portable",
    codes: dot_codes,
    batch_of_codes: |code, rows| rows.map(|row| dot_codes(code, row)),
    batch_of_nibbles: |code, rows| rows.map(|row| dot_packed(code, row)),
    batch_of_bits: |code, rows| rows.map(|row| dot_packed(code, row)),
    floats: dot_floats,
};

fn dot_codes(a: &[Block], b: &[Block]) -> i32 {
    let pairs = a.as_flattened().iter().zip(b.as_flattened());
    pairs.map(|(&a, &b)| i32::from(a) * i32::from(b)).sum()
}

/// Each byte of `row` holds `N` numbers, the lowest bits first.
#[inline(always)]
pub fn dot_packed<const N: usize>(code: &[[Block; N]], row: &[Block]) -> i32 {
    let number = |byte: i8, at: usize| (byte as u8 >> (at * 8 / N) & u8::MAX >> (8 - 8 / N)) as i8;
    let unpack = |block: &Block| -> [Block; N] {
        std::array::from_fn(|at| block.map(|byte| number(byte, at)))
    };
    code.iter().zip(row).map(|(code, block)| dot_codes(code, &unpack(block))).sum()
}

/// The sum of a term for each number, in lanes, which the compiler vectorises.
#[inline]
pub fn lane_sum(numbers: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let ((blocks, tail), mut sums) = (numbers.as_chunks::<8>(), [0.0; 8]);
    for block in blocks {
        sums.iter_mut().zip(block).for_each(|(sum, &x)| *sum += term(x));
    }
    sums.into_iter().chain(tail.iter().map(|&x| term(x))).sum()
}

/// Sums in fixed lanes, which the compiler vectorises. The order of the additions is the same
/// under every instruction set, so all processors give the same score.
#[inline(always)]
pub fn dot_floats(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 32;
    let (a_blocks, a_tail) = a.as_chunks::<LANES>();
    let (b_blocks, b_tail) = b.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    // Halving takes five steps where a running sum would wait for each of 32.
    for half in [16, 8, 4, 2, 1] {
        (0..half).for_each(|lane| sums[lane] += sums[lane + half]);
    }
    sums[0] + a_tail.iter().zip(b_tail).map(|(a, b)| a * b).sum::<f32>()
}
