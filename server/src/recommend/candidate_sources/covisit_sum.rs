//! The strategies `behavior` and `together`: the sum of the co-visits from the history to a row.

use anyhow::Result;
use nextup_index::Hit;
use rustc_hash::FxHashMap;

use super::source::{
    CandidateRequest, CandidateSource, Feature, FeatureKind, FeatureWriter, NEGATIVE_WEIGHT, best,
};
use crate::behavior::{Covisit, Relation};
use crate::recommend::context::ScoringContext;
use crate::recommend::query::{RECENT_DECAY, ResolvedQuery, WeightedRow, faded};

pub struct CovisitSum<'a> {
    scoring: ScoringContext<'a>,
    relation: Relation,
    strength: fn(&Covisit) -> f32,
    sums: FxHashMap<u32, f32>,
}

impl<'a> CovisitSum<'a> {
    pub const FEATURES: &'static [Feature] = &[Feature::new("covisits", FeatureKind::Behavior)];

    pub fn in_sequence(scoring: ScoringContext<'a>, query: &ResolvedQuery) -> Self {
        let entries = faded(query.history.entries.iter().copied(), RECENT_DECAY);
        Self::new(scoring, Relation::Sequence, Covisit::strength, &entries, query)
    }

    /// A log without baskets still shows what is visited close together.
    pub fn together(scoring: ScoringContext<'a>, query: &ResolvedQuery) -> Self {
        let is_in_baskets =
            |entry: &WeightedRow| scoring.covisits(Relation::Basket, entry.row).next().is_some();
        let has_baskets =
            !scoring.behavior.baskets.is_empty() || query.history.entries.iter().any(is_in_baskets);
        let relation = if has_baskets { Relation::Basket } else { Relation::Sequence };
        // In the order of rows, the sums do not depend on the history's, not even by rounding.
        let mut entries = query.history.entries.clone();
        entries.sort_by_key(|entry| entry.row);
        Self::new(scoring, relation, |covisit| covisit.forward + covisit.backward, &entries, query)
    }

    fn new(
        scoring: ScoringContext<'a>,
        relation: Relation,
        strength: fn(&Covisit) -> f32,
        entries: &[WeightedRow],
        query: &ResolvedQuery,
    ) -> Self {
        let negative =
            query.negative.iter().map(|entry| WeightedRow { weight: NEGATIVE_WEIGHT, ..*entry });
        let mut sums = FxHashMap::<u32, f32>::default();
        for WeightedRow { row, weight } in entries.iter().copied().chain(negative) {
            for covisit in scoring.covisits(relation, row) {
                *sums.entry(covisit.row).or_default() += weight as f32 * strength(&covisit);
            }
        }
        Self { scoring, relation, strength, sums }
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
        let covisits =
            self.scoring.covisits(self.relation, from).filter(|covisit| covisit.row == row);
        covisits.fold(0.0, |sum, covisit| sum + (self.strength)(&covisit))
    }
}
