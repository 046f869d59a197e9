//! Boosts: factors on the scores of the rows that pass a filter.

use std::sync::Arc;

use nextup_index::Hit;

use crate::store::RowSet;

/// What a score of 0 counts as, so that a boost moves it too.
const NEXT_TO_NOTHING: f32 = 1e-20;
const MOST_TIERS: usize = 8;

#[derive(Clone, Default)]
pub struct Boosts {
    each: Vec<(Arc<RowSet>, f32)>,
    /// All rows by the product of their factors, the lowest first.
    tiers: Vec<Tier>,
    /// How many have a factor over 1.
    pub lifted_rows: usize,
}

/// Past the limit on tiers, near products share one.
#[derive(Clone)]
struct Tier {
    rows: Arc<RowSet>,
    least: f32,
    most: f32,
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
        let all = || Tier { rows: Arc::new(RowSet::first(rows)), least: 1.0, most: 1.0 };
        before.extend(before.is_empty().then(all));
        let mut tiers = Vec::new();
        for Tier { rows, least, most } in before {
            let rows = Arc::unwrap_or_clone(rows);
            let inside = Arc::new(rows.clone().and(&boosted));
            tiers.push(Tier {
                rows: inside,
                least: times(least, factor),
                most: times(most, factor),
            });
            tiers.push(Tier { rows: Arc::new(rows.without(&boosted)), least, most });
        }
        tiers.retain(|tier| !tier.rows.is_empty());
        tiers.sort_by(|a, b| a.most.total_cmp(&b.most));
        loop {
            let spread = |at: usize| tiers[at].most / tiers[at - 1].least.min(tiers[at].least);
            match (1..tiers.len()).map(|at| (spread(at), at)).min_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((spread, at)) if spread == 1.0 || tiers.len() > MOST_TIERS => {
                    let (upper, lower) = (tiers.remove(at), &mut tiers[at - 1]);
                    let rows = Arc::new(Arc::unwrap_or_clone(upper.rows).or(&lower.rows));
                    *lower = Tier { rows, least: lower.least.min(upper.least), most: upper.most };
                }
                _ => break,
            }
        }
        self.lifted_rows =
            tiers.iter().filter(|tier| tier.most > 1.0).map(|tier| tier.rows.count()).sum();
        self.tiers = tiers;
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

    /// The lowest tier from `first` up that has a factor that takes `score` past `bar`.
    pub fn first_tier_past(
        &self,
        first: usize,
        score: f32,
        bar: f32,
        least_score: f32,
    ) -> Option<usize> {
        (first..self.tiers.len()).find(|&at| boosted(score, self.tiers[at].most, least_score) > bar)
    }

    /// Whether its rows have different factors, so that a search among them all may miss the best.
    pub fn is_mixed(&self, tier: usize) -> bool {
        self.tiers[tier].least < self.tiers[tier].most
    }

    /// The rows of that tier, and of all above it.
    pub fn rows_from(&self, tier: usize) -> RowSet {
        self.tiers.iter().skip(tier).fold(RowSet::default(), |all, tier| all.or(&tier.rows))
    }

    /// For each boost, those of `rows` that it favours.
    pub fn favoured(&self, rows: &RowSet) -> impl Iterator<Item = RowSet> {
        self.each.iter().map(|(boosted, factor)| {
            if *factor > 1.0 { rows.clone().and(boosted) } else { rows.clone().without(boosted) }
        })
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
