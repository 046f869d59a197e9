//! The kernel for any processor, and the shape that the others share with it.

/// Codes are padded with zeros to a multiple of this, one cache line, so no kernel has a tail.
pub const BLOCK: usize = 64;

/// Rows whose products are taken in one call. They share the loads of the query, and the final sums.
pub const BATCH: usize = 8;

/// The sums that run side by side in a product of floats.
pub const LANES: usize = 32;

pub type Block = [i8; BLOCK];
pub type Batch<'a> = [&'a [Block]; BATCH];

/// One implementation of the inner products. Only those that this processor supports are ever constructed.
#[derive(Clone, Copy)]
pub struct Kernel {
    pub(super) name: &'static str,
    pub(super) codes: unsafe fn(&[Block], &[Block]) -> i32,
    pub(super) batch_of_codes: unsafe fn(&[Block], &Batch) -> [i32; BATCH],
    pub(super) batch_of_nibbles: unsafe fn(&[[Block; 2]], &Batch) -> [i32; BATCH],
    pub(super) batch_of_bits: unsafe fn(&[Block], &Batch) -> [i32; BATCH],
    pub(super) floats: unsafe fn(&[f32], &[f32]) -> f32,
}

pub const PORTABLE: Kernel = Kernel {
    name: "portable",
    codes: dot_codes,
    batch_of_codes: |code, rows| rows.map(|row| dot_codes(code, row)),
    batch_of_nibbles: |code, rows| rows.map(|row| dot_nibbles(code, row)),
    batch_of_bits: |code, rows| rows.map(|row| dot_bits(code, row)),
    floats: dot_floats,
};

fn dot_codes(a: &[Block], b: &[Block]) -> i32 {
    let pairs = a.as_flattened().iter().zip(b.as_flattened());
    pairs.map(|(&a, &b)| i32::from(a) * i32::from(b)).sum()
}

fn dot_nibbles(code: &[[Block; 2]], row: &[Block]) -> i32 {
    let unpack = |block: &Block| [0, 4].map(|shift| block.map(|byte| byte >> shift & 15));
    code.iter().zip(row).map(|(code, block)| dot_codes(code, &unpack(block))).sum()
}

fn dot_bits(code: &[Block], row: &[Block]) -> i32 {
    let product = |(plane, &part): (usize, &Block)| {
        let bits = row[plane / 8].map(|byte| byte >> (plane & 4) & 1 << (plane % 4));
        dot_codes(&[part], &[bits])
    };
    code.iter().enumerate().map(product).sum()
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

/// Every kernel adds in this order, and fuses no product, so all processors give the same score.
pub fn dot_floats(a: &[f32], b: &[f32]) -> f32 {
    let mut sums = [0.0; LANES];
    for (a, b) in a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    // If the compiler sees what becomes of the sums, it works on two at a time.
    let mut sums = std::hint::black_box(sums);
    // Halving takes five steps where a running sum would wait for each of 32.
    for half in [16, 8, 4, 2, 1] {
        (0..half).for_each(|lane| sums[lane] += sums[lane + half]);
    }
    sums[0] + dot_of_tails(a, b)
}

/// Of the numbers that do not fill the lanes.
#[inline]
pub fn dot_of_tails(a: &[f32], b: &[f32]) -> f32 {
    a.as_chunks::<LANES>().1.iter().zip(b.as_chunks::<LANES>().1).map(|(a, b)| a * b).sum()
}
