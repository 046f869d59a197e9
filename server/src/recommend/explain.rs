//! Why an item was recommended.

use anyhow::Result;
use serde::Serialize;
use utoipa::ToSchema;

use super::history::{History, RECENCY, faded};
use super::picking::cosine;
use super::scorers::{Contributions, Scorer};
use super::signals::compressed;
use crate::serving::Overlay;

const MOST_CAUSES: usize = 3;

#[derive(Serialize, ToSchema)]
pub struct Explanation {
    /// Their absolute values add up to 1. A negative one spoke against the item.
    pub signals: Contributions,
    pub history: Vec<Cause>,
    /// The product of the boosts that apply.
    pub boost: f32,
}

/// An item of the history that speaks for the recommended one.
#[derive(Serialize, ToSchema)]
pub struct Cause {
    pub id: String,
    /// The cosine of the two.
    pub content: f32,
    /// The strength of their pair.
    pub behavior: f32,
}

pub fn explain(
    overlay: &Overlay,
    history: &History,
    scorer: &dyn Scorer,
    row: u32,
    boost: f32,
) -> Result<Explanation> {
    let (signals, mut causes) = (scorer.shares(row), Vec::new());
    for entry in faded(history.likes(), RECENCY.sqrt()) {
        let (content, behavior) = (cosine(overlay, entry.row, row), scorer.link(entry.row, row));
        let support =
            signals.content.abs() * content + signals.behavior.abs() * compressed(behavior);
        if support > 0.0 && causes.iter().all(|&(_, earlier, _, _)| earlier != entry.row) {
            causes.push((entry.weight * f64::from(support), entry.row, content, behavior));
        }
    }
    causes.sort_by(|a, b| b.0.total_cmp(&a.0));
    let cause =
        |&(_, row, content, behavior)| Ok(Cause { id: overlay.id(row)?, content, behavior });
    let history = causes.iter().take(MOST_CAUSES).map(cause).collect::<Result<_>>()?;
    Ok(Explanation { signals, history, boost })
}
