//! What content, behavior and popularity say about a row, given the items that a user liked.

use std::ops::Range;

use anyhow::Result;
use nextup_index::kernel::Kernel;
use nextup_index::{Effort, Hit};
use nextup_model::ranker::{FEATURES, Features};

use super::ScoringContext;
use super::history::{
    History, HistoryEntry, PERSISTENCE, RECENCY, faded, mean_vector, with_length,
};
use super::routes::{Reached, Route, Starts, Strengths};
use super::scorers::best;
use crate::store::RowSet;

/// The places in [`Features`]. Stored rankers depend on them, and on how each is computed.
pub mod feature {
    use super::Range;

    /// Similarity to the lead item, the runner-up, the recent and the lasting taste, and the
    /// greatest to any of the strongest items.
    pub const CONTENT: Range<usize> = 0..5;
    pub const RECENT_CONTENT: usize = 2;
    /// The routes, in the order of [`super::Route`].
    pub const BEHAVIOR: Range<usize> = 5..13;
    pub const RECENT_BEHAVIOR: usize = BEHAVIOR.start + super::Route::Recent as usize;
    /// The count, the late count and the decayed count.
    pub const POPULARITY: Range<usize> = 13..16;
    /// The same for all rows: the lead item's count and late count, the history's length, and how
    /// alike its two strongest items are.
    pub const CONTEXT: Range<usize> = 16..super::FEATURES;
}

const COMPARED_ITEMS: usize = 8;
/// Rows whose own pairs are followed, on each of the indirect routes.
const STEPPING_STONES: usize = 20;
const LOOKALIKES: usize = 64;
/// A wide beam has found more at no cost, and they spare a mild filter a walk of its own.
const MOST_LOOKALIKES: usize = 128;
/// How many times the usual candidates a filter may call for.
const DEEPEST: f32 = 3.0;
/// Brings the strength of a rare pair to where the logarithm bends.
const PAIR_GAIN: f32 = 20.0;

pub struct Signals<'a> {
    context: ScoringContext<'a>,
    lead: u32,
    /// Queries that give a cosine, or an inner product on that scale. The strongest item's is first.
    items: Vec<Option<Vec<f32>>>,
    pub recent: Option<Vec<f32>>,
    lasting: Option<Vec<f32>>,
    /// The unseen rows closest to `recent`. No rule narrows them, so none changes a row's score.
    lookalikes: Vec<Hit>,
    reached: Reached,
    about: [f32; 4],
    /// Whether any of the liked items has events.
    pub is_known: bool,
}

impl<'a> Signals<'a> {
    /// `None` if nothing in the history is liked.
    pub fn new(context: ScoringContext<'a>, history: &History) -> Result<Option<Self>> {
        let ScoringContext { overlay, behavior, blend, .. } = context;
        let [mut recent, lasting] = [RECENCY, PERSISTENCE].map(|decay| relative(history, decay));
        // With equal weights the lead item is the latest.
        recent.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        let Some(&lead) = recent.first() else { return Ok(None) };
        let query = |vector: &[f32]| with_length(vector, blend.vector_length.recip());
        let strongest = recent.iter().take(COMPARED_ITEMS);
        let mut signals = Self {
            context,
            lead: lead.row,
            items: strongest.map(|entry| overlay.vector(entry.row).and_then(query)).collect(),
            recent: mean_vector(overlay, &recent).as_deref().and_then(query),
            lasting: mean_vector(overlay, &lasting).as_deref().and_then(query),
            lookalikes: Vec::new(),
            reached: Reached::around(lead.row, &behavior.sequences),
            about: [0.0; 4],
            is_known: recent.iter().any(|entry| behavior.popularity(entry.row).count > 0.0),
        };
        let likeness = recent.get(1).map_or(0.0, |second| signals.content(second.row)[0]);
        let of_lead = behavior.popularity(lead.row);
        signals.about =
            [of_lead.count.ln_1p(), of_lead.late.ln_1p(), (recent.len() as f32).ln(), likeness];

        let mut starts = Starts::default();
        recent.get(1).into_iter().for_each(|entry| starts.add(Route::RunnerUp, entry.row, 1.0));
        for entry in recent.iter().filter(|entry| entry.weight > 1e-4) {
            starts.add(Route::Recent, entry.row, entry.weight as f32);
        }
        lasting.iter().for_each(|entry| starts.add(Route::Lasting, entry.row, entry.weight as f32));
        signals.reached.follow(&starts, &behavior.sequences);

        let (mut stones, unseen) = (Starts::default(), |row| !history.seen.contains(row));
        for (near, beyond) in
            [(Route::Recent, Route::BeyondRecent), (Route::Lasting, Route::BeyondLasting)]
        {
            let reached = signals.reached.iter().filter(|(row, _)| unseen(*row));
            let hits = reached.map(|&(row, routes)| Hit { row, score: routes[near as usize] });
            best(STEPPING_STONES, hits).for_each(|hit| stones.add(beyond, hit.row, hit.score));
        }
        if let Some(recent) = &signals.recent {
            let ef = overlay.generation().manifest.summary.ef;
            let count = (ef / 2).clamp(LOOKALIKES, MOST_LOOKALIKES);
            signals.lookalikes = overlay.search(recent, count, Effort::Auto { ef }, unseen)?;
            for hit in signals.lookalikes.iter().take(STEPPING_STONES) {
                stones.add(Route::Lookalikes, hit.row, hit.score.clamp(0.0, 2.0).powi(3));
            }
        }
        signals.reached.follow(&stones, &behavior.sequences);
        Ok(Some(signals))
    }

    /// Whether there is more to say about the row than its popularity.
    pub fn bear_on(&self, row: u32) -> bool {
        self.recent.is_some() && self.context.overlay.vector(row).is_some()
            || self.reached.get(row).is_some()
    }

    pub fn features(&self, row: u32) -> Features {
        let mut features = [0.0; FEATURES];
        features[feature::CONTENT].copy_from_slice(&self.content(row));
        if let Some(routes) = self.reached.get(row) {
            features[feature::BEHAVIOR].copy_from_slice(&routes.map(compressed));
        }
        let of_row = self.context.behavior.popularity(row);
        let counts = [of_row.count, of_row.late, of_row.decayed];
        features[feature::POPULARITY].copy_from_slice(&counts.map(f32::ln_1p));
        features[feature::CONTEXT].copy_from_slice(&self.about);
        features
    }

    /// The rows of `open` that each signal favours, among which the best `count` are likely to be.
    /// A row may come twice. `query` replaces the history's own.
    pub fn candidates(
        &self,
        count: usize,
        open: &RowSet,
        query: Option<&[f32]>,
    ) -> Result<Vec<u32>> {
        let ScoringContext { overlay, behavior, .. } = self.context;
        let (nearest, further) = self.lookalikes.split_at(LOOKALIKES.min(self.lookalikes.len()));
        let mut rows =
            Vec::from_iter(nearest.iter().map(|hit| hit.row).filter(|&row| open.contains(row)));
        // The fewer of the history's neighbours the rules leave, the less any one signal tells.
        let thinning = nearest.len() as f32 / (rows.len() + 1) as f32;
        let deep = (count as f32 * thinning.sqrt().clamp(1.0, DEEPEST)) as usize;
        let times = |factor: usize| (deep * factor).min(count * 2 + factor * 100);
        let further = further.iter().map(|hit| hit.row).filter(|&row| open.contains(row));
        rows.extend(further.take(times(6).saturating_sub(rows.len())));
        // The history's own items are no lookalikes, and need a search if they may be returned.
        let misses_some = rows.len() < times(6) || open.contains(self.lead);
        if let Some(query) = query.or(self.recent.as_deref().filter(|_| misses_some)) {
            let hits = overlay
                .search(query, times(6), self.context.effort(open), |row| open.contains(row))?;
            rows.extend(hits.iter().map(|hit| hit.row));
        }
        let reached = self.reached.iter().filter(|(row, _)| open.contains(*row));
        let hits = reached.map(|(row, routes)| Hit { row: *row, score: promise(routes) });
        rows.extend(best(times(10), hits).map(|hit| hit.row));
        let popular = behavior.popular_rows.iter().copied().filter(|&row| open.contains(row));
        rows.extend(popular.filter(|&row| self.bear_on(row)).take(times(2)));
        Ok(rows)
    }

    fn content(&self, row: u32) -> [f32; 5] {
        let (Some(vector), kernel) = (self.context.overlay.vector(row), Kernel::best()) else {
            return [0.0; 5];
        };
        let score =
            |query: &Option<Vec<f32>>| query.as_ref().map_or(0.0, |q| kernel.dot(q, vector));
        let mut items = self.items.iter().map(score);
        let lead = items.next().unwrap_or(0.0);
        let runner_up = items.next().unwrap_or(lead);
        let greatest = items.fold(lead.max(runner_up), f32::max);
        [lead, runner_up, score(&self.recent), score(&self.lasting), greatest]
    }
}

pub fn compressed(strength: f32) -> f32 {
    (PAIR_GAIN * strength).ln_1p()
}

/// The likes, faded, with the strongest at 1: only the ratios of a history's weights matter.
fn relative(history: &History, decay: f64) -> Vec<HistoryEntry> {
    let mut entries = faded(history.likes(), decay);
    let strongest = entries.iter().fold(f64::MIN_POSITIVE, |most, entry| most.max(entry.weight));
    entries.iter_mut().for_each(|entry| entry.weight /= strongest);
    entries
}

/// A rough order, which only decides what is scored.
fn promise(routes: &Strengths) -> f32 {
    let of = |route: Route| routes[route as usize];
    let indirect = of(Route::Lookalikes) + of(Route::BeyondRecent) + 0.1 * of(Route::BeyondLasting);
    of(Route::Recent) + 0.2 * of(Route::Lasting) + 0.3 * indirect
}
