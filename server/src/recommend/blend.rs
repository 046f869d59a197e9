//! The `auto` strategy: a ranker weighs the signals, and the rest of the request steers it.

use anyhow::Result;
use nextup_index::Hit;
use nextup_index::kernel::{Kernel, prefetch};
use nextup_model::ranker::{FEATURES, Features, Ranker};
use rustc_hash::FxHashMap;

use super::ScoringContext;
use super::history::{HistoryEntry, PERSISTENCE, faded, mean_vector, with_length};
use super::ranking::ResolvedQuery;
use super::scorers::{Contributions, Scorer, each};
use super::signals::{Signals, compressed, feature};
use crate::behavior::Covisit;
use crate::store::RowSet;

/// All in logits for a cosine of 1. A history speaks through behavior too, so text counts double.
const CONTENT_WEIGHT: f32 = 8.0;
const DIRECTION_WEIGHT: f32 = 16.0;
const AVERSION_WEIGHT: f32 = -8.0;
/// Within this, the odds are a positive, finite `f32` with room for boosts.
const LARGEST_LOGIT: f32 = 70.0;

/// For when there are too few events to tune on.
pub fn default_ranker() -> Ranker {
    let mut weights = [0.0; FEATURES];
    weights[feature::RECENT_CONTENT] = CONTENT_WEIGHT;
    weights[feature::RECENT_BEHAVIOR] = 3.0;
    weights[feature::POPULARITY.start] = 0.25;
    Ranker::linear(weights, -12.0)
}

pub struct Blended<'a> {
    context: ScoringContext<'a>,
    signals: Signals<'a>,
    ranker: Ranker,
    /// Its inner product with a row is added to the logit.
    steering: Option<Vec<f32>>,
    /// How strongly pairs lead to a row from what the user dislikes.
    shunned: FxHashMap<u32, f32>,
}

impl<'a> Blended<'a> {
    /// `None` if there are no events, or nothing in the history is liked.
    pub fn new(context: ScoringContext<'a>, wish: &ResolvedQuery) -> Result<Option<Self>> {
        if context.behavior.is_empty() {
            return Ok(None);
        }
        let Some(signals) = Signals::new(context, &wish.history)? else { return Ok(None) };
        // What the ranker learnt from items with events says little about a history of new ones.
        let ranker =
            context.blend.ranker.filter(|_| signals.is_known).unwrap_or_else(default_ranker);

        let dislikes =
            wish.history.dislikes().map(|entry| HistoryEntry { weight: -entry.weight, ..entry });
        let unwanted = [faded(dislikes, PERSISTENCE), wish.negative.clone()].concat();
        let mut shunned = FxHashMap::<u32, f32>::default();
        for pair in unwanted.iter().flat_map(|entry| context.behavior.sequences.of(entry.row)) {
            *shunned.entry(pair.row).or_default() += pair.strength();
        }
        let aversion = mean_vector(context.overlay, &unwanted);
        let parts = wish.directions.iter().map(|part| (part, DIRECTION_WEIGHT));
        let parts = parts.chain(aversion.iter().map(|part| (part, AVERSION_WEIGHT)));
        let scaled = |(part, weight): (&Vec<f32>, f32)| {
            with_length(part, weight / context.blend.vector_length)
        };
        let steering = parts.filter_map(scaled).reduce(|sum, part| add(&sum, &part, 1.0));
        Ok(Some(Self { context, signals, ranker, steering, shunned }))
    }

    /// What the request adds to the logit: through content, and through behavior.
    fn steer(&self, row: u32) -> Option<[f32; 2]> {
        let vectors = self.steering.as_deref().zip(self.context.overlay.vector(row));
        let content = vectors.map(|(steering, vector)| Kernel::best().dot(steering, vector));
        let behavior = self.shunned.get(&row).map_or(0.0, |&strength| -compressed(strength));
        (content.is_some() || self.signals.bear_on(row)).then(|| [content.unwrap_or(0.0), behavior])
    }
}

impl Scorer for Blended<'_> {
    /// The odds, so that a boost of 2 means twice as likely.
    fn scores(&self, rows: &[u32]) -> Result<Vec<Hit>> {
        let mut ahead = rows.iter().skip(1);
        each(rows, |row| {
            let next = ahead.next().and_then(|&next| self.context.overlay.vector(next));
            prefetch(next.unwrap_or_default());
            let steer: f32 = self.steer(row)?.iter().sum();
            let logit = self.ranker.logit(&self.signals.features(row)) + steer;
            Some(if logit.is_nan() {
                0.0
            } else {
                logit.clamp(-LARGEST_LOGIT, LARGEST_LOGIT).exp()
            })
        })
    }

    fn candidates(&self, count: usize, open: &RowSet) -> Result<Vec<u32>> {
        let query = self.steering.as_ref().and_then(|steering| match &self.signals.recent {
            Some(recent) => with_length(&add(steering, recent, CONTENT_WEIGHT), 1.0),
            None => with_length(steering, 1.0),
        });
        self.signals.candidates(count, open, query.as_deref())
    }

    /// Shapley values: what each signal adds to the logit, on average over the orders of adding.
    fn shares(&self, row: u32) -> Contributions {
        let features = self.signals.features(row);
        let groups = [feature::CONTENT, feature::BEHAVIOR, feature::POPULARITY];
        let logit_with = |present: usize| {
            let mut some: Features = features;
            let absent = (0..3).filter(|group| present >> group & 1 == 0);
            absent.for_each(|group| some[groups[group].clone()].fill(0.0));
            self.ranker.logit(&some)
        };
        let [content, behavior, popularity] = [1, 2, 4].map(|own: usize| {
            let gain = |others: usize| {
                let orders = if others.count_ones() == 1 { 1.0 } else { 2.0 };
                orders / 6.0 * (logit_with(others | own) - logit_with(others))
            };
            (0..8).filter(|others| others & own == 0).map(gain).sum::<f32>()
        });
        let [by_content, by_behavior] = self.steer(row).unwrap_or_default();
        let (content, behavior) = (content + by_content, behavior + by_behavior);
        let total = (content.abs() + behavior.abs() + popularity.abs()).max(f32::MIN_POSITIVE);
        Contributions {
            content: content / total,
            behavior: behavior / total,
            popularity: popularity / total,
        }
    }

    fn link(&self, from: u32, row: u32) -> f32 {
        let mut pairs = self.context.behavior.sequences.of(from).iter();
        pairs.find(|pair| pair.row == row).map_or(0.0, Covisit::strength)
    }
}

fn add(sum: &[f32], part: &[f32], factor: f32) -> Vec<f32> {
    sum.iter().zip(part).map(|(sum, x)| sum + factor * x).collect()
}
