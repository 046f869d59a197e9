//! Which sources and which ranker a query gets.

use anyhow::Result;

use super::candidate_sources::signals::{Profile, SignalSet};
use super::candidate_sources::{
    CovisitSum, Lookalikes, Popular, Repurchase, SequenceScore, Similarity, SimilarityAndWords,
    Sources, TrainedModel,
};
use super::context::ScoringContext;
use super::query::{ResolvedQuery, Strategy};
use super::ranker::{BlendRanker, Ranker, SingleFeature, SumOfFeatures, TrainedRanker};
use crate::generation::Blend;

/// How one list of a page is made.
pub struct ListPlan<'a> {
    pub sources: Sources<'a>,
    pub ranker: Box<dyn Ranker + 'a>,
    /// A boost lifts a lower score as much as it would this one.
    pub least_score: f32,
    pub is_personal: bool,
}

impl<'a> ListPlan<'a> {
    /// `None` if the strategy has nothing to go on.
    pub fn personal(
        scoring: ScoringContext<'a>,
        query: &'a ResolvedQuery,
        is_boosted: bool,
    ) -> Result<Option<Self>> {
        let (behavior, strategy) = (scoring.behavior, query.strategy);
        let is_trained = scoring.model().bundle.user_encoder().is_some();
        let single = |sources| Some(Self::new(sources, SingleFeature));
        let covisits = |sum| single(Sources::only(CovisitSum::FEATURES, sum));
        if let Some(repurchases) = &query.repurchases {
            return Ok(single(Sources::only(
                Repurchase::FEATURES,
                Repurchase { behavior, repurchases },
            )));
        }
        Ok(match strategy {
            Strategy::Popular => None,
            Strategy::Visual => Lookalikes::new(scoring, query)?
                .and_then(|source| single(Sources::only(Lookalikes::FEATURES, source))),
            Strategy::Behavior => covisits(CovisitSum::in_sequence(scoring, query)),
            Strategy::Together => covisits(CovisitSum::together(scoring, query)),
            Strategy::Sequence => SequenceScore::new(scoring, query).map(|source| {
                let ranker =
                    TrainedRanker { model: source.model, behavior_weight: 0.0, is_boosted };
                Self::new(Sources::only(SequenceScore::FEATURES, source.steered(query)), ranker)
            }),
            _ if is_trained && query.text_matches.is_some() && query.vectors.is_empty() => {
                Self::similarity(scoring, query)?
            }
            _ if is_trained => match Self::blend_with_model(scoring, query)? {
                Some(plan) => Some(plan),
                None => match Self::trained(scoring, query, is_boosted)? {
                    None if strategy == Strategy::Auto => {
                        covisits(CovisitSum::in_sequence(scoring, query))
                    }
                    plan => plan,
                },
            },
            Strategy::Auto if needs_blend(scoring) => {
                match Profile::new(scoring, query)? {
                    Some(profile) => Some(Self::blend(profile)?),
                    // Knowing only what someone dislikes, popular items are the better guess.
                    None if !has_direction(query) && has_events(scoring) => None,
                    None => Self::similarity(scoring, query)?,
                }
            }
            Strategy::Auto | Strategy::Model => Self::similarity(scoring, query)?,
        })
    }

    /// The strategy `popular`, or the fallback. `None` if the query wants neither.
    pub fn popular(
        scoring: ScoringContext<'a>,
        query: &ResolvedQuery,
        is_boosted: bool,
    ) -> Option<Self> {
        let is_fallback = query.strategy != Strategy::Popular;
        if is_fallback && !query.fallback {
            return None;
        }
        // Asked for by name, the list is the same whatever the history.
        let dislikes = query.history.dislikes().filter(|_| is_fallback);
        let unwanted = query.negative.iter().copied().chain(dislikes).map(|entry| entry.row);
        let source = Popular::new(scoring, unwanted);
        let least_score = if is_boosted { source.least_score() } else { 0.0 };
        let plan = Self::new(Sources::only(Popular::FEATURES, source), SingleFeature);
        Some(Self { least_score, is_personal: false, ..plan })
    }

    fn new(sources: Sources<'a>, ranker: impl Ranker + 'a) -> Self {
        Self { sources, ranker: Box::new(ranker), least_score: 0.0, is_personal: true }
    }

    fn blend(profile: Profile<'a>) -> Result<Self> {
        let Blend { ranker, reads_live, .. } = profile.scoring.blend;
        // Only a replay shows a ranker histories of items that the tables lack.
        let stored = ranker.as_ref().filter(|_| *reads_live || profile.has_item_with_events());
        let generation = profile.scoring.overlay.generation();
        let signals = stored.map_or_else(|| SignalSet::untuned(generation), SignalSet::read_by);
        Ok(Self::new(signals.open(profile)?, BlendRanker::new(stored, signals)?))
    }

    /// `None` leaves the request to the supplied model. `text` and `vector` are its own queries, and
    /// the blend has no default weight for its score.
    fn blend_with_model(
        scoring: ScoringContext<'a>,
        query: &'a ResolvedQuery,
    ) -> Result<Option<Self>> {
        if query.strategy != Strategy::Auto
            || scoring.blend.ranker.is_none()
            || has_direction(query)
        {
            return Ok(None);
        }
        let is_known =
            |profile: &Profile| scoring.blend.reads_live || profile.has_item_with_events();
        Profile::new(scoring, query)?.filter(is_known).map(Self::blend).transpose()
    }

    fn similarity(scoring: ScoringContext<'a>, query: &'a ResolvedQuery) -> Result<Option<Self>> {
        if let Some(source) = SimilarityAndWords::new(scoring, query)? {
            let sources = Sources::only(SimilarityAndWords::FEATURES, source);
            return Ok(Some(Self::new(sources, SumOfFeatures)));
        }
        let plan = |source| Self::new(Sources::only(Similarity::FEATURES, source), SingleFeature);
        Ok(Similarity::new(scoring, query)?.map(plan))
    }

    fn trained(
        scoring: ScoringContext<'a>,
        query: &ResolvedQuery,
        is_boosted: bool,
    ) -> Result<Option<Self>> {
        Ok(TrainedModel::new(scoring, query)?.map(|source| {
            let (model, behavior_weight) = (scoring.model(), source.behavior_weight);
            let ranker = TrainedRanker { model, behavior_weight, is_boosted };
            Self::new(Sources::only(TrainedModel::FEATURES, source), ranker)
        }))
    }
}

fn has_direction(query: &ResolvedQuery) -> bool {
    !query.vectors.is_empty() || query.text_matches.is_some()
}

fn has_events(scoring: ScoringContext) -> bool {
    !scoring.behavior.is_empty() || scoring.live.has_pairs()
}

/// Vectors and words alone need no ranker, and keep the scale of the model's scores.
fn needs_blend(scoring: ScoringContext) -> bool {
    let signals = || SignalSet::untuned(scoring.overlay.generation());
    has_events(scoring) || signals().names().any(|name| name != "words")
}
