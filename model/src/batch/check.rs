//! Compares a GPU's results with the CPU's.

use super::batched::{IndexedOutputs, Output};
use crate::Precision;

/// With fewer, a GPU would wait for the CPU to check three.
const MANY_INPUTS: usize = 512;
/// The CPU computes the inputs that a GPU fails on, as long as only one in so many does.
const INPUTS_PER_FAILURE: usize = 100;

/// Which of a graph's runs on a GPU are checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checks {
    /// For results that are stored.
    EveryRun,
    /// For requests: every run, unless checks would take over a tenth of the time.
    WhileCheap,
}

/// Which of the inputs, sorted by length, to check: a random one, and of many also the first and last.
pub fn sample(inputs: usize) -> Vec<usize> {
    match inputs {
        0 => Vec::new(),
        1..MANY_INPUTS => vec![rand::random_range(0..inputs)],
        _ => vec![0, rand::random_range(1..inputs - 1), inputs - 1],
    }
}

/// The distance over the length of `expected`. As in a bundle's reference cases, the error of a
/// single score under 1 counts as it is.
fn error(found: &[f32], expected: &[f32]) -> f32 {
    if found.len() != expected.len() {
        return f32::INFINITY;
    }
    let squares = found.iter().zip(expected).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2));
    let length = expected.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
    let least = if expected.len() == 1 { 1.0 } else { 1e-6 };
    (squares.sum::<f64>().sqrt() / length.max(least)) as f32
}

/// A cosine of 0.999 is an error of 0.045. Noise has one of about 1.4.
fn tolerance(precision: Precision) -> f32 {
    match precision {
        Precision::Fp32 => 1e-3,
        Precision::Fp16 => 0.045,
        Precision::Int8 => 0.25,
    }
}

/// The comparisons of one graph, run after run. Its errors say how the GPU is wrong.
pub struct GpuCheck {
    precision: Precision,
    inputs: usize,
    failures: usize,
    pub run: Run,
}

#[derive(Default)]
pub struct Run {
    /// Sorted by index.
    pub done: IndexedOutputs,
    pub checked: u64,
    pub largest_error: f32,
}

impl GpuCheck {
    pub fn new(precision: Precision) -> Self {
        Self { precision, inputs: 0, failures: 0, run: Run::default() }
    }

    pub fn begin(&mut self, mut done: IndexedOutputs) {
        done.sort_by_key(|&(at, _)| at);
        self.inputs += done.len();
        self.run = Run { done, ..Run::default() };
    }

    pub fn has_failed_on(&self, index: usize) -> bool {
        self.position(index).is_some_and(|at| self.run.done[at].1.is_err())
    }

    fn position(&self, index: usize) -> Option<usize> {
        self.run.done.binary_search_by_key(&index, |&(at, _)| at).ok()
    }

    /// Where either device has failed on an input, the CPU's outcome replaces the GPU's.
    pub fn compare(&mut self, index: usize, on_cpu: Output) -> Result<(), String> {
        let Some(at) = self.position(index) else { return Ok(()) };
        let advice = match self.precision {
            Precision::Fp32 => "",
            _ => ". If the card is sound, try --precision fp32",
        };
        match (&self.run.done[at].1, &on_cpu) {
            (Ok(found), Ok(expected)) => {
                let (error, allowed) = (error(found, expected), tolerance(self.precision));
                (self.run.checked, self.run.largest_error) =
                    (self.run.checked + 1, self.run.largest_error.max(error));
                if error <= allowed {
                    return Ok(());
                }
                let precision = self.precision;
                return Err(format!(
                    "a result differs from the CPU's by {error:.3} of its length, and {precision} \
                     allows {allowed}{advice}"
                ));
            }
            (Err(cause), Ok(_)) => {
                self.failures += 1;
                if self.failures > 1 + self.inputs / INPUTS_PER_FAILURE {
                    return Err(format!("it fails on inputs that the CPU computes: {cause}"));
                }
            }
            (_, Err(_)) => {}
        }
        self.run.done[at].1 = on_cpu;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    fn agrees(precision: Precision, found: &[f32], expected: &[f32]) -> bool {
        let mut check = GpuCheck::new(precision);
        check.begin(vec![(7, Ok(found.to_vec()))]);
        check.compare(7, Ok(expected.to_vec())).is_ok()
    }

    #[test]
    fn rounding_passes_and_a_wrong_direction_length_or_width_does_not() {
        let expected = [3.0, 4.0];
        assert!(agrees(Precision::Fp32, &[3.001, 4.0], &expected));
        assert!(!agrees(Precision::Fp32, &[3.01, 4.0], &expected));
        assert!(agrees(Precision::Fp16, &[3.1, 4.0], &expected));
        for wrong in [&[4.0, 3.0][..], &[6.0, 8.0], &[0.0, 0.0], &[3.0], &[f32::MAX, 4.0]] {
            assert!(!agrees(Precision::Int8, wrong, &expected), "{wrong:?}");
        }
        assert!(!agrees(Precision::Fp32, &[0.0, 0.0], &[3e-4, 4e-4]));
        assert!(agrees(Precision::Fp32, &[1e-5], &[-1e-5]));
    }

    #[test]
    fn the_cpu_stands_in_for_rare_failures_and_many_condemn_the_gpu() {
        let failure = |input| Err(Error::NotFinite { input });
        let mut check = GpuCheck::new(Precision::Fp16);
        // The allowance comes from the runs before, since this one alone is too small for it.
        check.begin((0..100).map(|at| (at, Ok(vec![1.0]))).collect());
        let done = (0..6).map(|at| (at, if at < 4 { failure(at) } else { Ok(vec![1.0]) }));
        check.begin(done.rev().collect());
        // An input that both fail on is at fault itself, and so is one that only the CPU refuses.
        for index in [0, 5] {
            check.compare(index, failure(index)).unwrap();
            assert!(check.has_failed_on(index));
        }
        for index in [1, 2] {
            check.compare(index, Ok(vec![2.0])).unwrap();
            assert_eq!(check.run.done[index].1.as_ref().unwrap(), &[2.0]);
        }
        assert!(check.compare(3, Ok(vec![2.0])).unwrap_err().contains("NaN"));
    }

    #[test]
    fn every_run_has_a_sample_and_a_large_ones_has_both_ends() {
        assert_eq!((sample(0), sample(1)), (vec![], vec![0]));
        assert!(matches!(sample(1000)[..], [0, 1..999, 999]));
    }
}
