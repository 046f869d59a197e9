//! What the held-out events decide: which pass is best, when to slow down, and when to stop.

use serde::{Deserialize, Serialize};

pub const MOST_PASSES: u32 = 40;
/// A long log gets fewer passes: as many as have so many events in all, but at least the next number.
const MOST_EVENTS: u64 = 50_000_000;
const FEWEST_PASSES: u64 = 8;
/// A pass has stalled if it beats neither the best gain nor the best loss by this share.
const LEAST_IMPROVEMENT: f64 = 0.001;
/// Each stalled pass multiplies the learning rates by this.
const SLOWDOWN: f32 = 0.7;
/// Training ends after so many stalled passes in a row.
const PATIENCE: usize = 3;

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

/// With few examples the gain is noisy, and the loss then shows whether the model still learns.
fn stalls(passes: &[Pass]) -> impl Iterator<Item = bool> {
    passes.iter().scan((f64::MIN, f64::MAX), |(gain, loss), pass| {
        let gains = pass.held_out_gain > *gain * (1.0 + LEAST_IMPROVEMENT);
        let loses_less = pass.held_out_loss < *loss * (1.0 - LEAST_IMPROVEMENT);
        *gain = if gains { pass.held_out_gain } else { *gain };
        *loss = if loses_less { pass.held_out_loss } else { *loss };
        Some(!gains && !loses_less)
    })
}

fn most_passes(events: u64) -> usize {
    (MOST_EVENTS / events.max(1)).clamp(FEWEST_PASSES, MOST_PASSES.into()) as usize
}

/// The share of the full learning rates that the next pass uses. It falls to 0 at the last pass's end.
pub fn rate_share(passes: &[Pass], events: u64) -> f32 {
    let left = 1.0 - passes.len() as f32 / most_passes(events) as f32;
    left.max(0.0) * SLOWDOWN.powi(stalls(passes).filter(|&has_stalled| has_stalled).count() as i32)
}

pub fn is_done(passes: &[Pass], events: u64) -> bool {
    let in_a_row = stalls(passes).fold(0, |run, has_stalled| if has_stalled { run + 1 } else { 0 });
    in_a_row >= PATIENCE || passes.len() >= most_passes(events)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(gains_and_losses: impl IntoIterator<Item = (f64, f64)>) -> Vec<Pass> {
        let pass = |(held_out_gain, held_out_loss)| Pass {
            number: 0,
            loss: 0.0,
            held_out_loss,
            held_out_ndcg: 0.0,
            held_out_gain,
            is_best: false,
        };
        gains_and_losses.into_iter().map(pass).collect()
    }

    #[test]
    fn training_goes_on_while_the_gain_or_the_loss_improves_and_slows_when_neither_does() {
        let flat = passes([(0.2, 5.0); PATIENCE + 1]);
        assert!(!is_done(&flat[..PATIENCE], 1000) && is_done(&flat, 1000));
        let rising = passes((1..=40).map(|n| (f64::from(n), 5.0)));
        let falling = passes((1..=40).map(|n| (0.2, 1.0 / f64::from(n))));
        for improving in [rising, falling] {
            assert!(!is_done(&improving[..39], 1000) && is_done(&improving, 1000));
            assert!(!is_done(&improving[..24], 2_000_000) && is_done(&improving[..25], 2_000_000));
            assert_eq!(rate_share(&flat[..2], 1000), SLOWDOWN * rate_share(&improving[..2], 1000));
        }
    }
}
