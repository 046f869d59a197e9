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
pub const TRIAL_CASES: usize = 16_000;
/// Most sites do not keep this ranker, so only one that does spends the time on so many.
const MOST_CASES: usize = 32_000;
/// The cases are among so many of the latest likes, and among the later half of all.
const MOST_LIKES: usize = 200_000;
/// The latest fifth of the cases decide between the rankers.
const VALIDATE_EVERY: usize = 5;
/// A request's history need not have times, so one in this many is learnt from without them.
const TIMELESS_EVERY: usize = 4;
/// The live signals cost time in every request, and say nothing about a history from another day.
/// So their ranker is served only if its NDCG is so many times the other's.
const LEAST_GAIN: f64 = 1.25;

/// A network that has learnt from a replay of the earlier cases, and how it does on the latest.
pub struct LiveTrial {
    signals: SignalSet,
    examples: Examples,
    network: RankerNetwork,
    /// One event in so many became a case.
    stride: usize,
    /// For each case of the validation, the NDCG of that network.
    pub gains: Vec<f64>,
    /// The same of the blend that it is to replace, if one was given.
    timeless_gains: Vec<f64>,
}

/// Takes what [`super::tune`] gave, and replaces it where freshness matters.
pub fn tune_live(
    subject: Subject,
    known: &Histories,
    half_life: HalfLife,
    (timeless, tuning): (Blend, Tuning),
    progress: OnProgress,
) -> Result<(Blend, Tuning)> {
    let subject = subject.as_blended();
    let signals = timeless.ranker.as_ref().map_or_else(|| subject.signals(), SignalSet::read_by);
    let signals = signals.and(SignalSet::live());
    let run = |rival, cases, start: f64| {
        let progress = move |done: f64| progress(start + 0.5 * done);
        LiveTrial::run(subject, known, half_life, (rival, signals), cases, &progress)
    };
    let Some(trial) = run(Some(&timeless), TRIAL_CASES, 0.0)? else {
        return Ok((timeless, tuning));
    };
    let figures = paired(&trial.timeless_gains, &trial.gains);
    let tuning = Tuning { replay: Some(figures), ..tuning };
    if !(figures.is_gain() && figures.new_ndcg >= LEAST_GAIN * figures.old_ndcg) {
        return Ok((timeless, tuning));
    }
    let trial = if trial.stride > 1 && subject.unseen().most_cases.is_none() {
        drop(trial);
        run(None, MOST_CASES, 0.5)?
    } else {
        Some(trial)
    };
    Ok(trial.and_then(|trial| trial.finish(&timeless, tuning)).unwrap_or((timeless, tuning)))
}

/// The time of the first event that a ranker is trained on by replay.
pub fn replay_start(known: &Histories) -> Result<Option<i64>> {
    Ok(start_among(&latest_likes(known, REPLAYED_EVENTS)?))
}

fn start_among(likes: &[TimedLike]) -> Option<i64> {
    likes.get(likes.len() - (likes.len() / 2).min(MOST_LIKES)).map(|like| like.time)
}

impl LiveTrial {
    /// As on a server, the tables end where the replay starts. `None` with too few events that have
    /// times, and that no model has learnt from.
    pub fn run(
        subject: Subject,
        known: &Histories,
        half_life: HalfLife,
        (rival, signals): (Option<&Blend>, SignalSet),
        most_cases: usize,
        progress: OnProgress,
    ) -> Result<Option<Self>> {
        let likes = latest_likes(known, REPLAYED_EVENTS)?;
        let Some(start) = start_among(&likes) else { return Ok(None) };
        let start =
            start.max(subject.trained_until().map_or(start, |until| until.saturating_add(1)));
        let (before, after) = likes.split_at(likes.partition_point(|like| like.time < start));
        let has_history = |like: &TimedLike| like.at > 0;
        let possible = after.iter().filter(|like| has_history(like)).count();
        if possible < FEWEST_CASES || before.is_empty() {
            return Ok(None);
        }
        let (behavior, trend) = Behavior::temporary_with_trend(&known.before(start)?, half_life)?;
        let mut live = Live::after(known, before, trend)?;
        let untrained =
            Blend { reads_live: true, ..Blend::untuned(&subject.overlay.generation().index) };
        let (rows, mut writer) =
            (subject.overlay.existing_rows(), ExampleWriter::create(known.folder())?);
        let (mut has_example, mut timeless_gains) = (Vec::new(), Vec::new());
        let most_cases = subject.unseen().most_cases.unwrap_or(most_cases);
        let (stride, mut passed) = (possible.div_ceil(most_cases), 0);
        for like in after {
            passed += usize::from(has_history(like));
            if has_history(like) && passed.is_multiple_of(stride) {
                let case = Case::at(known, like.user, like.at as usize);
                let scoring =
                    ScoringContext { live: &live, ..subject.scoring(&behavior, &untrained) };
                let mut query = case.query_for(scoring, signals)?;
                query.history.visit.take_if(|_| (passed / stride).is_multiple_of(TIMELESS_EVERY));
                let example = example(scoring, signals, &rows, query, like.row, passed as u64)?;
                let validates = passed > possible - possible / VALIDATE_EVERY;
                example.iter().try_for_each(|example| writer.push(example, validates))?;
                has_example.extend(validates.then_some(example.is_some()));
                if let Some(rival) = rival.filter(|_| validates) {
                    let scoring = ScoringContext { blend: rival, ..scoring };
                    let query = case.query(scoring, Strategy::Auto)?;
                    let unseen = rows.clone().without(&query.history.seen);
                    let page = page(scoring, &query, unseen, FIRST_WINDOW)?;
                    let rank = page.iter().position(|&row| row == like.row);
                    timeless_gains.push(ndcg(rank.map(|rank| rank as u32)));
                }
                progress(0.6 * passed as f64 / possible as f64);
            }
            live.replay(known, like)?;
        }

        let examples = writer.finish()?;
        let (training, validation) = (examples.training(), examples.validation());
        if training.len() < FEWEST_CASES / 2 || validation.is_empty() {
            return Ok(None);
        }
        let network = RankerNetwork::train(&training, Shape::Network);
        let mut ranks = validation.iter().map(|example| rank_of_held_out(&network, *example));
        let gain = |&has_example: &bool| ndcg(has_example.then(|| ranks.next()?).flatten());
        let gains = has_example.iter().map(gain).collect();
        Ok(Some(Self { signals, examples, network, stride, gains, timeless_gains }))
    }

    /// `rival` with a network that is trained on all the examples. `None` if that diverges.
    pub fn finish(self, rival: &Blend, tuning: Tuning) -> Option<(Blend, Tuning)> {
        let (all, validation) = (self.examples.all(), self.examples.validation());
        let network = RankerNetwork::train(&all, Shape::Network);
        let tuning = Tuning {
            ranker: RankerKind::Live,
            examples: all.len(),
            default_loss: None,
            loss: Some(self.network.loss(&validation)),
            ndcg: Some(self.gains.iter().sum::<f64>() / self.gains.len() as f64),
            ..tuning
        };
        let ranker = network.loss(&validation).is_finite().then(|| stored(network, self.signals));
        Some((Blend { ranker: Some(ranker?), reads_live: true, ..rival.clone() }, tuning))
    }
}
