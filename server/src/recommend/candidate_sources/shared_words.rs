//! The words, n-grams and attributes that rows share with a history, in any language.

use nextup_index::Hit;
use rustc_hash::FxHashMap;

use super::source::best;
use crate::recommend::query::WeightedRow;
use crate::serving::Overlay;
use crate::store::RowSet;
use crate::words::SketchQuery;

/// What a cosine of words is worth beside one of vectors, until a ranker is trained.
pub const WORDS_OVER_VECTORS: f32 = 1.5;
/// For each row that is wanted.
pub const CANDIDATES_EACH: usize = 3;
/// A weaker like adds nothing that matters to the recent interest.
const STRONGEST_LIKES: usize = 5;
/// So many times the candidates are compared by their whole sketches.
const COMPARED_EACH: usize = 3;
/// The postings that are read for each candidate, of the rarest terms.
const POSTINGS_EACH: usize = 128;
const MOST_POSTINGS: usize = 1 << 15;

pub struct SharedWords<'a> {
    overlay: &'a Overlay,
    query: SketchQuery,
}

impl<'a> SharedWords<'a> {
    /// The strongest like must be first.
    pub fn new(overlay: &'a Overlay, likes: &[WeightedRow]) -> Self {
        let strongest = likes.first().map_or(1.0, |like| like.weight.max(f64::MIN_POSITIVE));
        let sketch = |like: &WeightedRow| {
            Some((overlay.sketch(like.row)?, (like.weight / strongest) as f32))
        };
        let query = SketchQuery::new(likes.iter().take(STRONGEST_LIKES).filter_map(sketch));
        Self { overlay, query }
    }

    pub fn is_empty(&self) -> bool {
        self.query.terms().next().is_none()
    }

    /// With the strongest like, and with the weighted sum of all.
    pub fn cosines(&self, row: u32) -> [f32; 2] {
        self.overlay.sketch(row).map_or([0.0; 2], |sketch| self.query.cosines(sketch))
    }

    /// The best `count` among the rows that have the query's rarest terms. The work does not grow
    /// with the catalogue.
    pub fn candidates(&self, count: usize, eligible: &RowSet) -> Vec<u32> {
        let mut terms = Vec::from_iter(self.query.terms().map(|(hash, weight)| {
            let rows = self.overlay.rows_with_term(hash);
            (rows.size_hint().0 as f32 / weight, weight, rows)
        }));
        terms.sort_by(|a, b| a.0.total_cmp(&b.0));
        let postings =
            terms.into_iter().flat_map(|(_, weight, rows)| rows.map(move |row| (row, weight)));
        let mut sums = FxHashMap::<u32, f32>::default();
        for (row, weight) in postings.take((count * POSTINGS_EACH).min(MOST_POSTINGS)) {
            if eligible.contains(row) {
                *sums.entry(row).or_default() += weight;
            }
        }
        let hits = sums.into_iter().map(|(row, score)| Hit { row, score });
        let compared = |hit: Hit| Hit { score: self.cosines(hit.row)[1], ..hit };
        best(count, best(count * COMPARED_EACH, hits).map(compared)).map(|hit| hit.row).collect()
    }
}
