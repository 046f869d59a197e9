//! Which events of a history a user tower is given.

use std::collections::{HashSet, VecDeque};

use crate::bundle::{HistoryOrder, HistorySpec, Keep};

/// A row and its weight, which is negative for a dislike.
pub type WeightedRow = (u32, f64);

/// A dislike undoes the earlier likes of its item.
pub fn standing(
    latest_first: impl Iterator<Item = WeightedRow>,
) -> impl Iterator<Item = WeightedRow> {
    let mut disliked = HashSet::new();
    latest_first.filter(move |&(row, weight)| {
        if weight < 0.0 { disliked.insert(row) } else { weight > 0.0 && !disliked.contains(&row) }
    })
}

impl HistorySpec {
    /// The likes that are kept, in the order in which they are fed.
    pub(crate) fn select(
        &self,
        latest_first: impl Iterator<Item = WeightedRow>,
    ) -> Vec<WeightedRow> {
        let mut kept = VecDeque::new();
        for like in standing(latest_first).filter(|&(_, weight)| weight > 0.0) {
            if kept.len() == self.length {
                match self.keep {
                    Keep::Last => break,
                    Keep::First => kept.pop_back(),
                };
            }
            kept.push_front(like);
        }
        match self.order {
            HistoryOrder::OldestFirst => kept.into(),
            HistoryOrder::NewestFirst => kept.into_iter().rev().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_history_keeps_its_first_or_last_likes_in_either_order() {
        let oldest_first = [(9, 1.0), (1, 1.0), (2, 1.0), (8, 0.0), (3, 2.0), (9, -1.0), (4, 1.0)];
        let rows = |keys: &str| {
            let spec: HistorySpec = toml::from_str(keys).unwrap();
            Vec::from_iter(spec.select(oldest_first.into_iter().rev()).iter().map(|like| like.0))
        };
        assert_eq!(rows("length = 3"), [2, 3, 4]);
        assert_eq!(rows("length = 3\nkeep = 'first'"), [1, 2, 3]);
        assert_eq!(rows("length = 9\norder = 'newest-first'"), [4, 3, 2, 1]);
    }
}
