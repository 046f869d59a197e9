//! What a job reports about training a sequence model.

use nextup_model::sequence::Pass;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::generation::Figures;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Training {
    /// The likes that the model learns from. The latest are held out.
    pub likes: u64,
    /// The loss curve.
    pub passes: Vec<TrainingPass>,
    /// The blend without the model against the same with it, on held-out events.
    pub gain: Option<Figures>,
    /// What the job found, in one sentence.
    pub verdict: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct TrainingPass {
    pub loss: f64,
    pub held_out_loss: f64,
    /// NDCG@10 of the model alone.
    pub held_out_ndcg: f64,
}

impl From<Pass> for TrainingPass {
    fn from(Pass { loss, held_out_loss, held_out_ndcg, .. }: Pass) -> Self {
        Self { loss, held_out_loss, held_out_ndcg }
    }
}

impl Training {
    /// `gain` is `None` if there was too little to compare on.
    pub fn conclude(&mut self, gain: Option<Figures>) {
        self.gain = gain;
        self.verdict = Some(match gain {
            None => {
                "The model is not used, since too few held-out events could show a gain.".into()
            }
            Some(figures @ Figures { old_ndcg, new_ndcg, interval: [low, high] }) => {
                let outcome = if figures.is_gain() {
                    "The model joins the blend:"
                } else {
                    "The model brings no clear gain, and is not used:"
                };
                format!(
                    "{outcome} on held-out events it takes NDCG@10 from {old_ndcg:.4} to \
                     {new_ndcg:.4} (95% interval of the change: {low:+.4} to {high:+.4})."
                )
            }
        });
    }
}
