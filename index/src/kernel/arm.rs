use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use bytemuck::cast;

use super::portable::{BATCH, BLOCK, Batch, Block, Kernel, dot_floats};

pub fn available() -> Option<Kernel> {
    let neon = Kernel {
        name: "neon",
        codes: dot_codes_neon,
        batch_of_codes: batch_of_codes_neon,
        batch_of_nibbles: batch_of_packed_neon,
        batch_of_bits: batch_of_packed_neon,
        floats: dot_floats,
    };
    is_aarch64_feature_detected!("neon").then_some(neon)
}

#[target_feature(enable = "neon")]
fn dot_codes_neon(a: &[[i8; BLOCK]], b: &[[i8; BLOCK]]) -> i32 {
    let mut sums = [vdupq_n_s32(0); 4];
    for (&a, &b) in a.iter().zip(b) {
        let (a, b): ([int8x16_t; 4], [int8x16_t; 4]) = (cast(a), cast(b));
        for ((sum, a), b) in sums.iter_mut().zip(a).zip(b) {
            // Two products reach 2 * 127 * 127 at most, which fits 16 bits.
            let pairs = vmlal_high_s8(vmull_s8(vget_low_s8(a), vget_low_s8(b)), a, b);
            *sum = vpadalq_s16(*sum, pairs);
        }
    }
    vaddvq_s32(vaddq_s32(vaddq_s32(sums[0], sums[1]), vaddq_s32(sums[2], sums[3])))
}

#[target_feature(enable = "neon")]
fn dot_packed_neon<const N: usize>(code: &[[Block; N]], row: &[Block]) -> i32 {
    let (mask, mut sums) = (vdupq_n_s8((u8::MAX >> (8 - 8 / N)) as i8), vdupq_n_s32(0));
    for (code, &block) in code.iter().zip(row) {
        let block: [int8x16_t; 4] = cast(block);
        // Sixteen products of nibbles reach 16 * 15 * 127 at most, which fits 16 bits.
        let mut products = vdupq_n_s16(0);
        for (at, &part) in code.iter().enumerate() {
            // A negative count shifts to the right.
            let shift = vdupq_n_s8(-((at * 8 / N) as i8));
            for (a, bits) in cast::<_, [int8x16_t; 4]>(part).into_iter().zip(block) {
                let b = vandq_s8(vshlq_s8(bits, shift), mask);
                products = vmlal_high_s8(vmlal_s8(products, vget_low_s8(a), vget_low_s8(b)), a, b);
            }
        }
        sums = vpadalq_s16(sums, products);
    }
    vaddvq_s32(sums)
}

#[target_feature(enable = "neon")]
fn batch_of_codes_neon(code: &[Block], rows: &Batch) -> [i32; BATCH] {
    rows.map(|row| dot_codes_neon(code, row))
}

#[target_feature(enable = "neon")]
fn batch_of_packed_neon<const N: usize>(code: &[[Block; N]], rows: &Batch) -> [i32; BATCH] {
    rows.map(|row| dot_packed_neon(code, row))
}

#[inline]
pub fn prefetch(address: *const i8) {
    // SAFETY: a prefetch never faults, and changes no register or memory.
    unsafe {
        asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
    }
}
