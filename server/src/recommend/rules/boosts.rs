//! Boosts: factors on the scores of the rows that pass a filter.

use std::sync::Arc;

use nextup_index::Hit;

use crate::store::RowSet;

/// What a score of 0 counts as, so that a boost moves it too.
const NEXT_TO_NOTHING: f32 = 1e-20;
const MOST_TIERS: usize = 6;

#[derive(Clone, Default)]
pub struct Boosts {
    each: Vec<(Arc<RowSet>, f32)>,
    /// All rows by the product of their factors, the lowest first. Past the limit, near products
    /// share a tier, under the larger one.
    tiers: Vec<(Arc<RowSet>, f32)>,
}

impl Boosts {
    /// The most row sets that so many boosts add to these.
    pub fn row_sets_with(&self, more: usize) -> usize {
        let tiers = self.tiers.len().max(1).saturating_mul(1 << more.min(MOST_TIERS));
        if more == 0 { 0 } else { more + tiers.min(2 * MOST_TIERS) }
    }

    /// Among so many rows in all.
    pub fn add(&mut self, boosted: RowSet, factor: f32, rows: u32) {
        let mut before = std::mem::take(&mut self.tiers);
        before.extend(before.is_empty().then(|| (Arc::new(RowSet::first(rows)), 1.0)));
        let mut tiers = Vec::new();
        for (tier, product) in before {
            let tier = Arc::unwrap_or_clone(tier);
            tiers.push((tier.clone().and(&boosted), times(product, factor)));
            tiers.push((tier.without(&boosted), product));
        }
        tiers.retain(|(tier, _)| !tier.is_empty());
        tiers.sort_by(|a, b| a.1.total_cmp(&b.1));
        loop {
            let gaps = (1..tiers.len()).map(|at| (tiers[at].1 / tiers[at - 1].1, at));
            match gaps.min_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((gap, at)) if gap == 1.0 || tiers.len() > MOST_TIERS => {
                    let (upper, product) = tiers.remove(at);
                    tiers[at - 1] = (upper.or(&tiers[at - 1].0), product);
                }
                _ => break,
            }
        }
        self.tiers = tiers.into_iter().map(|(tier, product)| (Arc::new(tier), product)).collect();
        self.each.push((Arc::new(boosted), factor));
    }

    pub fn is_empty(&self) -> bool {
        self.each.is_empty()
    }

    /// The product of those that apply.
    pub fn factor(&self, row: u32) -> f32 {
        let applying = self.each.iter().filter(|(rows, _)| rows.contains(row));
        applying.fold(1.0, |product, (_, factor)| times(product, *factor))
    }

    pub fn apply(&self, Hit { row, score }: Hit, least_score: f32) -> Hit {
        Hit { row, score: boosted(score, self.factor(row), least_score) }
    }

    /// The lowest tier above `searched` whose factor takes `score` past `bar`.
    pub fn first_tier_past(
        &self,
        searched: usize,
        score: f32,
        bar: f32,
        least_score: f32,
    ) -> Option<usize> {
        (searched + 1..self.tiers.len())
            .find(|&at| boosted(score, self.tiers[at].1, least_score) > bar)
    }

    /// The rows of that tier, and of all above it.
    pub fn rows_from(&self, tier: usize) -> RowSet {
        self.tiers.iter().skip(tier).fold(RowSet::default(), |all, (rows, _)| all.or(rows))
    }
}

fn times(product: f32, factor: f32) -> f32 {
    (product * factor).clamp(1e-18, 1e18)
}

/// A factor over 1 lifts any score: a negative one is divided by it, and one under `least_score`
/// gains as much as that would.
fn boosted(score: f32, factor: f32, least_score: f32) -> f32 {
    let boosted = match score {
        ..0.0 => score / factor,
        _ if factor > 1.0 && score < least_score => score + (factor - 1.0) * least_score,
        0.0 => (factor - 1.0) * NEXT_TO_NOTHING,
        _ => score * factor,
    };
    boosted.clamp(f32::MIN, f32::MAX)
}
