//! The score of a bundle that has a user tower, a reranker or biases of its own.

use anyhow::Result;
use nextup_model::{Model, UserEmbedding};
use rustc_hash::FxHashMap;

use super::covisit_sum::CovisitSum;
use super::popular::Popular;
use super::source::{
    CandidateRequest, CandidateSource, Feature, FeatureKind, FeatureWriter, NEGATIVE_WEIGHT,
};
use crate::behavior::log_strength;
use crate::recommend::context::ScoringContext;
use crate::recommend::query::{ResolvedQuery, Strategy, mean_vector};
use crate::recommend::vectors::combine;
use crate::store::RowSet;

/// How far down the lists of co-visits and of the model an item without a vector is interleaved.
const INTERLEAVED: usize = 64;
/// If items times width is under this, a scan takes no longer than a small user tower.
const MOST_SCANNED_NUMBERS: usize = 1 << 21;

/// Whether so many rows are all scored, and the graph is left aside.
pub fn is_scanned(rows: usize, dim: usize) -> bool {
    rows * dim <= MOST_SCANNED_NUMBERS
}

pub struct TrainedModel<'a> {
    scoring: ScoringContext<'a>,
    model: Model<'a>,
    user: UserEmbedding,
    exact: bool,
    covisits: CovisitSum<'a>,
    /// What the strength of a row's co-visits adds to its raw score.
    pub behavior_weight: f32,
    /// The raw scores of the items that have no vector, but that co-visits lead to.
    interleaved: FxHashMap<u32, f32>,
}

impl<'a> TrainedModel<'a> {
    /// A row has a `model_score` or an `interleaved_score`, or neither. What it lacks is NaN.
    pub const FEATURES: &'static [Feature] = &[
        Feature::new("model_score", FeatureKind::Content),
        Feature::new("covisits", FeatureKind::Behavior),
        Feature::new("interleaved_score", FeatureKind::Behavior),
    ];

    /// `None` if the query gives the model nothing to go on.
    pub fn new(scoring: ScoringContext<'a>, query: &ResolvedQuery) -> Result<Option<Self>> {
        let Some(user) = steered(scoring, query) else { return Ok(None) };
        let is_auto = query.strategy == Strategy::Auto;
        let behavior_weight = if is_auto { scoring.blend.behavior_weight } else { 0.0 };
        let mut source = Self { behavior_weight, ..Self::for_user(scoring, query, user) };
        if is_auto && scoring.overlay.generation().space.has_vectors() {
            source.interleaved = source.interleave(&query.history.seen)?;
        }
        Ok(Some(source))
    }

    /// Neither steered nor mixed with behavior, which the blend's other signals see to.
    pub fn alone(scoring: ScoringContext<'a>, query: &ResolvedQuery) -> Option<Self> {
        Some(Self::for_user(scoring, query, query.user_embedding.clone()?))
    }

    /// One for each row, before scale and link.
    pub fn raw_scores(&self, rows: &[u32]) -> Result<Vec<Option<f32>>> {
        let scored = self.model.raw_scores(&self.user, self.scoring.overlay, rows)?;
        let mut scored = scored.into_iter().peekable();
        Ok(rows.iter().map(|&row| Some(scored.next_if(|&(next, _)| next == row)?.1)).collect())
    }

    fn for_user(scoring: ScoringContext<'a>, query: &ResolvedQuery, user: UserEmbedding) -> Self {
        Self {
            scoring,
            model: scoring.model(),
            user,
            exact: query.exact,
            covisits: CovisitSum::in_sequence(scoring, query),
            behavior_weight: 0.0,
            interleaved: FxHashMap::default(),
        }
    }

    /// An item without a vector that is nth by co-visits goes just behind the model's nth. The
    /// scales of the two lists are unrelated, but their ranks compare. No rule narrows either.
    fn interleave(&self, seen: &RowSet) -> Result<FxHashMap<u32, f32>> {
        let overlay = self.scoring.overlay;
        let by_covisits = self.covisits.best(INTERLEAVED, |row| !seen.contains(row));
        let lacks_vector = |row: u32| overlay.vector(row).is_none();
        if !by_covisits.iter().any(|&row| lacks_vector(row)) {
            return Ok(FxHashMap::default());
        }
        let eligible = &overlay.existing_rows().without(seen);
        let by_model = self.retrieve(CandidateRequest {
            count: INTERLEAVED,
            eligible,
            is_covered: &|_| true,
        })?;
        let blended = |(row, raw)| raw + self.behavior_weight * self.strength(row);
        let scored = self.model.raw_scores(&self.user, overlay, &by_model)?;
        let mut scores: Vec<f32> = scored.into_iter().map(blended).collect();
        scores.sort_by(|a, b| b.total_cmp(a));
        let last = scores.last().copied().unwrap_or(0.0);
        let ranks = by_covisits.into_iter().zip(scores.into_iter().chain(std::iter::repeat(last)));
        let behind = |(row, score): (u32, f32)| (row, score - 1e-6 * score.abs().max(1e-2));
        Ok(ranks.filter(|&(row, _)| lacks_vector(row)).map(behind).collect())
    }

    fn strength(&self, row: u32) -> f32 {
        log_strength(self.covisits.score(row))
    }

    /// Each row once: the nearest to each query vector, or without any, by co-visits and popularity.
    fn retrieve(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let (CandidateRequest { count, eligible, .. }, mut rows) = (wanted, Vec::new());
        let scans = is_scanned(eligible.count(), self.model.dim) || self.is_exact();
        for query in &self.user.queries {
            let query = self.scoring.overlay.generation().space.index_query(query);
            rows.extend(self.scoring.nearest(&query, count, eligible, scans)?);
        }
        if self.user.queries.is_empty() {
            rows.extend(self.covisits.candidates(wanted)?);
            rows.extend(Popular::new(self.scoring, []).candidates(wanted)?);
        }
        rows.sort_unstable();
        rows.dedup();
        Ok(rows)
    }
}

impl CandidateSource for TrainedModel<'_> {
    fn candidates(&self, wanted: CandidateRequest) -> Result<Vec<u32>> {
        let (CandidateRequest { count, eligible, .. }, is_blended) =
            (wanted, self.behavior_weight > 0.0);
        let depth = if is_blended { (count * 5).min(count + 500) } else { count };
        let count =
            depth.max(self.model.bundle.reranker().map_or(0, |reranker| reranker.candidates()));
        let mut rows = self.retrieve(CandidateRequest { count, ..wanted })?;
        if is_blended {
            let is_scored =
                |row| eligible.contains(row) && self.scoring.overlay.vector(row).is_some();
            rows.extend(self.covisits.best(2 * depth, is_scored));
        }
        rows.extend(self.interleaved.keys().filter(|&&row| eligible.contains(row)));
        Ok(rows)
    }

    /// Only scoring shows which rows a reranker fails on.
    fn covers(&self, _: u32) -> bool {
        true
    }

    fn features(&self, rows: FeatureWriter) -> Result<()> {
        let mut scores = self.raw_scores(rows.rows)?.into_iter();
        rows.fill(|row| {
            let raw = scores.next().flatten().unwrap_or(f32::NAN);
            [raw, self.strength(row), self.interleaved.get(&row).copied().unwrap_or(f32::NAN)]
        })
    }

    fn is_exact(&self) -> bool {
        self.exact && self.behavior_weight == 0.0 && self.model.bundle.reranker().is_none()
    }

    fn covisitation(&self, from: u32, row: u32) -> f32 {
        self.covisits.covisitation(from, row)
    }
}

/// The user embedding, with the request's `text`, `vector` and `negative` mixed into each query.
fn steered(scoring: ScoringContext, query: &ResolvedQuery) -> Option<UserEmbedding> {
    let (model, metric) = (scoring.model(), scoring.overlay.generation().index.metric());
    let negative = mean_vector(scoring.overlay, &query.negative);
    if query.vectors.is_empty() && negative.is_none() {
        return query.user_embedding.clone();
    }
    let steer = |own: Option<&Vec<f32>>| {
        let wanted = own.into_iter().chain(&query.vectors).map(|part| (&part[..], 1.0));
        let unwanted = negative.as_ref().map(|part| (&part[..model.dim], NEGATIVE_WEIGHT));
        combine(metric, &Vec::from_iter(wanted.chain(unwanted))).map(|mixed| model.as_scored(mixed))
    };
    match query.user_embedding.clone() {
        Some(mut user) => {
            user.queries =
                user.queries.iter().map(|own| steer(Some(own))).collect::<Option<_>>()?;
            Some(user)
        }
        None if query.vectors.is_empty() => None,
        None => Some(model.embedding_of(&steer(None)?)),
    }
}
