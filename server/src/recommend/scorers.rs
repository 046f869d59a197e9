//! The strategies that go by one signal. Each scores a row, and finds the rows likely to score best.

use anyhow::Result;
use nextup_index::kernel::Kernel;
use nextup_index::{Effort, Hit, Top};
use rustc_hash::FxHashMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::ScoringContext;
use super::history::{HistoryEntry, RECENCY, combine, faded, mean_vector};
use super::ranking::ResolvedQuery;
use crate::behavior::{Covisit, CovisitTable};
use crate::store::RowSet;

/// What the `negative` items weigh together, where a history weighs 1.
pub const AVERSION: f64 = -0.5;

/// How much of a score each signal accounts for.
#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub struct Contributions {
    pub content: f32,
    pub behavior: f32,
    pub popularity: f32,
}

pub trait Scorer {
    /// A row is left out if nothing speaks for it or against it.
    fn scores(&self, rows: &[u32]) -> Result<Vec<Hit>>;

    /// Rows of `open` that have a score: `count` or more if there are so many, the best among them.
    fn candidates(&self, count: usize, open: &RowSet) -> Result<Vec<u32>>;

    /// Whether the best are certain to be among the candidates.
    fn is_exact(&self) -> bool {
        false
    }

    /// What a page says of a score.
    fn shown(&self, score: f32) -> f32 {
        score
    }

    fn shares(&self, row: u32) -> Contributions;

    /// How strongly behavior leads from a history's item to the row.
    fn link(&self, _from: u32, _row: u32) -> f32 {
        0.0
    }
}

/// The model's own score for one query vector.
pub struct Content<'a> {
    context: ScoringContext<'a>,
    query: Vec<f32>,
    prepared: Vec<f32>,
    exact: bool,
}

impl<'a> Content<'a> {
    /// `None` if the wish gives no direction.
    pub fn new(context: ScoringContext<'a>, wish: &ResolvedQuery) -> Result<Option<Self>> {
        let (overlay, metric) = (context.overlay, context.overlay.generation().index.metric());
        let with_vector = wish.history.entries.iter().filter(|e| overlay.vector(e.row).is_some());
        let history = mean_vector(overlay, &faded(with_vector.copied(), RECENCY));
        let negative = mean_vector(overlay, &wish.negative);
        let wanted = history.iter().chain(&wish.directions).map(|part| (&part[..], 1.0));
        let parts = Vec::from_iter(wanted.chain(negative.as_deref().map(|part| (part, AVERSION))));
        let Some(query) = combine(metric, &parts) else { return Ok(None) };
        let mut prepared = vec![0.0; query.len()];
        metric.prepare(&query, &mut prepared)?;
        Ok(Some(Self { context, query, prepared, exact: wish.exact }))
    }
}

impl Scorer for Content<'_> {
    fn scores(&self, rows: &[u32]) -> Result<Vec<Hit>> {
        each(rows, |row| {
            Some(Kernel::best().dot(&self.prepared, self.context.overlay.vector(row)?))
        })
    }

    fn candidates(&self, count: usize, open: &RowSet) -> Result<Vec<u32>> {
        let effort = if self.exact { Effort::Exact } else { self.context.effort(open) };
        let hits =
            self.context.overlay.search(&self.query, count, effort, |row| open.contains(row))?;
        Ok(hits.iter().map(|hit| hit.row).collect())
    }

    fn is_exact(&self) -> bool {
        self.exact
    }

    fn shares(&self, _: u32) -> Contributions {
        Contributions { content: 1.0, ..Contributions::default() }
    }
}

/// The sum of the pairs that lead from the history to a row.
pub struct Linked<'a> {
    pairs: &'a CovisitTable,
    strength: fn(&Covisit) -> f32,
    sums: FxHashMap<u32, f32>,
}

impl<'a> Linked<'a> {
    pub fn in_sequence(context: ScoringContext<'a>, wish: &ResolvedQuery) -> Self {
        let entries = faded(wish.history.entries.iter().copied(), RECENCY);
        Self::new(&context.behavior.sequences, Covisit::strength, &entries, wish)
    }

    /// A log without baskets still shows what is met close together.
    pub fn together(context: ScoringContext<'a>, wish: &ResolvedQuery) -> Self {
        let behavior = context.behavior;
        let pairs =
            if behavior.baskets.is_empty() { &behavior.sequences } else { &behavior.baskets };
        // In the order of rows, the sums do not depend on the history's, not even by rounding.
        let mut entries = wish.history.entries.clone();
        entries.sort_by_key(|entry| entry.row);
        Self::new(pairs, |pair| pair.forward + pair.backward, &entries, wish)
    }

    fn new(
        pairs: &'a CovisitTable,
        strength: fn(&Covisit) -> f32,
        entries: &[HistoryEntry],
        wish: &ResolvedQuery,
    ) -> Self {
        let averse = wish.negative.iter().map(|entry| HistoryEntry { weight: AVERSION, ..*entry });
        let mut sums = FxHashMap::<u32, f32>::default();
        for HistoryEntry { row, weight } in entries.iter().copied().chain(averse) {
            for pair in pairs.of(row) {
                *sums.entry(pair.row).or_default() += weight as f32 * strength(pair);
            }
        }
        Self { pairs, strength, sums }
    }

    pub fn score(&self, row: u32) -> Option<f32> {
        self.sums.get(&row).copied().filter(|&sum| sum > 0.0)
    }

    /// The best first.
    pub fn best(&self, count: usize, allowed: impl Fn(u32) -> bool) -> Vec<u32> {
        let hits = self.sums.iter().map(|(&row, &score)| Hit { row, score });
        best(count, hits.filter(|hit| allowed(hit.row))).map(|hit| hit.row).collect()
    }
}

impl Scorer for Linked<'_> {
    fn scores(&self, rows: &[u32]) -> Result<Vec<Hit>> {
        each(rows, |row| self.score(row))
    }

    fn candidates(&self, count: usize, open: &RowSet) -> Result<Vec<u32>> {
        Ok(self.best(count, |row| open.contains(row)))
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn shares(&self, _: u32) -> Contributions {
        Contributions { behavior: 1.0, ..Contributions::default() }
    }

    fn link(&self, from: u32, row: u32) -> f32 {
        self.pairs.of(from).iter().find(|pair| pair.row == row).map_or(0.0, self.strength)
    }
}

pub struct Popular<'a>(pub ScoringContext<'a>);

impl Scorer for Popular<'_> {
    fn scores(&self, rows: &[u32]) -> Result<Vec<Hit>> {
        let score = self.0.overlay.trend().scorer();
        each(rows, |row| Some(score(row, self.0.behavior.popularity(row))))
    }

    fn candidates(&self, count: usize, open: &RowSet) -> Result<Vec<u32>> {
        let ScoringContext { overlay, behavior, .. } = self.0;
        let unvisited = overlay.shuffled_rows().filter(|&row| open.contains(row));
        let unvisited = unvisited.filter(|&row| behavior.popularity(row).count == 0.0);
        let visited = behavior.popular_rows.iter().copied().filter(|&row| open.contains(row));
        let (trend, score) = (overlay.trend(), overlay.trend().scorer());
        let trending = trend.rows().filter(|&row| open.contains(row));
        let trending = trending.map(|row| Hit { row, score: score(row, behavior.popularity(row)) });
        Ok(best(count, trending)
            .map(|hit| hit.row)
            .chain(visited.chain(unvisited).take(count))
            .collect())
    }

    fn shares(&self, _: u32) -> Contributions {
        Contributions { popularity: 1.0, ..Contributions::default() }
    }
}

/// The best `count` of the hits that score over 0, best first.
pub fn best(count: usize, hits: impl Iterator<Item = Hit>) -> impl Iterator<Item = Hit> {
    let mut top = Top::new(count);
    hits.filter(|hit| hit.score > 0.0).for_each(|hit| top.offer(hit));
    top.into_best_first().into_iter()
}

/// [`Scorer::scores`] for a scorer that takes one row at a time.
pub fn each(rows: &[u32], mut score: impl FnMut(u32) -> Option<f32>) -> Result<Vec<Hit>> {
    Ok(rows.iter().filter_map(|&row| Some(Hit { row, score: score(row)? })).collect())
}
