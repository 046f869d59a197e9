//! Trains the blend's ranker to pick users' latest events, with tables that lack those events.

use std::cmp::Reverse;
use std::ops::Range;

use anyhow::Result;
use nextup_model::ranker::{Example, RankerNetwork, Shape, StoredRanker};
use rand::prelude::*;
use rayon::prelude::*;

use super::holdout::{Case, likes_from_end, sample};
use super::metrics::ndcg;
use super::{OnProgress, Subject, tune_trained};
use crate::behavior::{Behavior, HalfLife, Histories};
use crate::generation::{Blend, RankerKind, Tuning};
use crate::recommend::signals::{self, Profile};
use crate::recommend::{
    FIRST_WINDOW, FeatureTable, ResolvedQuery, ScoringContext, default_network,
};
use crate::store::{ArrayWriter, RowSet};

const MOST_CASES: usize = 40_000;
/// Where users are few, each gives up to one in this many of its events.
const HELD_OUT_EVERY: usize = 8;
const FEWEST_EXAMPLES: usize = 150;
const CASES_AT_ONCE: usize = 128;
/// Rows drawn at random teach the ranker about the rest of the catalogue, where filters lead.
const RANDOM_ROWS: usize = 12;
/// Most held-out items are not among the candidates. One in this many of those is learnt from.
const MISS_EVERY: u64 = 4;
/// One user in this many decides between the rankers.
const VALIDATE_EVERY: u64 = 5;

/// False for a ranker from before a signal was added, which is then worth training again.
pub fn reads_all_signals(blend: &Blend) -> bool {
    let names = signals::features().map(|feature| feature.name);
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

    let (folder, rows) = (tempfile::tempdir_in(known.folder())?, overlay.existing_rows());
    let create = |name| ArrayWriter::<f32>::create(&folder.path().join(name));
    let (mut features, mut multiplicities) = (create("features")?, create("multiplicities")?);
    let mut spans = Vec::new();
    for (done, some) in cases.chunks(CASES_AT_ONCE).enumerate() {
        let example = |&(user, at): &(u32, usize)| {
            example(scoring, &rows, Case::at(known, user, at), known.hash(user) ^ at as u64)
        };
        let examples: Vec<_> = some.par_iter().map(example).collect::<Result<_>>()?;
        for (example, &(user, _)) in examples.iter().zip(some) {
            let Some((table, log_multiplicities)) = example else { continue };
            let start = multiplicities.written();
            features.extend(table.values())?;
            multiplicities.extend(log_multiplicities)?;
            spans.push((start..multiplicities.written(), validates(user)));
        }
        progress(0.7 * (done * CASES_AT_ONCE) as f64 / cases.len() as f64);
    }
    let (features, multiplicities) = (features.finish()?, multiplicities.finish()?);
    let names = Vec::from_iter(signals::features().map(|feature| feature.name.to_owned()));
    let examples_of = |validating: bool| -> Vec<Example> {
        let example = |(span, _): &(Range<usize>, bool)| Example {
            features: &features[span.start * names.len()..span.end * names.len()],
            log_multiplicities: &multiplicities[span.clone()],
        };
        spans.iter().filter(|(_, validates)| *validates == validating).map(example).collect()
    };
    let validation_cases = cases.iter().filter(|&&(user, _)| validates(user)).count();
    let (network, tuning) = choose(&examples_of(false), &examples_of(true), validation_cases);
    let ranker = network.map(|network| StoredRanker { features: names, network });
    Ok((Blend { ranker, ..untuned }, tuning))
}

/// The features and log multiplicities of the case's candidates as serving finds them, the held-out
/// item first. `None` if there is nothing to learn from it.
fn example(
    scoring: ScoringContext,
    rows: &RowSet,
    case: Case,
    seed: u64,
) -> Result<Option<(FeatureTable, Vec<f32>)>> {
    let (mut history, next) = (case.history(), case.next.row);
    // Dislikes steer a request with fixed weights, apart from the ranker.
    history.entries.retain(|entry| entry.weight > 0.0);
    let query = ResolvedQuery { history, ..ResolvedQuery::default() };
    let profile =
        if query.history.seen.contains(next) { None } else { Profile::new(scoring, &query)? };
    let Some(sources) = profile.map(signals::open).transpose()? else { return Ok(None) };
    let eligible = rows.clone().without(&query.history.seen);
    let found = sources.candidates(FIRST_WINDOW, [&eligible])?;

    let mut rng = StdRng::seed_from_u64(seed);
    let is_found = |row: u32| found.binary_search(&row).is_ok();
    if !is_found(next) && rng.random_range(0..MISS_EVERY) > 0 {
        return Ok(None);
    }
    let drawn = (0..RANDOM_ROWS).map(|_| rng.random_range(0..scoring.overlay.rows()));
    let drawn = drawn.filter(|&row| eligible.contains(row) && !is_found(row));
    let others = found.iter().copied().chain(drawn).filter(|&row| row != next);
    let rows = Vec::from_iter([next].into_iter().chain(others));
    if rows.len() == 1 {
        return Ok(None);
    }
    let of_drawn = (scoring.overlay.rows() as f32 / RANDOM_ROWS as f32).max(1.0).ln();
    let multiplicities =
        rows.iter().map(|&row| if is_found(row) { 0.0 } else { of_drawn }).collect();
    Ok(Some((FeatureTable::of(&sources, rows)?, multiplicities)))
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

/// Where it stands on a first page, for which the rows drawn at random are no candidates.
fn rank_of_held_out(ranker: &RankerNetwork, example: Example) -> Option<u32> {
    let mut candidates = example.candidates();
    let (held_out, _) = candidates.next().filter(|&(_, multiplicity)| multiplicity == 0.0)?;
    let own = ranker.logit(held_out);
    let is_ahead =
        |&(other, multiplicity): &(&[f32], f32)| multiplicity == 0.0 && ranker.logit(other) >= own;
    let ahead = candidates.filter(is_ahead).count();
    (ahead < FIRST_WINDOW).then_some(ahead as u32)
}
