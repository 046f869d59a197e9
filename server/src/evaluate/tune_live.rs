//! Trains a ranker on the features as they stood just before each event, by replaying the log.

use anyhow::Result;
use nextup_model::ranker::{RankerNetwork, Shape};

use super::examples::{ExampleWriter, Examples, example, rank_of_held_out, stored};
use super::holdout::Case;
use super::metrics::{ndcg, page, paired};
use super::subject::{OnProgress, Subject};
use crate::behavior::{
    Behavior, HalfLife, Histories, Live, REPLAYED_EVENTS, TimedLike, latest_likes,
};
use crate::generation::{Blend, RankerKind, Tuning};
use crate::recommend::signals::SignalSet;
use crate::recommend::{FIRST_WINDOW, ScoringContext, Strategy};

const FEWEST_CASES: usize = 1000;
const MOST_CASES: usize = 16_000;
/// The cases are among so many of the latest likes, and among the later half of all.
const MOST_LIKES: usize = 200_000;
/// The latest fifth of the cases decide between the rankers.
const VALIDATE_EVERY: usize = 5;
/// A request's history need not have times, so one in this many is learnt from without them.
const TIMELESS_EVERY: usize = 4;
/// The live signals cost time in every request, and say nothing about a history from another day.
/// So their ranker is served only if its NDCG is so many times the other's.
const LEAST_GAIN: f64 = 1.25;

struct Replayed {
    examples: Examples,
    /// For each case of the validation, the NDCG of the ranker that knows no time, and whether the
    /// case gave an example.
    validation: Vec<(f64, bool)>,
}

/// Takes what [`super::tune`] gave, and replaces it where freshness matters.
pub fn tune_live(
    subject: Subject,
    known: &Histories,
    half_life: HalfLife,
    (timeless, tuning): (Blend, Tuning),
    progress: OnProgress,
) -> Result<(Blend, Tuning)> {
    let is_trained = subject.overlay.generation().bundle.user_encoder().is_some();
    let signals = timeless.ranker.as_ref().map_or_else(SignalSet::core, SignalSet::read_by);
    let signals = signals.and(SignalSet::live());
    let replayed = if is_trained {
        None
    } else {
        replay(subject, known, half_life, &timeless, signals, progress)?
    };
    let Some(Replayed { examples, validation: cases }) = replayed else {
        return Ok((timeless, tuning));
    };
    let (training, validation) = (examples.training(), examples.validation());
    if training.len() < FEWEST_CASES / 2 || validation.is_empty() {
        return Ok((timeless, tuning));
    }
    let trial = RankerNetwork::train(&training, Shape::Network);
    let mut gains = validation.iter().map(|example| ndcg(rank_of_held_out(&trial, *example)));
    let gain = |&(_, has_example): &(f64, bool)| {
        if has_example { gains.next().unwrap_or(0.0) } else { 0.0 }
    };
    let figures = paired(
        &Vec::from_iter(cases.iter().map(|case| case.0)),
        &Vec::from_iter(cases.iter().map(gain)),
    );
    let tuning = Tuning { replay: Some(figures), ..tuning };
    if figures.interval[0] <= 0.0 || figures.new_ndcg < LEAST_GAIN * figures.old_ndcg {
        return Ok((timeless, tuning));
    }
    let all = [&training[..], &validation].concat();
    let network = RankerNetwork::train(&all, Shape::Network);
    if !network.loss(&validation).is_finite() {
        return Ok((timeless, tuning));
    }
    let tuning = Tuning {
        ranker: RankerKind::Live,
        examples: all.len(),
        default_loss: None,
        loss: Some(trial.loss(&validation)),
        ndcg: Some(figures.new_ndcg),
        ..tuning
    };
    Ok((Blend { ranker: Some(stored(network, signals)), reads_live: true, ..timeless }, tuning))
}

/// As on a server, the tables end where the replay starts. `None` with too few events that have times.
fn replay(
    subject: Subject,
    known: &Histories,
    half_life: HalfLife,
    timeless: &Blend,
    signals: SignalSet,
    progress: OnProgress,
) -> Result<Option<Replayed>> {
    let likes = latest_likes(known, REPLAYED_EVENTS)?;
    let Some(start) = likes.get(likes.len() - (likes.len() / 2).min(MOST_LIKES)) else {
        return Ok(None);
    };
    let (before, after) = likes.split_at(likes.partition_point(|like| like.time < start.time));
    let has_history = |like: &TimedLike| like.at > 0;
    let possible = after.iter().filter(|like| has_history(like)).count();
    if possible < FEWEST_CASES || before.is_empty() {
        return Ok(None);
    }
    let (behavior, trend) = Behavior::temporary_with_trend(&known.before(start.time)?, half_life)?;
    let mut live = Live::after(known, before, trend)?;
    let (untrained, rows) = (
        Blend { reads_live: true, ranker: None, ..timeless.clone() },
        subject.overlay.existing_rows(),
    );
    let (mut writer, mut validation) = (ExampleWriter::create(known.folder())?, Vec::new());
    let (stride, mut passed) = (possible.div_ceil(MOST_CASES), 0);
    for like in after {
        passed += usize::from(has_history(like));
        if has_history(like) && passed.is_multiple_of(stride) {
            let case = Case::at(known, like.user, like.at as usize);
            let scoring = ScoringContext { live: &live, ..subject.scoring(&behavior, &untrained) };
            let mut history = case.history();
            history.latest_time.take_if(|_| (passed / stride).is_multiple_of(TIMELESS_EVERY));
            let example = example(scoring, signals, &rows, history, like.row, passed as u64)?;
            let validates = passed > possible - possible / VALIDATE_EVERY;
            example.iter().try_for_each(|example| writer.push(example, validates))?;
            if validates {
                let scoring = ScoringContext { blend: timeless, ..scoring };
                let query = case.query(scoring, Strategy::Auto)?;
                let page =
                    page(scoring, &query, rows.clone().without(&query.history.seen), FIRST_WINDOW)?;
                let rank = page.iter().position(|&row| row == like.row);
                validation.push((ndcg(rank.map(|rank| rank as u32)), example.is_some()));
            }
            progress(0.6 * passed as f64 / possible as f64);
        }
        live.replay(known, like);
    }
    Ok(Some(Replayed { examples: writer.finish()?, validation }))
}
