//! How a generation weighs the signals, and what was measured about that.

use nextup_index::{Index, Metric};
use nextup_model::ranker::StoredRanker;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

const LENGTH_SAMPLE: u32 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blend {
    /// Of a typical item's vector. Dividing by it puts inner products on the scale of cosines.
    pub vector_length: f32,
    /// `None` stands for the default weights.
    #[serde(default, deserialize_with = "with_feature_names")]
    pub ranker: Option<StoredRanker>,
    /// Whether the ranker was trained by replay, and reads the live signals too.
    #[serde(default)]
    pub reads_live: bool,
    /// The optional signals that tuning has tried. The ranker reads those that won.
    #[serde(default)]
    pub tried_signals: Vec<String>,
    /// What behavior adds to a supplied model's own score, where no `ranker` is used.
    pub behavior_weight: f32,
}

/// Migrates the rankers of format 1, which stored no names and all read the same features.
fn with_feature_names<'de, D: Deserializer<'de>>(
    json: D,
) -> Result<Option<StoredRanker>, D::Error> {
    let names = "similarity_to_lead similarity_to_runner_up similarity_to_recent \
        similarity_to_lasting greatest_similarity covisits_after_lead covisits_before_lead \
        covisits_of_runner_up covisits_of_recent covisits_of_lasting covisits_of_neighbors \
        two_hops_from_recent two_hops_from_lasting count late_count decayed_count lead_count \
        lead_late_count history_length lead_to_runner_up";
    let mut ranker = Option::<StoredRanker>::deserialize(json)?;
    if let Some(unnamed) = ranker.as_mut().filter(|ranker| ranker.features.is_empty()) {
        unnamed.features = names.split_whitespace().map(String::from).collect();
    }
    Ok(ranker)
}

impl Blend {
    /// Every ranker that reads the sequence model has it.
    pub const SEQUENCE_FEATURE: &str = "sequence_margin";

    pub fn reads_sequence(&self) -> bool {
        let mut features = self.ranker.iter().flat_map(|ranker| &ranker.features);
        features.any(|name| name == Self::SEQUENCE_FEATURE)
    }

    pub fn untuned(index: &Index) -> Self {
        let rows = (0..index.rows()).filter_map(|row| index.vector(row));
        let sample = rows.step_by((index.rows_with_vector() / LENGTH_SAMPLE + 1) as usize);
        let length =
            |vector: &[f32]| vector.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
        let (sum, count) =
            sample.fold((0.0, 0.0), |(sum, n), vector| (sum + length(vector), n + 1.0));
        let is_unit = index.metric() == Metric::Cosine || sum == 0.0;
        Self {
            vector_length: if is_unit { 1.0 } else { (sum / count) as f32 },
            ranker: None,
            reads_live: false,
            tried_signals: Vec::new(),
            behavior_weight: 0.0,
        }
    }
}

/// The state of the catalogue that something was fitted to. It says when to fit it again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FitPoint {
    pub revision: i64,
    pub items: u32,
    pub events: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RankerKind {
    #[default]
    Default,
    Linear,
    Network,
    /// A network that was trained by replay.
    Live,
    /// A trained model's own score.
    Model,
    ModelAndBehavior,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Tuning {
    pub ranker: RankerKind,
    /// The held-out events that it learnt from.
    pub examples: usize,
    /// The cross-entropy of the default weights and of the ranker, on examples not learnt from.
    pub default_loss: Option<f64>,
    pub loss: Option<f64>,
    /// NDCG@10 on the events of users that it has not learnt from.
    pub ndcg: Option<f64>,
    /// A trained model alone against the same with behavior, on events that it cannot have seen.
    pub behavior: Option<Figures>,
    /// The better of those two against the blend that has the model as a signal.
    pub blend: Option<Figures>,
    /// The ranker that knows no time against one that was trained by replay, on the latest events.
    pub replay: Option<Figures>,
    /// Whether an earlier job did the tuning.
    pub inherited: bool,
}

/// New settings against the active generation's, by NDCG@10 on the same held-out events.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Comparison {
    pub outcome: Outcome,
    pub users: usize,
    /// Its fields stand beside these, unless the check was skipped.
    #[serde(flatten)]
    #[schema(ignore)]
    pub figures: Option<Figures>,
    pub note: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct Figures {
    pub old_ndcg: f64,
    pub new_ndcg: f64,
    /// The 95% confidence interval of the new less the old, paired by user.
    pub interval: [f64; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Worse,
    Skipped,
}

impl Figures {
    /// Beyond chance.
    pub fn is_gain(self) -> bool {
        self.interval[0] > 0.0
    }
}

impl std::fmt::Display for Comparison {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Some(Figures { old_ndcg, new_ndcg, interval: [low, high] }) = self.figures else {
            return write!(formatter, "the quality check was skipped: {}", self.note);
        };
        write!(
            formatter,
            "on {} held-out users, NDCG@10 goes from {old_ndcg:.4} to {new_ndcg:.4}, a change of \
             {:+.4} (95% interval {low:+.4} to {high:+.4}); {}",
            self.users,
            new_ndcg - old_ndcg,
            self.note
        )
    }
}
