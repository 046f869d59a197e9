//! The kernel for any processor, and the shape that the others share with it.

/// Codes are padded with zeros to a multiple of this, one cache line, so no kernel has a tail.
pub const BLOCK: usize = 64;

pub type Block = [i8; BLOCK];

/// One implementation of the inner products. Only those that this processor supports are ever constructed.
#[derive(Clone, Copy)]
pub struct Kernel {
    pub(super) name: &'static str,
    pub(super) codes: unsafe fn(&[Block], &[Block]) -> i32,
    pub(super) nibbles: unsafe fn(&[[Block; 2]], &[Block]) -> i32,
    pub(super) floats: unsafe fn(&[f32], &[f32]) -> f32,
}

pub const PORTABLE: Kernel =
    Kernel { name: "portable", codes: dot_codes, nibbles: dot_nibbles, floats: dot_floats };

fn dot_codes(a: &[Block], b: &[Block]) -> i32 {
    let pairs = a.as_flattened().iter().zip(b.as_flattened());
    pairs.map(|(&a, &b)| i32::from(a) * i32::from(b)).sum()
}

fn dot_nibbles(code: &[[Block; 2]], nibbles: &[Block]) -> i32 {
    let unpack = |block: &Block| [block.map(|byte| byte & 15), block.map(|byte| byte >> 4 & 15)];
    code.iter().zip(nibbles).map(|(code, block)| dot_codes(code, &unpack(block))).sum()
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
