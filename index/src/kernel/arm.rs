use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use bytemuck::cast;

use super::portable::{BATCH, BLOCK, Batch, Block, Kernel, dot_floats};

pub fn available() -> Option<Kernel> {
    let neon = Kernel {
        name: "neon",
        codes: dot_codes_neon,
        batch_of_codes: batch_of_codes_neon,
        batch_of_nibbles: batch_of_nibbles_neon,
        batch_of_bits: batch_of_bits_neon,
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

/// Adds the products of `part` with those bits of `block` that are in `mask` after the shift.
#[inline]
#[target_feature(enable = "neon")]
fn add_masked(sums: int32x4_t, part: Block, block: Block, shift: i8, mask: i8) -> int32x4_t {
    // A negative count shifts to the right. Eight products reach 8 * 15 * 127, which fits 16 bits.
    let (shift, mask, mut products) = (vdupq_n_s8(-shift), vdupq_n_s8(mask), vdupq_n_s16(0));
    let (part, block): ([int8x16_t; 4], [int8x16_t; 4]) = (cast(part), cast(block));
    for (a, bits) in part.into_iter().zip(block) {
        let b = vandq_s8(vshlq_s8(bits, shift), mask);
        products = vmlal_high_s8(vmlal_s8(products, vget_low_s8(a), vget_low_s8(b)), a, b);
    }
    vpadalq_s16(sums, products)
}

#[target_feature(enable = "neon")]
fn batch_of_codes_neon(code: &[Block], rows: &Batch) -> [i32; BATCH] {
    rows.map(|row| dot_codes_neon(code, row))
}

#[target_feature(enable = "neon")]
fn batch_of_nibbles_neon(code: &[[Block; 2]], rows: &Batch) -> [i32; BATCH] {
    rows.map(|row| {
        let mut sums = vdupq_n_s32(0);
        for (&[first, second], &block) in code.iter().zip(row) {
            sums = add_masked(add_masked(sums, first, block, 0, 15), second, block, 4, 15);
        }
        vaddvq_s32(sums)
    })
}

#[target_feature(enable = "neon")]
fn batch_of_bits_neon(code: &[Block], rows: &Batch) -> [i32; BATCH] {
    rows.map(|row| {
        let mut sums = vdupq_n_s32(0);
        for (plane, &part) in code.iter().enumerate() {
            sums = add_masked(sums, part, row[plane / 8], (plane & 4) as i8, 1 << (plane % 4));
        }
        vaddvq_s32(sums)
    })
}

#[inline]
pub fn prefetch(address: *const i8) {
    // SAFETY: a prefetch never faults, and changes no register or memory.
    unsafe {
        asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
    }
}
