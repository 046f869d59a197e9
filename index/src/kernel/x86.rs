//! The multiply instructions take one unsigned and one signed byte, so the products of codes move the
//! sign of `a` onto `b`. That is exact because codes never hold -128.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::portable::{BATCH, BLOCK, Batch, Block, Kernel, LANES, dot_of_tails};

pub fn available() -> impl Iterator<Item = Kernel> {
    let avx2 = is_x86_feature_detected!("avx2");
    let vnni = is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vnni");
    [
        (avx2 && vnni).then_some(Kernel {
            name: "avx512-vnni",
            codes: dot_codes_vnni,
            batch_of_codes: batch_of_codes_vnni,
            batch_of_nibbles: batch_of_nibbles_vnni,
            batch_of_bits: batch_of_bits_vnni,
            floats: dot_floats_avx512,
        }),
        avx2.then_some(Kernel {
            name: "avx2",
            codes: dot_codes_avx2,
            batch_of_codes: batch_of_codes_avx2,
            batch_of_nibbles: batch_of_nibbles_avx2,
            batch_of_bits: batch_of_bits_avx2,
            floats: dot_floats_avx2,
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
fn batch_of_codes_vnni(code: &[Block], rows: &Batch) -> [i32; BATCH] {
    let zero = _mm512_setzero_si512();
    let mut sums = [zero; BATCH];
    for (at, &a) in code.iter().enumerate() {
        let (signs, sizes) = (_mm512_movepi8_mask(cast(a)), _mm512_abs_epi8(cast(a)));
        for (sum, row) in sums.iter_mut().zip(rows) {
            let b = cast(row[at]);
            *sum = _mm512_dpbusd_epi32(*sum, sizes, _mm512_mask_sub_epi8(b, signs, zero, b));
        }
    }
    totals_of_wide(sums)
}

#[target_feature(enable = "avx2")]
fn batch_of_codes_avx2(code: &[Block], rows: &Batch) -> [i32; BATCH] {
    let (ones, mut sums) = (_mm256_set1_epi16(1), [_mm256_setzero_si256(); BATCH]);
    for (at, &block) in code.iter().enumerate() {
        let [a, b]: [__m256i; 2] = cast(block);
        let (size_of_a, size_of_b) = (_mm256_abs_epi8(a), _mm256_abs_epi8(b));
        for (sum, row) in sums.iter_mut().zip(rows) {
            let [left, right]: [__m256i; 2] = cast(row[at]);
            let left = _mm256_maddubs_epi16(size_of_a, _mm256_sign_epi8(left, a));
            let right = _mm256_maddubs_epi16(size_of_b, _mm256_sign_epi8(right, b));
            let both =
                _mm256_add_epi32(_mm256_madd_epi16(left, ones), _mm256_madd_epi16(right, ones));
            *sum = _mm256_add_epi32(*sum, both);
        }
    }
    totals(sums)
}

#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
fn batch_of_nibbles_vnni(code: &[[Block; 2]], rows: &Batch) -> [i32; BATCH] {
    let (mask, mut sums) = (_mm512_set1_epi8(15), [_mm512_setzero_si512(); BATCH]);
    for (at, &[first, second]) in code.iter().enumerate() {
        for (sum, row) in sums.iter_mut().zip(rows) {
            let (low, high) = (cast(row[at]), _mm512_srli_epi16::<4>(cast(row[at])));
            *sum = _mm512_dpbusd_epi32(*sum, _mm512_and_si512(low, mask), cast(first));
            *sum = _mm512_dpbusd_epi32(*sum, _mm512_and_si512(high, mask), cast(second));
        }
    }
    totals_of_wide(sums)
}

#[target_feature(enable = "avx2")]
fn batch_of_nibbles_avx2(code: &[[Block; 2]], rows: &Batch) -> [i32; BATCH] {
    let (mask, ones) = (_mm256_set1_epi8(15), _mm256_set1_epi16(1));
    let mut sums = [_mm256_setzero_si256(); BATCH];
    for (at, &code) in code.iter().enumerate() {
        let [first, second]: [[__m256i; 2]; 2] = cast(code);
        for (sum, row) in sums.iter_mut().zip(rows) {
            // Eight products reach 8 * 15 * 127 at most, which fits 16 bits.
            let mut pairs = _mm256_setzero_si256();
            for (half, low) in cast::<_, [__m256i; 2]>(row[at]).into_iter().enumerate() {
                let high = _mm256_srli_epi16::<4>(low);
                let low = _mm256_maddubs_epi16(_mm256_and_si256(low, mask), first[half]);
                let high = _mm256_maddubs_epi16(_mm256_and_si256(high, mask), second[half]);
                pairs = _mm256_add_epi16(pairs, _mm256_add_epi16(low, high));
            }
            *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(pairs, ones));
        }
    }
    totals(sums)
}

#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
fn batch_of_bits_vnni(code: &[Block], rows: &Batch) -> [i32; BATCH] {
    let mut sums = [_mm512_setzero_si512(); BATCH];
    for (nibble, parts) in code.chunks(4).enumerate() {
        let (shift, mut bits) = (_mm_cvtsi32_si128(nibble as i32 % 2 * 4), sums);
        for (bits, row) in bits.iter_mut().zip(rows) {
            *bits = _mm512_srl_epi16(cast(row[nibble / 2]), shift);
        }
        let mut mask = _mm512_set1_epi8(1);
        for &part in parts {
            for (sum, bits) in sums.iter_mut().zip(bits) {
                *sum = _mm512_dpbusd_epi32(*sum, _mm512_and_si512(bits, mask), cast(part));
            }
            mask = _mm512_add_epi8(mask, mask);
        }
    }
    totals_of_wide(sums)
}

#[target_feature(enable = "avx2")]
fn batch_of_bits_avx2(code: &[Block], rows: &Batch) -> [i32; BATCH] {
    let (ones, mut sums) = (_mm256_set1_epi16(1), [_mm256_setzero_si256(); BATCH]);
    for (nibble, parts) in code.chunks(4).enumerate() {
        let shift = _mm_cvtsi32_si128(nibble as i32 % 2 * 4);
        for (sum, row) in sums.iter_mut().zip(rows) {
            let [left, right]: [__m256i; 2] = cast(row[nibble / 2]);
            let bits = [_mm256_srl_epi16(left, shift), _mm256_srl_epi16(right, shift)];
            // The sixteen products reach 4 * 15 * 127 at most, which fits 16 bits.
            let (mut mask, mut pairs) = (_mm256_set1_epi8(1), _mm256_setzero_si256());
            for &part in parts {
                for (bits, part) in bits.into_iter().zip(cast::<_, [__m256i; 2]>(part)) {
                    let more = _mm256_maddubs_epi16(_mm256_and_si256(bits, mask), part);
                    pairs = _mm256_add_epi16(pairs, more);
                }
                mask = _mm256_add_epi8(mask, mask);
            }
            *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(pairs, ones));
        }
    }
    totals(sums)
}

#[inline]
#[target_feature(enable = "avx512f")]
fn totals_of_wide(sums: [__m512i; BATCH]) -> [i32; BATCH] {
    let mut halves = [_mm256_setzero_si256(); BATCH];
    for (half, sum) in halves.iter_mut().zip(sums) {
        *half = _mm256_add_epi32(_mm512_castsi512_si256(sum), _mm512_extracti64x4_epi64::<1>(sum));
    }
    totals(halves)
}

/// The sum of each one's lanes, in a third of the steps that they would take one by one.
#[inline]
#[target_feature(enable = "avx2")]
fn totals([a, b, c, d, e, f, g, h]: [__m256i; BATCH]) -> [i32; BATCH] {
    let first = _mm256_hadd_epi32(_mm256_hadd_epi32(a, b), _mm256_hadd_epi32(c, d));
    let second = _mm256_hadd_epi32(_mm256_hadd_epi32(e, f), _mm256_hadd_epi32(g, h));
    let low = _mm256_permute2x128_si256::<0x20>(first, second);
    cast(_mm256_add_epi32(low, _mm256_permute2x128_si256::<0x31>(first, second)))
}

#[target_feature(enable = "avx2")]
fn dot_floats_avx2(a: &[f32], b: &[f32]) -> f32 {
    let mut sums = [_mm256_setzero_ps(); 4];
    for (&a, &b) in a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0) {
        let (a, b): ([__m256; 4], [__m256; 4]) = (cast(a), cast(b));
        for ((sum, a), b) in sums.iter_mut().zip(a).zip(b) {
            *sum = _mm256_add_ps(*sum, _mm256_mul_ps(a, b));
        }
    }
    let halves = [_mm256_add_ps(sums[0], sums[2]), _mm256_add_ps(sums[1], sums[3])];
    total_of_floats(halves) + dot_of_tails(a, b)
}

#[target_feature(enable = "avx512f")]
fn dot_floats_avx512(a: &[f32], b: &[f32]) -> f32 {
    let mut sums = [_mm512_setzero_ps(); 2];
    for (&a, &b) in a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0) {
        let (a, b): ([__m512; 2], [__m512; 2]) = (cast(a), cast(b));
        for ((sum, a), b) in sums.iter_mut().zip(a).zip(b) {
            *sum = _mm512_add_ps(*sum, _mm512_mul_ps(a, b));
        }
    }
    total_of_floats(cast(_mm512_add_ps(sums[0], sums[1]))) + dot_of_tails(a, b)
}

/// By halves, as the portable kernel adds.
#[inline]
#[target_feature(enable = "avx2")]
fn total_of_floats([low, high]: [__m256; 2]) -> f32 {
    let [low, high]: [__m128; 2] = cast(_mm256_add_ps(low, high));
    let [a, b, c, d]: [f32; 4] = cast(_mm_add_ps(low, high));
    (a + c) + (b + d)
}

#[inline]
pub fn prefetch(address: *const i8) {
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
}
