//! Turns a history, a text and a vector into the one vector that is searched for.

use std::collections::HashSet;

use nextup_index::Metric;

use super::request::Interaction;
use crate::live::View;

/// What an item weighs beside the one after it.
const RECENCY: f64 = 0.5;

#[derive(Default)]
pub struct History {
    /// The weighted mean of the items' vectors, if any has one.
    pub vector: Option<Vec<f32>>,
    pub seen: HashSet<u32>,
    pub unknown: Vec<String>,
}

impl History {
    pub fn read(view: &View, interactions: &[Interaction]) -> Self {
        let (mut history, mut known, mut listed) = (Self::default(), Vec::new(), HashSet::new());
        for interaction in interactions {
            match view.resolve(&interaction.id) {
                Some(row) if interaction.weight != 0.0 => known.push((row, interaction)),
                None if listed.insert(&interaction.id) => {
                    history.unknown.push(interaction.id.clone())
                }
                _ => {}
            }
        }
        if known.iter().all(|(_, interaction)| interaction.time.is_some()) {
            known.sort_by_key(|(_, interaction)| interaction.time);
        }
        history.seen.extend(known.iter().map(|&(row, _)| row));
        let latest_first =
            known.iter().rev().filter_map(|(row, i)| Some((view.vector(*row)?, i.weight)));
        // Once the decay has underflowed, older items add nothing.
        let decays =
            std::iter::successors(Some(1.0), |decay| Some(decay * RECENCY).filter(|&d| d > 1e-20));
        history.vector = mean(
            latest_first.zip(decays).map(|((vector, weight), decay)| (vector, weight * decay)),
        );
        history
    }
}

/// The parts weigh the same. `None` if they give no direction.
pub fn blend(metric: Metric, parts: &[&[f32]]) -> Option<Vec<f32>> {
    let length = |part: &[f32]| part.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
    let weighted =
        parts.iter().map(|&part| (part, length(part))).filter(|&(_, length)| length > 0.0);
    let weight = |length: f64| if metric == Metric::Cosine { length.recip() } else { 1.0 };
    mean(weighted.map(|(part, length)| (part, weight(length)))).filter(|query| length(query) > 0.0)
}

fn mean<'a>(weighted: impl Iterator<Item = (&'a [f32], f64)>) -> Option<Vec<f32>> {
    let (mut sums, mut total) = (Vec::new(), 0.0);
    for (vector, weight) in weighted {
        sums.resize(vector.len(), 0.0);
        sums.iter_mut().zip(vector).for_each(|(sum, &x)| *sum += weight * f64::from(x));
        total += weight.abs();
    }
    (total > 0.0).then(|| sums.iter().map(|sum| (sum / total) as f32).collect())
}
