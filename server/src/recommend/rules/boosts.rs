//! `boost`: factors on the scores of the rows that pass a filter.

use nextup_index::Hit;

use crate::filter::Filter;
use crate::serving::Overlay;
use crate::store::RowSet;

/// What a score of 0 counts as, so that a boost moves it too.
const NEXT_TO_NOTHING: f32 = 1e-20;

#[derive(Default)]
pub struct Boosts(Vec<(RowSet, f32)>);

impl Boosts {
    pub fn new(overlay: &Overlay, boosts: &[(Filter, f32)]) -> Self {
        Self(boosts.iter().map(|(filter, factor)| (overlay.select(filter), *factor)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The product of those that apply.
    pub fn factor(&self, row: u32) -> f32 {
        let applying = self.0.iter().filter(|(rows, _)| rows.contains(row));
        applying.fold(1.0, |product, (_, factor)| (product * factor).clamp(1e-18, 1e18))
    }

    /// A factor over 1 lifts any score: a negative one is divided by it, and one under
    /// `least_score` gains as much as that would.
    pub fn apply(&self, Hit { row, score }: Hit, least_score: f32) -> Hit {
        let factor = self.factor(row);
        let boosted = match score {
            ..0.0 => score / factor,
            _ if factor > 1.0 && score < least_score => score + (factor - 1.0) * least_score,
            0.0 => (factor - 1.0) * NEXT_TO_NOTHING,
            _ => score * factor,
        };
        Hit { row, score: boosted.clamp(f32::MIN, f32::MAX) }
    }

    /// For each boost, the eligible rows on the side that it favours. Unboosted, they might not be
    /// among the candidates.
    pub fn favoured(&self, eligible: &RowSet) -> impl Iterator<Item = RowSet> {
        self.0.iter().map(|(rows, factor)| {
            if *factor > 1.0 { eligible.clone().and(rows) } else { eligible.clone().without(rows) }
        })
    }
}
