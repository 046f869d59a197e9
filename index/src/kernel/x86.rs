//! The multiply instructions take one unsigned and one signed byte, so the products of codes move the
//! sign of `a` onto `b`. That is exact because codes never hold -128.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::portable::{BLOCK, Kernel, dot_floats};

pub fn available() -> impl Iterator<Item = Kernel> {
    let avx2 = is_x86_feature_detected!("avx2");
    let vnni = is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vnni");
    let floats = dot_floats_avx2;
    [
        (avx2 && vnni).then_some(Kernel {
            name: "avx512-vnni",
            codes: dot_codes_vnni,
            nibbles: dot_nibbles_vnni,
            floats,
        }),
        avx2.then_some(Kernel {
            name: "avx2",
            codes: dot_codes_avx2,
            nibbles: dot_nibbles_avx2,
            floats,
        }),
    ]
    .into_iter()
    .flatten()
}

#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
fn dot_codes_vnni(a: &[[i8; BLOCK]], b: &[[i8; BLOCK]]) -> i32 {
    let zero = _mm512_setzero_si512();
    let mut sums = zero;
    for (&a, &b) in a.iter().zip(b) {
        let (a, b): (__m512i, __m512i) = (cast(a), cast(b));
        let signed = _mm512_mask_sub_epi8(b, _mm512_movepi8_mask(a), zero, b);
        sums = _mm512_dpbusd_epi32(sums, _mm512_abs_epi8(a), signed);
    }
    _mm512_reduce_add_epi32(sums)
}

#[target_feature(enable = "avx2")]
fn dot_codes_avx2(a: &[[i8; BLOCK]], b: &[[i8; BLOCK]]) -> i32 {
    let ones = _mm256_set1_epi16(1);
    let mut sums = _mm256_setzero_si256();
    for (&a, &b) in a.iter().zip(b) {
        let (a, b): ([__m256i; 2], [__m256i; 2]) = (cast(a), cast(b));
        for (a, b) in a.into_iter().zip(b) {
            // Two products reach 2 * 127 * 127 at most, so the 16-bit sum cannot saturate.
            let pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(a), _mm256_sign_epi8(b, a));
            sums = _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, ones));
        }
    }
    cast::<_, [i32; 8]>(sums).iter().sum()
}

#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
fn dot_nibbles_vnni(code: &[[[i8; BLOCK]; 2]], nibbles: &[[i8; BLOCK]]) -> i32 {
    let (mask, mut sums) = (_mm512_set1_epi8(15), _mm512_setzero_si512());
    for (&[first, second], &block) in code.iter().zip(nibbles) {
        let high = _mm512_srli_epi16::<4>(cast(block));
        sums = _mm512_dpbusd_epi32(sums, _mm512_and_si512(cast(block), mask), cast(first));
        sums = _mm512_dpbusd_epi32(sums, _mm512_and_si512(high, mask), cast(second));
    }
    _mm512_reduce_add_epi32(sums)
}

#[target_feature(enable = "avx2")]
fn dot_nibbles_avx2(code: &[[[i8; BLOCK]; 2]], nibbles: &[[i8; BLOCK]]) -> i32 {
    let (mask, ones) = (_mm256_set1_epi8(15), _mm256_set1_epi16(1));
    let mut sums = _mm256_setzero_si256();
    for (&code, &block) in code.iter().zip(nibbles) {
        let ([a, b, c, d], [left, right]): ([__m256i; 4], [__m256i; 2]) = (cast(code), cast(block));
        let pairs = |bits, code| _mm256_maddubs_epi16(_mm256_and_si256(bits, mask), code);
        let low = _mm256_add_epi16(pairs(left, a), pairs(right, b));
        let (left, right) = (_mm256_srli_epi16::<4>(left), _mm256_srli_epi16::<4>(right));
        let high = _mm256_add_epi16(pairs(left, c), pairs(right, d));
        // Eight products reach 8 * 15 * 127 at most, which fits 16 bits.
        sums = _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_add_epi16(low, high), ones));
    }
    cast::<_, [i32; 8]>(sums).iter().sum()
}

#[target_feature(enable = "avx2")]
fn dot_floats_avx2(a: &[f32], b: &[f32]) -> f32 {
    dot_floats(a, b)
}

#[inline]
pub fn prefetch(address: *const i8) {
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
}
