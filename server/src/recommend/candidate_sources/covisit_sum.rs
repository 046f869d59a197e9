//! The strategies `behavior` and `together`: the sum of the co-visits from the history to a row.

use anyhow::Result;
use nextup_index::Hit;
use rustc_hash::FxHashMap;

use super::source::{
    CandidateRequest, CandidateSource, Feature, FeatureKind, FeatureWriter, NEGATIVE_WEIGHT, best,
};
use crate::behavior::{Behavior, Covisit, CovisitTable};
use crate::recommend::query::{RECENT_DECAY, ResolvedQuery, WeightedRow, faded};

pub struct CovisitSum<'a> {
    table: &'a CovisitTable,
    strength: fn(&Covisit) -> f32,
    sums: FxHashMap<u32, f32>,
}

impl<'a> CovisitSum<'a> {
    pub const FEATURES: &'static [Feature] = &[Feature::new("covisits", FeatureKind::Behavior)];

    pub fn in_sequence(behavior: &'a Behavior, query: &ResolvedQuery) -> Self {
        let entries = faded(query.history.entries.iter().copied(), RECENT_DECAY);
        Self::new(&behavior.sequences, Covisit::strength, &entries, query)
    }

    /// A log without baskets still shows what is visited close together.
    pub fn together(behavior: &'a Behavior, query: &ResolvedQuery) -> Self {
        let table =
            if behavior.baskets.is_empty() { &behavior.sequences } else { &behavior.baskets };
        // In the order of rows, the sums do not depend on the history's, not even by rounding.
        let mut entries = query.history.entries.clone();
        entries.sort_by_key(|entry| entry.row);
        Self::new(table, |covisit| covisit.forward + covisit.backward, &entries, query)
    }

    fn new(
        table: &'a CovisitTable,
        strength: fn(&Covisit) -> f32,
        entries: &[WeightedRow],
        query: &ResolvedQuery,
    ) -> Self {
        let negative =
            query.negative.iter().map(|entry| WeightedRow { weight: NEGATIVE_WEIGHT, ..*entry });
        let mut sums = FxHashMap::<u32, f32>::default();
        for WeightedRow { row, weight } in entries.iter().copied().chain(negative) {
            for covisit in table.of(row) {
                *sums.entry(covisit.row).or_default() += weight as f32 * strength(covisit);
            }
        }
        Self { table, strength, sums }
    }

    /// 0 where dislikes outweigh the likes.
    pub fn score(&self, row: u32) -> f32 {
        self.sums.get(&row).map_or(0.0, |sum| sum.max(0.0))
    }

    /// The best first.
    pub fn best(&self, count: usize, allowed: impl Fn(u32) -> bool) -> Vec<u32> {
        let hits = self.sums.iter().map(|(&row, &score)| Hit { row, score });
        best(count, hits.filter(|hit| allowed(hit.row))).map(|hit| hit.row).collect()
    }
}

impl CandidateSource for CovisitSum<'_> {
    fn candidates(
        &self,
        CandidateRequest { count, eligible, .. }: CandidateRequest,
    ) -> Result<Vec<u32>> {
        Ok(self.best(count, |row| eligible.contains(row)))
    }

    fn covers(&self, row: u32) -> bool {
        self.score(row) > 0.0
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        rows.fill(|row| [self.score(row)])
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn covisitation(&self, from: u32, row: u32) -> f32 {
        self.table.between(from, row).map_or(0.0, self.strength)
    }
}
