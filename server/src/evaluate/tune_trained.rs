//! Decides what behavior adds to a trained model's score.
//!
//! The model has seen its training events, and would look better on them than it is. So only later
//! events count: some pick a weight, and the others must show that it gains.

use anyhow::Result;
use rayon::prelude::*;

use super::holdout::{Case, sample, without_last_like};
use super::metrics::{ndcg, paired};
use super::subject::MOST_CASES_OF_GRAPHS;
use super::{OnProgress, Subject};
use crate::behavior::{Behavior, HalfLife, Histories};
use crate::generation::{Blend, RankerKind, Tuning};
use crate::recommend::{
    FIRST_WINDOW, FeatureTable, ScoringContext, Sources, Strategy, TrainedModel,
};

/// No more than the check of new settings has to tune on, so that it compares what is served.
const FEWEST_USERS: usize = 100;
const CASES_AT_ONCE: usize = 128;
/// Raw scores have any scale, so the weights tried run from 2^-10 to 2^12, after 0.
const WEIGHTS: usize = 24;

pub fn tune(
    subject: Subject,
    known: &Histories,
    half_life: HalfLife,
    may_hold_out: &dyn Fn(u64) -> bool,
    progress: OnProgress,
) -> Result<(Blend, Tuning)> {
    let generation = subject.overlay.generation();
    let untuned = Blend::untuned(&generation.index);
    let is_new = |case: Case| case.next.time > generation.trained_until();
    let has_case = |&user: &u32| {
        may_hold_out(known.hash(user)) && Case::last_of(known, user).is_some_and(is_new)
    };
    let users =
        sample(known.users().filter(has_case), MOST_CASES_OF_GRAPHS, |user| known.hash(user));
    let mut tuning =
        Tuning { ranker: RankerKind::Model, examples: users.len(), ..Tuning::default() };
    if users.len() < FEWEST_USERS {
        return Ok((untuned, tuning));
    }
    let behavior = Behavior::temporary(&without_last_like(known, &users)?, half_life)?;
    // Any weight over 0 draws the candidates of a blend.
    let blend = Blend { behavior_weight: 1.0, ..untuned.clone() };
    let (scoring, mut gains) = (subject.scoring(&behavior, &blend), Vec::new());
    for some in users.chunks(CASES_AT_ONCE) {
        let cases = some.par_iter().filter_map(|&user| Case::last_of(known, user));
        gains.extend(cases.map(|case| gains_by_weight(scoring, case)).collect::<Result<Vec<_>>>()?);
        progress(gains.len() as f64 / users.len() as f64);
    }

    let of_half = |half: usize, step: usize| {
        Vec::from_iter(gains.iter().skip(half).step_by(2).map(|by_weight| by_weight[step]))
    };
    let total = |step: &usize| of_half(0, *step).iter().sum::<f64>();
    // Of equal weights the least wins.
    let best = (0..WEIGHTS).rev().max_by(|a, b| total(a).total_cmp(&total(b))).unwrap_or(0);
    let figures = paired(&of_half(1, 0), &of_half(1, best));
    let behavior_weight = if figures.is_gain() { weight(best) } else { 0.0 };
    tuning.behavior = Some(figures);
    tuning.ndcg = Some(if behavior_weight > 0.0 { figures.new_ndcg } else { figures.old_ndcg });
    if behavior_weight > 0.0 {
        tuning.ranker = RankerKind::ModelAndBehavior;
    }
    Ok((Blend { behavior_weight, ..untuned }, tuning))
}

fn weight(step: usize) -> f32 {
    if step == 0 { 0.0 } else { 2f32.powi(step as i32 - 11) }
}

/// The case's NDCG@10 under each weight.
fn gains_by_weight(scoring: ScoringContext, case: Case) -> Result<[f64; WEIGHTS]> {
    let query = case.query(scoring, Strategy::Auto)?;
    let Some(model) = TrainedModel::new(scoring, &query)? else { return Ok([0.0; WEIGHTS]) };
    let sources = Sources::only(TrainedModel::FEATURES, model);
    let eligible = scoring.overlay.existing_rows().without(&query.history.seen);
    let features = FeatureTable::of(&sources, sources.candidates(FIRST_WINDOW, &eligible)?)?;
    let next = features.iter().find(|(row, values)| *row == case.next.row && !values[0].is_nan());
    Ok(std::array::from_fn(|step| {
        // The model's score and the co-visits. One with no score is NaN, and ahead of none.
        let score = |values: &[f32]| values[0] + weight(step) * values[1];
        let rank = next.map(|(_, next)| {
            features
                .iter()
                .filter(|(_, other)| score(other) >= score(next))
                .count()
                .saturating_sub(1)
        });
        ndcg(rank.filter(|&rank| rank < FIRST_WINDOW).map(|rank| rank as u32))
    }))
}
