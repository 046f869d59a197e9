//! What rows are scored with.

use nextup_index::{Beam, Effort, Hit, Top};
use nextup_model::{Model, Towers};

use crate::behavior::{Behavior, Covisit, Live, Relation};
use crate::generation::Blend;
use crate::serving::Overlay;
use crate::store::RowSet;

/// So many rows are sorted sooner than they are met on the popular list.
const FEW_TO_SORT: usize = 4096;

/// A server uses the generation's own tables and blend. An evaluation brings others, which lack
/// its held-out events.
#[derive(Clone, Copy)]
pub struct ScoringContext<'a> {
    pub overlay: &'a Overlay,
    pub towers: Option<&'a Towers>,
    pub behavior: &'a Behavior,
    pub live: &'a Live,
    pub blend: &'a Blend,
}

impl<'a> ScoringContext<'a> {
    pub fn of(overlay: &'a Overlay, towers: Option<&'a Towers>) -> Self {
        let generation = overlay.generation();
        let (behavior, blend) = (&generation.behavior, &generation.manifest.blend);
        Self { overlay, towers, behavior, live: overlay.live(), blend }
    }

    /// Those of all events. A row may come twice, and then its strengths add up.
    pub fn covisits(self, relation: Relation, from: u32) -> impl Iterator<Item = Covisit> + 'a {
        let built = self.behavior.table(relation).of(from).iter().copied();
        built.chain(self.behavior.added_covisits(self.live, relation, from))
    }

    pub fn model(self) -> Model<'a> {
        self.overlay.generation().model(self.towers)
    }

    /// The first `count` of `rows` by the generation's popularity.
    pub fn most_popular(self, rows: &RowSet, count: usize) -> Vec<u32> {
        let (popularity, mut top) = (|row| self.behavior.popularity(row), Top::new(count));
        if count > 0 && rows.count() <= FEW_TO_SORT {
            rows.iter().for_each(|row| top.offer(Hit { row, score: popularity(row).score() }));
            return top.into_best_first().into_iter().map(|hit| hit.row).collect();
        }
        let visited = self.behavior.popular_rows.iter().copied().filter(|&row| rows.contains(row));
        let others = self.overlay.shuffled_rows().filter(|&row| rows.contains(row));
        visited.chain(others.filter(|&row| popularity(row).count == 0.0)).take(count).collect()
    }

    /// The `count` rows of `eligible` that are nearest to `query`.
    pub fn nearest(
        self,
        query: &[f32],
        count: usize,
        eligible: &RowSet,
        is_exact: bool,
    ) -> Result<Vec<u32>, nextup_index::Error> {
        let effort = if is_exact { Effort::Exact } else { Effort::Auto(self.beam()) };
        self.search(query, count, effort, eligible)
    }

    /// The same for candidates, of which a few may be missed.
    pub fn roughly_nearest(
        self,
        query: &[f32],
        count: usize,
        eligible: &RowSet,
    ) -> Result<Vec<u32>, nextup_index::Error> {
        self.search(query, count, Effort::Rough { beam: self.beam(), sought: count }, eligible)
    }

    fn search(
        self,
        query: &[f32],
        count: usize,
        effort: Effort,
        eligible: &RowSet,
    ) -> Result<Vec<u32>, nextup_index::Error> {
        let hits = self.overlay.search(query, count, effort, eligible)?;
        Ok(hits.into_iter().map(|hit| hit.row).collect())
    }

    fn beam(self) -> Beam {
        self.overlay.generation().manifest.summary.beam()
    }
}
