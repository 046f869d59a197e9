//! Trains the blend's ranker to pick users' latest events, with tables that lack those events.

use std::cmp::Reverse;

use anyhow::Result;
use nextup_model::ranker::{Candidate, Example, Ranker, Shape};
use rand::prelude::*;
use rayon::prelude::*;

use super::holdout::{Case, likes_from_end, sample};
use super::metrics::ndcg;
use super::{OnProgress, Subject, trained};
use crate::behavior::{Behavior, HalfLife, Histories};
use crate::generation::{Blend, RankerKind, Tuning};

use crate::recommend::{FIRST_WINDOW, ScoringContext, Signals, default_ranker};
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
const JUDGE_EVERY: u64 = 5;

/// Only the users whose hash `may_hold_out` takes are tuned on. The same events give the same blend.
pub fn tune(
    subject: Subject,
    known: &Histories,
    half_life: HalfLife,
    may_hold_out: &dyn Fn(u64) -> bool,
    progress: OnProgress,
) -> Result<(Blend, Tuning)> {
    let overlay = subject.overlay;
    if overlay.generation().bundle.is_trained() {
        return trained::tune(subject, known, half_life, may_hold_out, progress);
    }
    let untuned = Blend::untuned(&overlay.generation().index);
    let has_case =
        |&user: &u32| may_hold_out(known.hash(user)) && Case::last_of(known, user).is_some();
    // The latest users are the most like those to come.
    let lateness =
        |user| (Reverse(known.steps(user).last().map(|step| step.time)), known.hash(user));
    let users = sample(known.users().filter(has_case), MOST_CASES, lateness);
    let most_each = MOST_CASES / users.len().max(1);
    let held_out = |user: u32| {
        let steps = known.steps(user);
        likes_from_end(steps)
            .take((likes_from_end(steps).count() / HELD_OUT_EVERY).clamp(1, most_each))
    };
    let cases =
        Vec::from_iter(users.iter().flat_map(|&user| held_out(user).map(move |at| (user, at))));
    if cases.len() < FEWEST_EXAMPLES {
        return Ok((untuned, Tuning::default()));
    }
    let earlier = known.narrowed(|user, steps| {
        users.binary_search(&user).ok().and_then(|_| held_out(user).last()).unwrap_or(steps.len())
    })?;
    let behavior = Behavior::temporary(&earlier, half_life)?;
    let context = subject.context(&behavior, &untuned);
    let judges = |user| (known.hash(user) >> 8).is_multiple_of(JUDGE_EVERY);

    let (folder, rows) = (tempfile::tempdir_in(known.folder())?, overlay.existing_rows());
    let (mut candidates, mut spans) =
        (ArrayWriter::create(&folder.path().join("examples"))?, Vec::new());
    for (done, some) in cases.chunks(CASES_AT_ONCE).enumerate() {
        let example = |&(user, at): &(u32, usize)| {
            example(context, &rows, Case::at(known, user, at), known.hash(user) ^ at as u64)
        };
        let examples: Vec<_> = some.par_iter().map(example).collect::<Result<_>>()?;
        for (example, &(user, _)) in examples.iter().zip(some).filter(|(one, _)| one.len() > 1) {
            let start = candidates.written();
            candidates.extend(example)?;
            spans.push((start..start + example.len(), judges(user)));
        }
        progress(0.7 * (done * CASES_AT_ONCE) as f64 / cases.len() as f64);
    }
    let candidates = candidates.finish()?;
    let examples_of = |judging: bool| -> Vec<Example> {
        let spans = spans.iter().filter(|(_, is_judge)| *is_judge == judging);
        spans.map(|(span, _)| &candidates[span.clone()]).collect()
    };
    let judged_cases = cases.iter().filter(|&&(user, _)| judges(user)).count();
    let (ranker, tuning) = choose(&examples_of(false), &examples_of(true), judged_cases);
    Ok((Blend { ranker, ..untuned }, tuning))
}

/// The case's candidates as serving finds them, the held-out item first. Empty if it is of no use.
fn example(
    context: ScoringContext,
    rows: &RowSet,
    case: Case,
    seed: u64,
) -> Result<Vec<Candidate>> {
    let (history, next) = (case.history(), case.next.row);
    let signals = if history.seen.contains(next) { None } else { Signals::new(context, &history)? };
    let Some(signals) = signals else { return Ok(Vec::new()) };
    let open = rows.clone().without(&history.seen);
    let mut found = signals.candidates(FIRST_WINDOW, &open, None)?;
    found.sort_unstable();
    found.dedup();

    let mut rng = StdRng::seed_from_u64(seed);
    let is_found = |row: u32| found.binary_search(&row).is_ok();
    if !is_found(next) && rng.random_range(0..MISS_EVERY) > 0 {
        return Ok(Vec::new());
    }
    let drawn = (0..RANDOM_ROWS).map(|_| rng.random_range(0..context.overlay.rows()));
    let drawn = drawn.filter(|&row| open.contains(row) && !is_found(row));
    let log_multiplicity = (context.overlay.rows() as f32 / RANDOM_ROWS as f32).max(1.0).ln();
    let others = found.iter().copied().chain(drawn).filter(|&row| row != next);
    let candidate = |row| Candidate {
        features: signals.features(row),
        log_multiplicity: if is_found(row) { 0.0 } else { log_multiplicity },
    };
    Ok([next].into_iter().chain(others).map(candidate).collect())
}

/// Of the default weights, a linear ranker and a network, whichever does best on `judging`.
/// `judged_cases` also counts the misses that gave no example.
fn choose(
    learning: &[Example],
    judging: &[Example],
    judged_cases: usize,
) -> (Option<Ranker>, Tuning) {
    let all = [learning, judging].concat();
    if all.len() < FEWEST_EXAMPLES || learning.is_empty() || judging.is_empty() {
        return (None, Tuning::default());
    }
    let judge = |ranker: Ranker| {
        let gains = judging.iter().map(|example| ndcg(place_of_held_out(&ranker, example)));
        (ranker.loss(judging), gains.sum::<f64>() / judged_cases as f64)
    };
    let trial = |shape| judge(Ranker::train(learning, shape));
    // The network usually wins, so it is trained on all examples while it is being judged.
    let ((linear, network), whole_network) = rayon::join(
        || rayon::join(|| trial(Shape::Linear), || trial(Shape::Network)),
        || Ranker::train(&all, Shape::Network),
    );
    let untuned = judge(default_ranker());
    let (mut best, mut kind) = (untuned, RankerKind::Default);
    for (figures, other) in [(linear, RankerKind::Linear), (network, RankerKind::Network)] {
        if figures.0 < best.0 {
            (best, kind) = (figures, other);
        }
    }
    let ranker = match kind {
        RankerKind::Network => Some(whole_network),
        RankerKind::Linear => Some(Ranker::train(&all, Shape::Linear)),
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
    (ranker.filter(|ranker| ranker.loss(judging).is_finite()), tuning)
}

/// Where it stands on a first page, for which the rows drawn at random are no candidates.
fn place_of_held_out(ranker: &Ranker, example: Example) -> Option<u32> {
    let (held_out, others) = example.split_first()?;
    let (own, is_found) =
        (ranker.logit(&held_out.features), |one: &Candidate| one.log_multiplicity == 0.0);
    let ahead = others
        .iter()
        .filter(|other| is_found(other) && ranker.logit(&other.features) >= own)
        .count();
    (is_found(held_out) && ahead < FIRST_WINDOW).then_some(ahead as u32)
}
