//! The strategy `popular`, and the fallback of all others: the generation's counts with the events
//! since, less for items like those that the request does not want.

use anyhow::Result;
use nextup_index::Hit;

use super::source::{CandidateRequest, CandidateSource, Feature, FeatureKind, FeatureWriter, best};
use crate::recommend::context::ScoringContext;
use crate::recommend::vectors::Direction;

/// Each row is compared with this many of the unwanted items.
const MOST_UNWANTED: usize = 32;
/// A cosine `c` with an unwanted item leaves `exp(-12 c²)` of a score: .9 at .1, and .05 at .5.
const AVERSION: f32 = 12.0;
/// The most rows that are skipped for being similar to unwanted items.
const MOST_PASSED_OVER: usize = 1000;

pub struct Popular<'a> {
    scoring: ScoringContext<'a>,
    unwanted: Vec<Direction<'a>>,
}

impl<'a> Popular<'a> {
    pub const FEATURES: &'static [Feature] = &[Feature::new("popularity", FeatureKind::Popularity)];

    pub fn new(scoring: ScoringContext<'a>, unwanted: impl IntoIterator<Item = u32>) -> Self {
        let unwanted = unwanted.into_iter().map(|row| Direction::of(scoring.overlay, row));
        Self { scoring, unwanted: unwanted.take(MOST_UNWANTED).collect() }
    }

    /// What a row with next to no events counts as, where its score is to be multiplied: half an
    /// event. It is never so far below the best that the largest boost falls short.
    pub fn least_score(&self) -> f32 {
        let ScoringContext { behavior, live, .. } = self.scoring;
        let leaders = behavior.popular_rows.first().copied().into_iter().chain(live.trend.rows());
        let top = leaders.map(self.popularity()).fold(0.0, f32::max);
        (top.min(1.0) / 2.0).max(top * 1e-6).max(1e-9)
    }

    fn popularity(&self) -> impl Fn(u32) -> f32 {
        let score = self.scoring.live.trend.scorer();
        move |row| score(row, self.scoring.behavior.popularity(row))
    }

    /// The share of its score that a row keeps.
    fn kept(&self, row: u32) -> f32 {
        let own = Direction::of(self.scoring.overlay, row);
        let cosine = self.unwanted.iter().map(|&other| own.cosine(other)).fold(0.0, f32::max);
        (-AVERSION * cosine * cosine).exp()
    }

    /// The start of a list, as far as it takes to hold `count` rows that keep most of their score.
    fn head(&self, count: usize, rows: impl Iterator<Item = u32>) -> impl Iterator<Item = u32> {
        let mut missing = count;
        rows.take(count + MOST_PASSED_OVER).take_while(move |&row| {
            let is_needed = missing > 0;
            missing -= usize::from(is_needed && (self.unwanted.is_empty() || self.kept(row) > 0.5));
            is_needed
        })
    }
}

impl CandidateSource for Popular<'_> {
    fn candidates(
        &self,
        CandidateRequest { count, eligible, .. }: CandidateRequest,
    ) -> Result<Vec<u32>> {
        let (ScoringContext { overlay, behavior, live, .. }, popularity) =
            (self.scoring, self.popularity());
        let unvisited = overlay.shuffled_rows().filter(|&row| eligible.contains(row));
        let unvisited = unvisited.filter(|&row| behavior.popularity(row).count == 0.0);
        let visited = behavior.popular_rows.iter().copied().filter(|&row| eligible.contains(row));
        let trending = live.trend.rows().filter(|&row| eligible.contains(row));
        let depth = if self.unwanted.is_empty() { count } else { count + MOST_PASSED_OVER };
        let trending = best(depth, trending.map(|row| Hit { row, score: popularity(row) }));
        let trending = self.head(count, trending.map(|hit| hit.row));
        Ok(trending.chain(self.head(count, visited.chain(unvisited))).collect())
    }

    fn covers(&self, _: u32) -> bool {
        true
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        let popularity = self.popularity();
        if self.unwanted.is_empty() {
            return rows.fill(|row| [popularity(row)]);
        }
        // Without the least score, items with no events would all tie, however alike they are.
        let least = self.least_score();
        rows.fill(|row| [(popularity(row) + least) * self.kept(row)])
    }
}
