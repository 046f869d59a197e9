//! The score of a bundle that has a user tower, a ranker or biases of its own.

use anyhow::Result;
use nextup_index::{Effort, Hit};
use nextup_model::{Model, UserEmbedding};
use rustc_hash::FxHashMap;

use super::ScoringContext;
use super::history::{combine, mean_vector};
use super::ranking::ResolvedQuery;
use super::request::Strategy;
use super::scorers::{AVERSION, Contributions, Linked, Popular, Scorer};
use super::signals::compressed;
use crate::store::RowSet;

/// How far down the lists of behavior and of the model an item without a vector is placed.
const MATCHED_PLACES: usize = 64;
/// A scan of so many takes no longer than a small user tower, and misses nothing.
const MOST_SCANNED_NUMBERS: usize = 1 << 21;

pub struct Trained<'a> {
    context: ScoringContext<'a>,
    model: Model<'a>,
    user_embedding: UserEmbedding,
    exact: bool,
    /// A link may round different scores to one, so rows are ranked before it, unless a boost is to
    /// multiply the final score.
    is_boosted: bool,
    linked: Linked<'a>,
    /// What the strength of an item's pairs adds to its raw score.
    behavior_weight: f32,
    /// The raw scores of the items that have no vector, but that behavior leads to.
    stand_ins: FxHashMap<u32, f32>,
}

impl<'a> Trained<'a> {
    /// `None` if the wish gives the model nothing to go on.
    pub fn new(
        context: ScoringContext<'a>,
        wish: &ResolvedQuery,
        is_boosted: bool,
    ) -> Result<Option<Self>> {
        let Some(user_embedding) = steered(context, wish) else { return Ok(None) };
        let is_auto = wish.strategy == Strategy::Auto;
        let mut trained = Self {
            context,
            model: context.model(),
            user_embedding,
            exact: wish.exact,
            is_boosted,
            linked: Linked::in_sequence(context, wish),
            behavior_weight: if is_auto { context.blend.behavior_weight } else { 0.0 },
            stand_ins: FxHashMap::default(),
        };
        if is_auto && trained.model.bundle.item().is_some() {
            trained.stand_ins = trained.match_places(&wish.history.seen)?;
        }
        Ok(Some(trained))
    }

    /// For each row that the model can score, its raw score and the strength of its pairs.
    pub fn evidence(&self, rows: &[u32]) -> Result<Vec<(u32, f32, f32)>> {
        let scored = self.model.raw_scores(&self.user_embedding, self.context.overlay, rows)?;
        Ok(scored.into_iter().map(|(row, raw)| (row, raw, self.strength(row))).collect())
    }

    fn strength(&self, row: u32) -> f32 {
        self.linked.score(row).map_or(0.0, compressed)
    }

    /// An item in the nth place by behavior goes just behind the model's nth. The scales of the two
    /// are unrelated, but their places compare. No rule narrows either list.
    fn match_places(&self, seen: &RowSet) -> Result<FxHashMap<u32, f32>> {
        let overlay = self.context.overlay;
        let by_behavior = self.linked.best(MATCHED_PLACES, |row| !seen.contains(row));
        let lacks_vector = |row: u32| overlay.vector(row).is_none();
        if !by_behavior.iter().any(|&row| lacks_vector(row)) {
            return Ok(FxHashMap::default());
        }
        let by_model = self.retrieve(MATCHED_PLACES, &overlay.existing_rows().without(seen))?;
        let mut raw = Vec::from_iter(self.blended(&by_model)?.into_iter().map(|hit| hit.score));
        raw.sort_by(|a, b| b.total_cmp(a));
        let last = raw.last().copied().unwrap_or(0.0);
        let places = by_behavior.into_iter().zip(raw.into_iter().chain(std::iter::repeat(last)));
        let behind = |raw: f32| raw - 1e-6 * raw.abs().max(1e-2);
        Ok(places
            .filter(|&(row, _)| lacks_vector(row))
            .map(|(row, raw)| (row, behind(raw)))
            .collect())
    }

    /// Each row once: the best `count` for each query, or without any, of behavior and popularity.
    fn retrieve(&self, count: usize, open: &RowSet) -> Result<Vec<u32>> {
        let (overlay, mut rows) = (self.context.overlay, Vec::new());
        let is_small = open.count() * self.model.dim <= MOST_SCANNED_NUMBERS;
        let effort =
            if is_small || self.is_exact() { Effort::Exact } else { self.context.effort(open) };
        for query in &self.user_embedding.queries {
            let query = overlay.generation().index_query(query);
            rows.extend(
                overlay
                    .search(&query, count, effort, |row| open.contains(row))?
                    .iter()
                    .map(|hit| hit.row),
            );
        }
        if self.user_embedding.queries.is_empty() {
            rows = [
                self.linked.candidates(count, open)?,
                Popular(self.context).candidates(count, open)?,
            ]
            .concat();
        }
        rows.sort_unstable();
        rows.dedup();
        Ok(rows)
    }

    fn blended(&self, rows: &[u32]) -> Result<Vec<Hit>> {
        let blend =
            |(row, raw, strength)| Hit { row, score: raw + self.behavior_weight * strength };
        Ok(self.evidence(rows)?.into_iter().map(blend).collect())
    }
}

impl Scorer for Trained<'_> {
    fn scores(&self, rows: &[u32]) -> Result<Vec<Hit>> {
        let stand_in = |&row: &u32| Some(Hit { row, score: *self.stand_ins.get(&row)? });
        let hits = self.blended(rows)?.into_iter().chain(rows.iter().filter_map(stand_in));
        let finish = |hit: Hit| Hit { score: self.model.finish(hit.score), ..hit };
        Ok(hits.map(|hit| if self.is_boosted { finish(hit) } else { hit }).collect())
    }

    fn shown(&self, score: f32) -> f32 {
        if self.is_boosted { score } else { self.model.finish(score).clamp(f32::MIN, f32::MAX) }
    }

    fn candidates(&self, count: usize, open: &RowSet) -> Result<Vec<u32>> {
        let is_blended = self.behavior_weight > 0.0;
        let depth = if is_blended { (count * 5).min(count + 500) } else { count };
        let mut rows =
            self.retrieve(depth.max(self.model.ranked_candidates().unwrap_or(0)), open)?;
        if is_blended {
            let is_scored = |row| open.contains(row) && self.context.overlay.vector(row).is_some();
            rows.extend(self.linked.best(2 * depth, is_scored));
        }
        rows.extend(self.stand_ins.keys().filter(|&&row| open.contains(row)));
        Ok(rows)
    }

    fn is_exact(&self) -> bool {
        self.exact && self.behavior_weight == 0.0 && !self.model.bundle.has_ranker()
    }

    fn shares(&self, row: u32) -> Contributions {
        let raw = self.evidence(&[row]).ok().and_then(|scored| Some(scored.first()?.1));
        let added = self.behavior_weight * self.strength(row);
        let behavior = raw.map_or(1.0, |raw| added / (added + raw.abs()).max(f32::MIN_POSITIVE));
        Contributions { content: 1.0 - behavior, behavior, popularity: 0.0 }
    }

    fn link(&self, from: u32, row: u32) -> f32 {
        self.linked.link(from, row)
    }
}

/// The wish's taste, with its `text`, `vector` and `negative` mixed into each query.
fn steered(context: ScoringContext, wish: &ResolvedQuery) -> Option<UserEmbedding> {
    let (model, metric) = (context.model(), context.overlay.generation().index.metric());
    let negative = mean_vector(context.overlay, &wish.negative);
    if wish.directions.is_empty() && negative.is_none() {
        return wish.user_embedding.clone();
    }
    let steer = |query: Option<&Vec<f32>>| {
        let wanted = query.into_iter().chain(&wish.directions).map(|part| (&part[..], 1.0));
        let unwanted = negative.as_ref().map(|part| (&part[..model.dim], AVERSION));
        combine(metric, &Vec::from_iter(wanted.chain(unwanted))).map(|query| model.as_scored(query))
    };
    match wish.user_embedding.clone() {
        Some(mut user_embedding) => {
            user_embedding.queries = user_embedding
                .queries
                .iter()
                .map(|query| steer(Some(query)))
                .collect::<Option<_>>()?;
            Some(user_embedding)
        }
        None if wish.directions.is_empty() => None,
        None => Some(model.embedding_of(&steer(None)?)),
    }
}
