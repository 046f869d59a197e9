//! Arithmetic on rows. It is inlined, so that it uses the vector instructions of its caller.

use multiversion::multiversion;

const LANES: usize = 16;
/// Smaller powers would lead to subnormal numbers, on which many processors are very slow.
const EXPONENT_LIMIT: f32 = 30.0;
const SHORTEST: f32 = 1e-6;

/// To about six digits. The standard one is a call, which keeps a loop from being vectorised.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding this rounds to an integer, which is then in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    let x = x.clamp(-EXPONENT_LIMIT, EXPONENT_LIMIT);
    let rounded = x * std::f32::consts::LOG2_E + ROUNDER;
    let rest = x - (rounded - ROUNDER) * std::f32::consts::LN_2;
    let tail = 1.0 / 24.0 + rest * (1.0 / 120.0 + rest * (1.0 / 720.0));
    let series = 1.0 + rest * (1.0 + rest * (0.5 + rest * (1.0 / 6.0 + rest * tail)));
    series * f32::from_bits(rounded.to_bits().wrapping_add(127) << 23)
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    2.0 * sigmoid(2.0 * x) - 1.0
}

/// The sum of `term(a, b)` over two rows whose length is a multiple of 16.
#[inline(always)]
pub fn sum_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let mut sums = [0.0; LANES];
    for (a, b) in a.as_chunks::<LANES>().0.iter().zip(b.as_chunks::<LANES>().0) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    sums.iter().sum()
}

#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_of(a, b, |a, b| a * b)
}

#[inline(always)]
pub fn add_scaled(sum: &mut [f32], row: &[f32], factor: f32) {
    for (sum, x) in sum.iter_mut().zip(row) {
        *sum += factor * x;
    }
}

#[inline(always)]
pub fn add_multiplied(sum: &mut [f32], a: &[f32], b: &[f32]) {
    for ((sum, a), b) in sum.iter_mut().zip(a).zip(b) {
        *sum += a * b;
    }
}

/// Gives each row the length 1, and notes the lengths that they had.
#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
pub fn normalize(rows: &mut [f32], width: usize, lengths: &mut Vec<f32>) {
    lengths.clear();
    for row in rows.chunks_exact_mut(width) {
        let length = dot(row, row).sqrt().max(SHORTEST);
        row.iter_mut().for_each(|x| *x *= length.recip());
        lengths.push(length);
    }
}

/// Turns the gradient of normalised rows into that of the rows as they were.
#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
pub fn normalize_backward(gradient: &mut [f32], units: &[f32], width: usize, lengths: &[f32]) {
    let rows = gradient.chunks_exact_mut(width).zip(units.chunks_exact(width));
    for ((gradient, unit), length) in rows.zip(lengths) {
        let along = dot(gradient, unit);
        for (slope, x) in gradient.iter_mut().zip(unit) {
            *slope = (*slope - along * x) * length.recip();
        }
    }
}

/// Which numbers are zeroed follows from the seed, so the backward pass needs no stored mask.
#[derive(Clone, Copy, Default)]
pub struct Dropout {
    pub rate: f32,
    pub seed: u32,
}

#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
pub fn drop_out(numbers: &mut [f32], dropout: Dropout) {
    let (threshold, gain) = ((dropout.rate * u32::MAX as f32) as u32, 1.0 / (1.0 - dropout.rate));
    let mut counter = dropout.seed;
    for x in numbers {
        counter = counter.wrapping_add(0x9e37_79b9);
        let mixed = (counter ^ counter >> 16).wrapping_mul(0x85eb_ca6b);
        let mixed = (mixed ^ mixed >> 13).wrapping_mul(0xc2b2_ae35);
        *x *= if mixed < threshold { 0.0 } else { gain };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_functions_agree_with_the_standard_ones() {
        for x in (-2900..2900).map(|step| step as f32 / 100.0) {
            assert!((exp(x) / x.exp() - 1.0).abs() < 3e-6, "{x}");
            assert!((tanh(x) - x.tanh()).abs() < 1e-6, "{x}");
        }
        assert!(exp(f32::NEG_INFINITY) < 1e-12 && sigmoid(f32::MAX) == 1.0);
    }

    #[test]
    fn dropout_zeroes_its_share_and_keeps_the_mean() {
        let mut numbers = vec![1.0; 10_000];
        drop_out(&mut numbers, Dropout { rate: 0.3, seed: 5 });
        assert!((2850..3150).contains(&numbers.iter().filter(|&&x| x == 0.0).count()));
        assert!((numbers.iter().sum::<f32>() / 10_000.0 - 1.0).abs() < 0.03);
    }
}
