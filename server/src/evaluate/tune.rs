//! Trains the blend's ranker to pick users' latest events, with tables that lack those events.

use std::cmp::Reverse;

use anyhow::Result;
use nextup_model::ranker::{RankerNetwork, Shape};

use super::examples::stored;
use super::holdout::{Case, likes_from_end, sample};
use super::trial::{FEWEST_EXAMPLES, Trial};
use super::{OnProgress, Subject, tune_trained};
use crate::behavior::{Behavior, HalfLife, Histories};
use crate::generation::{Blend, Generation, RankerKind, Tuning};
use crate::recommend::default_network;
use crate::recommend::signals::SignalSet;

const MOST_CASES: usize = 40_000;
/// Where users are few, each gives up to one in this many of its events.
const HELD_OUT_EVERY: usize = 8;

/// False for a ranker from before a signal came or went, which is then worth training again.
pub fn has_tried_all_signals(blend: &Blend, generation: &Generation) -> bool {
    let names = SignalSet::optional(generation).names();
    blend.ranker.is_none() || names.eq(&blend.tried_signals)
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

    let optional = SignalSet::optional(overlay.generation());
    let trials = (1 + optional.each().count()) as f64;
    let try_with = |signals, earlier: usize| {
        let progress = |done| progress(0.8 * (earlier as f64 + done) / trials);
        Trial::run(scoring, signals, known, &cases, &progress)
    };
    let mut best = try_with(SignalSet::core(), 0)?;
    for (at, signal) in optional.each().enumerate() {
        let kept = best.as_ref().map_or_else(SignalSet::core, |best| best.signals);
        let Some(trial) = try_with(kept.and(signal), at + 1)? else { continue };
        if best.as_ref().is_none_or(|best| trial.beats(best)) {
            best = Some(trial);
        }
    }
    let Some(best) = best else { return Ok((untuned, Tuning::default())) };
    let (network, tuning) = choose(&best);
    let ranker = network.map(|network| stored(network, best.signals));
    let tried_signals = optional.names().map(String::from).collect();
    Ok((Blend { ranker, tried_signals, ..untuned }, tuning))
}

/// Of the default weights, a linear ranker and a network, whichever does best on validation.
fn choose(trial: &Trial) -> (Option<RankerNetwork>, Tuning) {
    let (training, validation) = (trial.examples.training(), trial.examples.validation());
    let all = [&training[..], &validation].concat();
    // The network usually wins, so it is trained on all examples meanwhile.
    let (linear, whole_network) = rayon::join(
        || RankerNetwork::train(&training, Shape::Linear),
        || RankerNetwork::train(&all, Shape::Network),
    );
    let untuned = default_network(trial.signals);
    let default_loss = untuned.loss(&validation);
    let (mut best, mut loss, mut kind) = (&untuned, default_loss, RankerKind::Default);
    for (other, its_kind) in [(&linear, RankerKind::Linear), (&trial.network, RankerKind::Network)]
    {
        let its_loss = other.loss(&validation);
        if its_loss < loss {
            (best, loss, kind) = (other, its_loss, its_kind);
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
        default_loss: Some(default_loss),
        loss: Some(loss),
        ndcg: Some(trial.ndcg(best)),
        ..Tuning::default()
    };
    (ranker.filter(|ranker| ranker.loss(&validation).is_finite()), tuning)
}
