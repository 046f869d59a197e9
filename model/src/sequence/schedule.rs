//! What the held-out events decide: which pass is best, when to slow down, and when to stop.

use serde::{Deserialize, Serialize};

pub const MOST_PASSES: u32 = 60;
/// A pass that beats the best by less than this share has stalled.
const LEAST_GAIN: f32 = 0.001;
/// Each stalled pass multiplies the learning rates by this.
const SLOWDOWN: f32 = 0.7;
/// Training ends after so many stalled passes in a row.
const PATIENCE: f32 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    /// From 1.
    pub number: u32,
    /// The mean cross-entropy of the events that were trained on.
    pub loss: f64,
    pub held_out_loss: f64,
    /// NDCG@10.
    pub held_out_ndcg: f64,
    /// NDCG with no cut-off. Every example counts in it, so it is steadier, and it picks the best pass.
    pub held_out_gain: f64,
    /// Whether it beat all the passes before it.
    pub is_best: bool,
}

pub fn best(passes: &[Pass]) -> Option<&Pass> {
    passes.iter().rfind(|pass| pass.is_best)
}

fn stalls(passes: &[Pass]) -> impl Iterator<Item = bool> {
    passes.iter().scan(f64::MIN, |record, pass| {
        let has_stalled = pass.held_out_gain <= *record * f64::from(1.0 + LEAST_GAIN);
        *record = if has_stalled { *record } else { pass.held_out_gain };
        Some(has_stalled)
    })
}

/// The share of the full learning rates that the next pass uses.
pub fn rate_share(passes: &[Pass]) -> f32 {
    SLOWDOWN.powi(stalls(passes).filter(|&has_stalled| has_stalled).count() as i32)
}

pub fn is_done(passes: &[Pass]) -> bool {
    let in_a_row = stalls(passes).fold(0, |run, has_stalled| if has_stalled { run + 1 } else { 0 });
    in_a_row >= PATIENCE as usize || passes.len() >= MOST_PASSES as usize
}
