//! Decides which inputs share a batch.

use crate::Precision;
use crate::onnx::GraphFile;

/// A batch's padded positions, over its real ones.
const MOST_PADDING: f64 = 1.1;
/// A batch this small takes less time than starting another one, however much is padding.
const SMALL_BATCH_POSITIONS: usize = 2048;

/// Which inputs a graph can run together without changing their results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batching {
    Any,
    /// Padding changes the last bits of a sum, and rounding to int8 makes much more of that.
    EqualLengths,
    /// The graph scales a whole batch at once.
    Single,
}

impl Batching {
    pub fn of(graph: &GraphFile) -> Self {
        match (graph.mixes_inputs, graph.precision) {
            (true, _) => Self::Single,
            (false, Precision::Int8) => Self::EqualLengths,
            (false, _) => Self::Any,
        }
    }

    /// How many of the first inputs go into the next batch. They are sorted, the longest first.
    pub fn next_batch(self, mut lengths: impl Iterator<Item = usize>, most: usize) -> usize {
        let Some(longest) = lengths.next() else { return 0 };
        let (mut real, mut padded) = (longest, longest);
        let joins = |&length: &usize| {
            (real, padded) = (real + length, padded + longest);
            match self {
                Self::Any => {
                    padded <= SMALL_BATCH_POSITIONS || padded as f64 <= MOST_PADDING * real as f64
                }
                Self::EqualLengths => length == longest,
                Self::Single => false,
            }
        };
        1 + lengths.take(most.saturating_sub(1)).take_while(joins).count()
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn batches(batching: Batching, mut lengths: &[usize], positions: usize) -> Vec<&[usize]> {
        let next = || {
            let most = positions / lengths.first()?;
            lengths.split_off(..batching.next_batch(lengths.iter().copied(), most))
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn a_few_long_inputs_do_not_pad_all_the_others() {
        let mut rng = StdRng::seed_from_u64(1);
        let skewed = |_| 8 + (248.0 * rng.random::<f64>().powi(8)) as usize;
        let mut lengths = Vec::from_iter((0..4000).map(skewed));
        lengths.sort_by(|a, b| b.cmp(a));

        let found = batches(Batching::Any, &lengths, 65_536);
        let padded: usize = found.iter().map(|batch| batch[0] * batch.len()).sum();
        assert_eq!(found.concat(), lengths);
        assert!(padded * 100 <= lengths.iter().sum::<usize>() * 111, "{padded}");
        assert!(found.len() < 30, "{}", found.len());
    }

    #[test]
    fn small_batches_take_any_padding_unless_the_graph_forbids_it() {
        let lengths = [200, 9, 9, 9, 3];
        assert_eq!(batches(Batching::Any, &lengths, 800), [&lengths[..4], &[3]]);
        assert_eq!(
            batches(Batching::EqualLengths, &lengths, 18),
            [&[200][..], &[9, 9], &[9], &[3]]
        );
        assert_eq!(batches(Batching::Single, &lengths, 800).len(), 5);
    }
}
