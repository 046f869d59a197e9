//! Trains the blend's ranker to pick users' latest events, with tables that lack those events.

use std::cmp::Reverse;

use anyhow::Result;
use nextup_model::ranker::{Example, RankerNetwork, Shape};
use rayon::prelude::*;

use super::examples::{ExampleWriter, example, rank_of_held_out, stored};
use super::holdout::{Case, likes_from_end, sample};
use super::metrics::ndcg;
use super::{OnProgress, Subject, tune_trained};
use crate::behavior::{Behavior, HalfLife, Histories};
use crate::generation::{Blend, RankerKind, Tuning};
use crate::recommend::{default_network, signals};

const MOST_CASES: usize = 40_000;
/// Where users are few, each gives up to one in this many of its events.
const HELD_OUT_EVERY: usize = 8;
const FEWEST_EXAMPLES: usize = 150;
const CASES_AT_ONCE: usize = 128;
/// One user in this many decides between the rankers.
const VALIDATE_EVERY: u64 = 5;

/// False for a ranker from before a signal was added, which is then worth training again.
pub fn reads_all_signals(blend: &Blend) -> bool {
    let names = signals::features(blend.reads_live).map(|feature| feature.name);
    blend.ranker.as_ref().is_none_or(|ranker| names.eq(&ranker.features))
}

/// Only the users whose hash `may_hold_out` takes are tuned on. The same events give the same blend.
pub fn tune(
    subject: Subject,
    known: &Histories,
    half_life: HalfLife,
    may_hold_out: &dyn Fn(u64) -> bool,
    progress: OnProgress,
) -> Result<(Blend, Tuning)> {
    let overlay = subject.overlay;
    if overlay.generation().bundle.user_encoder().is_some() {
        return tune_trained::tune(subject, known, half_life, may_hold_out, progress);
    }
    let untuned = Blend::untuned(&overlay.generation().index);
    let has_case =
        |&user: &u32| may_hold_out(known.hash(user)) && Case::last_of(known, user).is_some();
    // The latest users are the most like those to come.
    let recency =
        |user| (Reverse(known.events(user).last().map(|event| event.time)), known.hash(user));
    let users = sample(known.users().filter(has_case), MOST_CASES, recency);
    let most_each = MOST_CASES / users.len().max(1);
    let held_out = |user: u32| {
        let events = known.events(user);
        likes_from_end(events)
            .take((likes_from_end(events).count() / HELD_OUT_EVERY).clamp(1, most_each))
    };
    let cases =
        Vec::from_iter(users.iter().flat_map(|&user| held_out(user).map(move |at| (user, at))));
    if cases.len() < FEWEST_EXAMPLES {
        return Ok((untuned, Tuning::default()));
    }
    let earlier = known.narrowed(|user, events| {
        users.binary_search(&user).ok().and_then(|_| held_out(user).last()).unwrap_or(events.len())
    })?;
    let behavior = Behavior::temporary(&earlier, half_life)?;
    let scoring = subject.scoring(&behavior, &untuned);
    let validates = |user| (known.hash(user) >> 8).is_multiple_of(VALIDATE_EVERY);

    let (mut writer, rows) = (ExampleWriter::create(known.folder())?, overlay.existing_rows());
    for (done, some) in cases.chunks(CASES_AT_ONCE).enumerate() {
        let example = |&(user, at): &(u32, usize)| {
            let case = Case::at(known, user, at);
            example(scoring, &rows, case.history(), case.next.row, known.hash(user) ^ at as u64)
        };
        let examples: Vec<_> = some.par_iter().map(example).collect::<Result<_>>()?;
        for (example, &(user, _)) in examples.iter().zip(some) {
            example.iter().try_for_each(|example| writer.push(example, validates(user)))?;
        }
        progress(0.7 * (done * CASES_AT_ONCE) as f64 / cases.len() as f64);
    }
    let examples = writer.finish()?;
    let validation_cases = cases.iter().filter(|&&(user, _)| validates(user)).count();
    let (network, tuning) = choose(&examples.training(), &examples.validation(), validation_cases);
    let ranker = network.map(|network| stored(network, false));
    Ok((Blend { ranker, ..untuned }, tuning))
}

/// Of the default weights, a linear ranker and a network, whichever does best on `validation`.
/// `validation_cases` also counts the misses that gave no example.
fn choose(
    training: &[Example],
    validation: &[Example],
    validation_cases: usize,
) -> (Option<RankerNetwork>, Tuning) {
    let all = [training, validation].concat();
    if all.len() < FEWEST_EXAMPLES || training.is_empty() || validation.is_empty() {
        return (None, Tuning::default());
    }
    let validate = |ranker: RankerNetwork| {
        let gains = validation.iter().map(|example| ndcg(rank_of_held_out(&ranker, *example)));
        (ranker.loss(validation), gains.sum::<f64>() / validation_cases as f64)
    };
    let trial = |shape| validate(RankerNetwork::train(training, shape));
    // The network usually wins, so it is trained on all examples while it is being validated.
    let ((linear, network), whole_network) = rayon::join(
        || rayon::join(|| trial(Shape::Linear), || trial(Shape::Network)),
        || RankerNetwork::train(&all, Shape::Network),
    );
    let untuned = validate(default_network());
    let (mut best, mut kind) = (untuned, RankerKind::Default);
    for (figures, other) in [(linear, RankerKind::Linear), (network, RankerKind::Network)] {
        if figures.0 < best.0 {
            (best, kind) = (figures, other);
        }
    }
    let ranker = match kind {
        RankerKind::Network => Some(whole_network),
        RankerKind::Linear => Some(RankerNetwork::train(&all, Shape::Linear)),
        _ => None,
    };
    let tuning = Tuning {
        ranker: kind,
        examples: all.len(),
        default_loss: Some(untuned.0),
        loss: Some(best.0),
        ndcg: Some(best.1),
        ..Tuning::default()
    };
    (ranker.filter(|ranker| ranker.loss(validation).is_finite()), tuning)
}
