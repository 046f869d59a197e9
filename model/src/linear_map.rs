//! A linear map with an offset, fitted by ridge regression.

use nalgebra::DMatrix;

const PAIRS_AT_ONCE: usize = 256;
/// Of the mean of the Gram matrix's diagonal. It keeps a fit on few pairs from being wild.
const RIDGE: f32 = 1e-3;

/// A row of weights for each input, and then the offset.
pub struct LinearMap<'a> {
    pub weights: &'a [f32],
}

impl LinearMap<'_> {
    /// The weights that best turn each input into its output. `None` without a pair.
    pub fn fit<'p>(pairs: impl Iterator<Item = (&'p [f32], Vec<f32>)>) -> Option<Vec<f32>> {
        let mut pairs = pairs.peekable();
        let (inputs, outputs) = pairs.peek().map(|(from, to)| (from.len() + 1, to.len()))?;
        let (mut gram, mut sums) =
            (DMatrix::zeros(inputs, inputs), DMatrix::zeros(inputs, outputs));
        while pairs.peek().is_some() {
            let some = Vec::from_iter(pairs.by_ref().take(PAIRS_AT_ONCE));
            let from = DMatrix::from_fn(inputs, some.len(), |at, pair| {
                some[pair].0.get(at).copied().unwrap_or(1.0f32)
            });
            let to = DMatrix::from_fn(some.len(), outputs, |pair, at| some[pair].1[at]);
            gram.gemm(1.0, &from, &from.transpose(), 1.0);
            sums.gemm(1.0, &from, &to, 1.0);
        }
        let ridge = RIDGE * gram.trace() / inputs as f32;
        (0..inputs).for_each(|at| gram[(at, at)] += ridge);
        gram.cholesky()?.solve_mut(&mut sums);
        Some(sums.transpose().as_slice().to_vec())
    }

    /// `None` if the weights are not for an input of this width and so many outputs.
    pub fn apply(&self, input: &[f32], outputs: usize) -> Option<Vec<f32>> {
        (outputs > 0 && self.weights.len() == (input.len() + 1) * outputs).then(|| {
            let mut output = vec![0.0; outputs];
            for (x, weights) in input.iter().chain(&[1.0]).zip(self.weights.chunks_exact(outputs)) {
                output.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += x * weight);
            }
            output
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_is_recovered_from_its_pairs_and_refuses_another_width() {
        let inputs = Vec::from_iter((0..600).map(|n| [1, 2, 3].map(|k| ((n * k) as f32).sin())));
        let truth = |x: &[f32]| vec![2.0 * x[0] - x[2] + 0.5, x[1]];
        let weights = LinearMap::fit(inputs.iter().map(|x| (&x[..], truth(x)))).unwrap();
        let map = LinearMap { weights: &weights };
        let found = map.apply(&[1.0, -1.0, 0.5], 2).unwrap();
        assert!((found[0] - 2.0).abs() < 0.01 && (found[1] + 1.0).abs() < 0.01, "{found:?}");
        assert!(map.apply(&[1.0, -1.0], 2).is_none());
    }
}
