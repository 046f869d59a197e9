//! A history as rows. However long it is, it takes two bits a row and a short list.

use crate::behavior::Visit;
use crate::recommend::vectors::mean;
use crate::serving::Overlay;
use crate::store::RowSet;

/// What an item weighs beside the one after it, for a user's recent interest.
pub const RECENT_DECAY: f64 = 0.5;
/// The same for a user's lasting interest.
pub const LASTING_DECAY: f64 = 0.9;
/// Of likes, and of dislikes. Earlier items are only seen, and add nothing to a score.
const USUAL_SCORED: usize = 64;
const MOST_SCORED: usize = 500;

/// An event of a history.
#[derive(Clone, Copy)]
pub struct Interaction {
    pub row: u32,
    /// Negative for a dislike.
    pub weight: f64,
    /// Unix milliseconds, or `NO_TIME`.
    pub time: i64,
}

#[derive(Clone, Copy)]
pub struct WeightedRow {
    pub row: u32,
    /// Negative for a dislike.
    pub weight: f64,
}

#[derive(Default)]
pub struct History {
    /// The latest first.
    pub entries: Vec<WeightedRow>,
    pub seen: RowSet,
    pub disliked: RowSet,
    /// That of the latest entry, if it has a time.
    pub visit: Option<Visit>,
}

impl Interaction {
    /// As a model takes it.
    pub fn weighted(self) -> (u32, f64) {
        (self.row, self.weight)
    }
}

/// The interactions that still count. A dislike undoes all that came before it on its item, and a
/// later like undoes the dislike.
pub fn latest_opinions(
    latest_first: impl Iterator<Item = Interaction>,
) -> impl Iterator<Item = Interaction> {
    latest_first.filter(still_counts())
}

/// The test of [`latest_opinions`], which must see every interaction, the latest first.
pub fn still_counts() -> impl FnMut(&Interaction) -> bool {
    let (mut liked, mut undone) = (RowSet::default(), RowSet::default());
    // Most histories are short and have no dislike, and a set takes a bit for every item there is.
    let mut lately_liked = Vec::new();
    move |&Interaction { row, weight, .. }| {
        if weight == 0.0 || undone.contains(row) {
            return false;
        }
        if weight < 0.0 || lately_liked.len() == MOST_SCORED {
            lately_liked.drain(..).for_each(|row| liked.insert(row));
        }
        if weight > 0.0 {
            lately_liked.push(row)
        } else {
            undone.insert(row)
        }
        weight > 0.0 || !liked.contains(row)
    }
}

impl History {
    /// From [`latest_opinions`]. It scores `count` of them, if that is more than usual.
    pub fn new(count: usize, latest_first: impl Iterator<Item = Interaction>) -> Self {
        let (mut history, mut left) =
            (Self::default(), [count.clamp(USUAL_SCORED, MOST_SCORED); 2]);
        for Interaction { row, weight, time } in latest_first {
            if history.entries.is_empty() {
                history.visit = Visit::ending_at(time);
            } else if let Some(visit) = &mut history.visit {
                visit.look_back(time);
            }
            history.seen.insert(row);
            if weight < 0.0 {
                history.disliked.insert(row);
            }
            let left = &mut left[usize::from(weight < 0.0)];
            if *left > 0 {
                *left -= 1;
                history.entries.push(WeightedRow { row, weight });
            }
        }
        history
    }

    pub fn likes(&self) -> impl Iterator<Item = WeightedRow> + Clone {
        self.entries.iter().copied().filter(|entry| entry.weight > 0.0)
    }

    /// With positive weights.
    pub fn dislikes(&self) -> impl Iterator<Item = WeightedRow> + Clone {
        let dislikes = self.entries.iter().filter(|entry| entry.weight < 0.0);
        dislikes.map(|&WeightedRow { row, weight }| WeightedRow { row, weight: -weight })
    }
}

/// Each entry weighs `decay` times as much as it would one step later. The latest must be first.
pub fn faded(entries: impl Iterator<Item = WeightedRow>, decay: f64) -> Vec<WeightedRow> {
    let fade = |(age, entry): (i32, WeightedRow)| WeightedRow {
        weight: entry.weight * decay.powi(age),
        ..entry
    };
    (0..).zip(entries).map(fade).collect()
}

/// The weighted mean of the entries' vectors, if any has one.
pub fn mean_vector(overlay: &Overlay, entries: &[WeightedRow]) -> Option<Vec<f32>> {
    mean(entries.iter().filter_map(|entry| Some((overlay.vector(entry.row)?, entry.weight))))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The weights that count, of one item's events. Both lists have the oldest first.
    fn standing(weights: &[f64]) -> Vec<f64> {
        let events = weights.iter().rev().map(|&weight| Interaction { row: 7, weight, time: 0 });
        let history = History::new(0, latest_opinions(events));
        assert_eq!(history.disliked.contains(7), history.dislikes().count() > 0);
        history.entries.iter().rev().map(|entry| entry.weight).collect()
    }

    #[test]
    fn the_latest_opinion_holds() {
        assert_eq!(standing(&[1.0, 2.0]), [1.0, 2.0]);
        assert_eq!(standing(&[1.0, -1.0, -2.0, 0.0]), [-2.0]);
        assert_eq!(standing(&[-1.0, 2.0]), [2.0]);
        assert_eq!(standing(&[1.0, -1.0, 2.0, 3.0]), [2.0, 3.0]);
    }
}
