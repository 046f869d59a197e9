//! What every ranker does, and those that have nothing to learn.

use nextup_model::Model;
use serde::Serialize;
use utoipa::ToSchema;

use crate::recommend::candidate_sources::{Feature, FeatureKind};

pub trait Ranker {
    /// `None` leaves the row to the fallback.
    fn score(&self, values: &[f32]) -> Option<f32>;

    /// What a page says of a score.
    fn shown(&self, score: f32) -> f32 {
        score
    }

    /// `features` are those that `values` are of.
    fn contributions(&self, features: &[&Feature], values: &[f32]) -> Contributions;
}

/// How much of a score each signal accounts for.
#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub struct Contributions {
    pub content: f32,
    /// Shared words and attributes, or the words of `text`. It is left out if it is 0.
    #[serde(skip_serializing_if = "is_zero")]
    #[schema(required = false)]
    pub words: f32,
    /// Alike pictures. It is left out if it is 0.
    #[serde(skip_serializing_if = "is_zero")]
    #[schema(required = false)]
    pub visual: f32,
    pub behavior: f32,
    pub popularity: f32,
}

pub fn is_zero(amount: &f32) -> bool {
    *amount == 0.0
}

impl Contributions {
    pub(super) const KINDS: [FeatureKind; 5] = [
        FeatureKind::Content,
        FeatureKind::Words,
        FeatureKind::Visual,
        FeatureKind::Behavior,
        FeatureKind::Popularity,
    ];

    /// From amounts in the order of [`Self::KINDS`]. Their absolute values come to add up to 1.
    pub(super) fn of(amounts: [f32; Self::KINDS.len()]) -> Self {
        let total = amounts.iter().map(|amount| amount.abs()).sum::<f32>().max(f32::MIN_POSITIVE);
        let [content, words, visual, behavior, popularity] = amounts.map(|amount| amount / total);
        Self { content, words, visual, behavior, popularity }
    }
}

/// For a strategy whose source has one feature, which is the score.
pub struct SingleFeature;

impl Ranker for SingleFeature {
    fn score(&self, values: &[f32]) -> Option<f32> {
        values.first().copied()
    }

    fn contributions(&self, features: &[&Feature], _: &[f32]) -> Contributions {
        let has = |kind| features.iter().any(|feature| feature.kind == kind);
        Contributions::of(Contributions::KINDS.map(|kind| f32::from(has(kind))))
    }
}

pub struct SumOfFeatures;

impl Ranker for SumOfFeatures {
    fn score(&self, values: &[f32]) -> Option<f32> {
        Some(values.iter().sum())
    }

    fn contributions(&self, features: &[&Feature], values: &[f32]) -> Contributions {
        if values.iter().all(is_zero) {
            return Contributions { content: 1.0, ..Contributions::default() };
        }
        Contributions::of(Contributions::KINDS.map(|kind| {
            let own = features.iter().zip(values).filter(|(feature, _)| feature.kind == kind);
            own.fold(0.0, |sum, (_, value)| sum + value)
        }))
    }
}

/// A trained model's own score, and what co-visits add to it. It reads `TrainedModel::FEATURES`,
/// or the sequence model's one score.
pub struct TrainedRanker<'a> {
    pub model: Model<'a>,
    pub behavior_weight: f32,
    /// A link may round different scores to one, so rows are ranked before it, unless a boost is to
    /// multiply the final score.
    pub is_boosted: bool,
}

impl Ranker for TrainedRanker<'_> {
    fn score(&self, values: &[f32]) -> Option<f32> {
        let raw = match *values {
            [own, covisits, _] if !own.is_nan() => own + self.behavior_weight * covisits,
            [.., last] if !last.is_nan() => last,
            _ => return None,
        };
        Some(if self.is_boosted { self.model.finish(raw) } else { raw })
    }

    fn shown(&self, score: f32) -> f32 {
        if self.is_boosted { score } else { self.model.finish(score).clamp(f32::MIN, f32::MAX) }
    }

    fn contributions(&self, _: &[&Feature], values: &[f32]) -> Contributions {
        let behavior = match *values {
            [own, covisits, _] if !own.is_nan() => {
                let added = self.behavior_weight * covisits;
                added / (added + own.abs()).max(f32::MIN_POSITIVE)
            }
            _ => 1.0,
        };
        Contributions { content: 1.0 - behavior, behavior, ..Contributions::default() }
    }
}
