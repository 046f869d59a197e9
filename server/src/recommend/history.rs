//! A history as rows. However long it is, it takes two bits a row and a short list.

use nextup_index::Metric;

use crate::serving::Overlay;
use crate::store::RowSet;

/// What an item weighs beside the one after it.
pub const RECENCY: f64 = 0.5;
/// The same for a user's lasting taste.
pub const PERSISTENCE: f64 = 0.9;
/// Of likes, and of dislikes. Earlier items are only seen, and add nothing to a score.
const REMEMBERED: usize = 64;
const MOST_REMEMBERED: usize = 500;

#[derive(Clone, Copy)]
pub struct HistoryEntry {
    pub row: u32,
    /// Negative for a dislike.
    pub weight: f64,
}

#[derive(Default)]
pub struct History {
    /// The latest first.
    pub entries: Vec<HistoryEntry>,
    pub seen: RowSet,
    /// The rows whose latest event is a dislike.
    pub disliked: RowSet,
    /// How many of the entries are likes, and dislikes.
    remembered: [usize; 2],
}

impl History {
    /// From rows and weights, the latest first. It remembers `count` of them, if that is more than usual.
    pub fn remembering(count: usize, latest_first: impl IntoIterator<Item = (u32, f64)>) -> Self {
        let (mut history, most) = (Self::default(), count.clamp(REMEMBERED, MOST_REMEMBERED));
        latest_first.into_iter().for_each(|(row, weight)| history.push_earlier(row, weight, most));
        history
    }

    /// Adds what came before everything so far. A dislike undoes earlier likes of its item.
    fn push_earlier(&mut self, row: u32, weight: f64, most: usize) {
        if weight == 0.0 || self.disliked.contains(row) {
            return;
        }
        if weight < 0.0 && !self.seen.contains(row) {
            self.disliked.insert(row);
        }
        self.seen.insert(row);
        let remembered = &mut self.remembered[usize::from(weight < 0.0)];
        if *remembered < most {
            *remembered += 1;
            self.entries.push(HistoryEntry { row, weight });
        }
    }

    pub fn likes(&self) -> impl Iterator<Item = HistoryEntry> + Clone {
        self.entries.iter().copied().filter(|entry| entry.weight > 0.0)
    }

    pub fn dislikes(&self) -> impl Iterator<Item = HistoryEntry> + Clone {
        self.entries.iter().copied().filter(|entry| entry.weight < 0.0)
    }
}

/// Each entry weighs `decay` times as much as it would one step later. The latest must be first.
pub fn faded(entries: impl Iterator<Item = HistoryEntry>, decay: f64) -> Vec<HistoryEntry> {
    let fade = |(age, entry): (i32, HistoryEntry)| HistoryEntry {
        weight: entry.weight * decay.powi(age),
        ..entry
    };
    (0..).zip(entries).map(fade).collect()
}

/// The weighted mean of the entries' vectors, if any has one.
pub fn mean_vector(overlay: &Overlay, entries: &[HistoryEntry]) -> Option<Vec<f32>> {
    mean(entries.iter().filter_map(|entry| Some((overlay.vector(entry.row)?, entry.weight))))
}

/// The weighted mean of the parts, which under cosine count as directions. `None` if it is zero.
pub fn combine(metric: Metric, parts: &[(&[f32], f64)]) -> Option<Vec<f32>> {
    let scaled = parts.iter().filter_map(|&(part, weight)| {
        let length = Some(length(part)).filter(|&length| length > 0.0)?;
        Some((part, if metric == Metric::Cosine { weight / length } else { weight }))
    });
    mean(scaled).filter(|query| length(query) > 0.0)
}

/// `vector` at another length. `None` if it has no direction.
pub fn with_length(vector: &[f32], wanted: f32) -> Option<Vec<f32>> {
    let factor = f64::from(wanted) / Some(length(vector)).filter(|&length| length > 0.0)?;
    Some(vector.iter().map(|&x| (f64::from(x) * factor) as f32).collect())
}

fn length(vector: &[f32]) -> f64 {
    vector.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt()
}

fn mean<'a>(weighted: impl Iterator<Item = (&'a [f32], f64)>) -> Option<Vec<f32>> {
    let (mut sums, mut total) = (Vec::new(), 0.0);
    for (vector, weight) in weighted {
        sums.resize(vector.len(), 0.0);
        sums.iter_mut().zip(vector).for_each(|(sum, &x)| *sum += weight * f64::from(x));
        total += weight.abs();
    }
    (total > 0.0).then(|| sums.iter().map(|sum| (sum / total) as f32).collect())
}
