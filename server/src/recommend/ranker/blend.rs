//! The ranker of the strategy `auto`: a network weighs the signals, and the request steers it.

use std::borrow::Cow;

use anyhow::{Result, bail};
use nextup_model::ranker::{RankerNetwork, StoredRanker};

use super::rankers::{Contributions, Ranker};
use crate::recommend::candidate_sources::Feature;
use crate::recommend::candidate_sources::signals::SignalSet;

const DEFAULT_BIAS: f32 = -12.0;
/// Within this, the odds are a positive, finite `f32` with room for boosts.
const LARGEST_LOGIT: f32 = 70.0;

/// Its network reads the signals' features. Any that follow them are logits, and are added.
pub struct BlendRanker<'a>(Cow<'a, RankerNetwork>);

/// For when there are too few events to train on.
pub fn default_network(signals: SignalSet) -> RankerNetwork {
    let weights = signals.features().map(|feature| feature.default_weight);
    RankerNetwork::linear(weights.collect(), DEFAULT_BIAS)
}

impl<'a> BlendRanker<'a> {
    pub fn new(stored: Option<&'a StoredRanker>, signals: SignalSet) -> Result<Self> {
        let Some(stored) = stored else { return Ok(Self(Cow::Owned(default_network(signals)))) };
        bind(stored, signals.features().map(|feature| feature.name)).map(Self)
    }

    fn logit(&self, values: &[f32]) -> f32 {
        let (weighed, added) = values.split_at(self.0.width().min(values.len()));
        self.0.logit(weighed) + added.iter().sum::<f32>()
    }
}

/// The stored network, with the features of these names as its inputs.
fn bind<'a>(
    StoredRanker { features, network }: &'a StoredRanker,
    names: impl Iterator<Item = &'static str> + Clone,
) -> Result<Cow<'a, RankerNetwork>> {
    if names.clone().eq(features) {
        return Ok(Cow::Borrowed(network));
    }
    if let Some(unknown) = features.iter().find(|stored| names.clone().all(|name| name != *stored))
    {
        bail!(
            "the generation's ranker reads {unknown:?}, which this Nextup does not compute; re-index"
        );
    }
    let inputs = names.map(|name| features.iter().position(|stored| stored == name));
    Ok(Cow::Owned(network.rearranged(&Vec::from_iter(inputs))))
}

impl Ranker for BlendRanker<'_> {
    /// The odds, so that a boost of 2 means twice as likely.
    fn score(&self, values: &[f32]) -> Option<f32> {
        let logit = self.logit(values);
        Some(if logit.is_nan() { 0.0 } else { logit.clamp(-LARGEST_LOGIT, LARGEST_LOGIT).exp() })
    }

    /// Shapley values: what each kind adds to the logit, on average over the orders of adding.
    fn contributions(&self, features: &[&Feature], values: &[f32]) -> Contributions {
        const KINDS: usize = Contributions::KINDS.len();
        // Bit n of `present` stands for the nth kind.
        let logits: [f32; 1 << KINDS] = std::array::from_fn(|present| {
            let value = |(feature, &value): (&&Feature, &f32)| {
                let bit = Contributions::KINDS.iter().position(|&kind| kind == feature.kind);
                if bit.is_none_or(|bit| present >> bit & 1 == 1) { value } else { 0.0 }
            };
            self.logit(&Vec::from_iter(features.iter().zip(values).map(value)))
        });
        let orders_of = |count: usize| (1..=count).product::<usize>() as f32;
        Contributions::of(std::array::from_fn(|kind| {
            let own = 1 << kind;
            let gain = |others: usize| {
                let earlier = others.count_ones() as usize;
                let share = orders_of(earlier) * orders_of(KINDS - 1 - earlier) / orders_of(KINDS);
                share * (logits[others | own] - logits[others])
            };
            (0..logits.len()).filter(|others| others & own == 0).map(gain).sum()
        }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// As format 1 wrote it: 20 weights, and no names.
    fn released() -> StoredRanker {
        let (linear, zeros) = (Vec::from_iter(1..=20), [0; 32]);
        let ranker = json!({
            "bias": 0.5, "linear": linear, "hidden_weights": vec![zeros; 20], "hidden_biases": zeros,
            "output": zeros,
        });
        let blend = json!({"vector_length": 1, "ranker": ranker, "behavior_weight": 0});
        serde_json::from_value::<crate::generation::Blend>(blend).unwrap().ranker.unwrap()
    }

    #[test]
    fn a_released_ranker_finds_its_features_by_name_among_new_ones() {
        let (ranker, mut names) =
            (released(), Vec::from_iter(SignalSet::all().features().map(|f| f.name)));
        names.push("new");
        names.reverse();
        let network = bind(&ranker, names.iter().copied()).unwrap();
        let logit = |only: &str| {
            network.logit(&Vec::from_iter(names.iter().map(|&name| f32::from(name == only))))
        };
        let logits = ["new", "similarity_to_recent", "covisits_of_recent", "count"].map(logit);
        assert_eq!(logits, [0.5, 3.5, 9.5, 14.5]);
    }

    #[test]
    fn a_released_ranker_needs_only_the_core_signals() {
        assert_eq!(SignalSet::read_by(&released()), SignalSet::core());
    }

    #[test]
    fn a_ranker_that_reads_an_unknown_feature_is_refused() {
        let mut ranker = released();
        ranker.features[3] = "phase_of_the_moon".into();
        let error = BlendRanker::new(Some(&ranker), SignalSet::read_by(&ranker)).err().unwrap();
        assert!(error.to_string().contains("phase_of_the_moon"));
    }

    #[test]
    fn no_two_features_share_a_name() {
        let names =
            std::collections::HashSet::<_>::from_iter(SignalSet::all().features().map(|f| f.name));
        assert_eq!(names.len(), SignalSet::all().features().count());
    }
}
