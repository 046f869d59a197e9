//! Trains the blend's ranker to pick users' latest events, with tables that lack those events.

use anyhow::Result;
use nextup_model::ranker::{RankerNetwork, Shape};

use super::cases::TuningCases;
use super::examples::stored;
use super::holdout::Case;
use super::metrics::{ndcg, paired, ranks};
use super::trial::{FEWEST_EXAMPLES, Trial};
use super::{OnProgress, Subject, tune_trained};
use crate::behavior::{Behavior, HalfLife, Histories};
use crate::generation::{Blend, Figures, Generation, RankerKind, Tuning};
use crate::recommend::signals::SignalSet;
use crate::recommend::{FIRST_WINDOW, Strategy, default_network};

/// False for a ranker from before a signal came or went, which is then worth training again.
pub fn has_tried_all_signals(blend: &Blend, generation: &Generation) -> bool {
    let names = SignalSet::optional(generation).names();
    blend.ranker.is_none() || names.eq(&blend.tried_signals)
}

/// The cases of one tuning, and tables that lack them.
pub struct Tuner<'a> {
    subject: Subject<'a>,
    known: &'a Histories<'a>,
    cases: TuningCases,
    behavior: Behavior,
    untuned: Blend,
}

/// Only the users whose hash `may_hold_out` takes are tuned on. The same events give the same blend.
pub fn tune(
    subject: Subject,
    known: &Histories,
    half_life: HalfLife,
    may_hold_out: &dyn Fn(u64) -> bool,
    progress: OnProgress,
) -> Result<(Blend, Tuning)> {
    let (subject, generation) = (subject.as_blended(), subject.overlay.generation());
    let is_supplied = generation.bundle.user_encoder().is_some();
    let plain = match is_supplied {
        true => tune_trained::tune(subject, known, half_life, may_hold_out, &|_| ())?,
        false => (Blend::untuned(&generation.index), Tuning::default()),
    };
    let Some(tuner) = Tuner::new(subject, known, half_life, may_hold_out)? else {
        return Ok(plain);
    };
    let optional = SignalSet::optional(generation);
    let trials = (1 + optional.each().count()) as f64;
    let try_with = |signals, earlier: usize| {
        tuner.trial(signals, &|done| progress(0.8 * (earlier as f64 + done) / trials))
    };
    let mut best = try_with(subject.signals(), 0)?;
    for (at, signal) in optional.each().enumerate() {
        let kept = best.as_ref().map_or_else(|| subject.signals(), |best| best.signals);
        let Some(trial) = try_with(kept.and(signal), at + 1)? else { continue };
        if best.as_ref().is_none_or(|best| tuner.is_better(&trial, best)) {
            best = Some(trial);
        }
    }
    let Some(best) = best else { return Ok(plain) };
    let (blend, tuning) = tuner.finish(&best);
    let blend = Blend { tried_signals: optional.names().map(String::from).collect(), ..blend };
    if !is_supplied {
        return Ok((blend, tuning));
    }
    // The bundle's own score stands, unless the blend that reads it does better.
    let figures = tuner.compare(&tuner.gains_of(&plain.0)?, best.cross_validated());
    Ok(if figures.is_gain() && blend.ranker.is_some() {
        let blend = Blend { behavior_weight: plain.0.behavior_weight, ..blend };
        (blend, Tuning { behavior: plain.1.behavior, blend: Some(figures), ..tuning })
    } else {
        (plain.0, Tuning { blend: Some(figures), ..plain.1 })
    })
}

impl<'a> Tuner<'a> {
    /// `None` if there are too few cases.
    pub fn new(
        subject: Subject<'a>,
        known: &'a Histories<'a>,
        half_life: HalfLife,
        may_hold_out: &dyn Fn(u64) -> bool,
    ) -> Result<Option<Self>> {
        let cases = TuningCases::of(known, may_hold_out, subject.unseen());
        if cases.all().len() < FEWEST_EXAMPLES {
            return Ok(None);
        }
        let behavior = Behavior::temporary(&cases.before(known)?, half_life)?;
        let untuned = Blend::untuned(&subject.overlay.generation().index);
        Ok(Some(Self { subject, known, cases, behavior, untuned }))
    }

    pub fn trial(&self, signals: SignalSet, progress: OnProgress) -> Result<Option<Trial>> {
        let scoring = self.subject.scoring(&self.behavior, &self.untuned);
        Trial::run(scoring, signals, self.known, self.cases.all(), progress)
    }

    /// Each case's NDCG under a blend that has learnt nothing from them.
    pub fn gains_of(&self, blend: &Blend) -> Result<Vec<f64>> {
        let cases = self.cases.all().iter().map(|&(user, at)| Case::at(self.known, user, at));
        let (scoring, rows) =
            (self.subject.scoring(&self.behavior, blend), self.subject.overlay.existing_rows());
        let ranks =
            ranks(scoring, &rows, &Vec::from_iter(cases), Strategy::Auto, FIRST_WINDOW, &|_| ())?;
        Ok(ranks.ranks.into_iter().map(ndcg).collect())
    }

    /// Both have a figure for each case. They are paired by user, whose cases are not independent.
    pub fn compare(&self, before: &[f64], after: &[f64]) -> Figures {
        let users = Vec::from_iter(self.cases.all().chunk_by(|a, b| a.0 == b.0).map(<[_]>::len));
        let usual = self.cases.all().len() as f64 / users.len() as f64;
        let [before, after] = [before, after].map(|gains| {
            let mut gains = gains.iter();
            Vec::from_iter(
                users.iter().map(|&count| gains.by_ref().take(count).sum::<f64>() / usual),
            )
        });
        paired(&before, &after)
    }

    fn is_better(&self, trial: &Trial, other: &Trial) -> bool {
        let figures = self.compare(other.cross_validated(), trial.cross_validated());
        tracing::debug!("with {:?}: {figures:?}", Vec::from_iter(trial.signals.names()));
        figures.is_gain()
    }

    pub fn finish(&self, trial: &Trial) -> (Blend, Tuning) {
        let (network, tuning) = choose(trial);
        let ranker = network.map(|network| stored(network, trial.signals));
        (Blend { ranker, ..self.untuned.clone() }, tuning)
    }
}

/// Of the default weights, a linear ranker and a network, whichever does best on validation.
fn choose(trial: &Trial) -> (Option<RankerNetwork>, Tuning) {
    let (training, validation) = (trial.examples.training(), trial.examples.validation());
    let all = [&training[..], &validation].concat();
    // The network usually wins, so it is trained on all examples meanwhile.
    let ([linear, network], whole_network) = rayon::join(
        || [Shape::Linear, Shape::Network].map(|shape| RankerNetwork::train(&training, shape)),
        || RankerNetwork::train(&all, Shape::Network),
    );
    let untuned = default_network(trial.signals);
    let default_loss = untuned.loss(&validation);
    let (mut best, mut loss, mut kind) = (&untuned, default_loss, RankerKind::Default);
    for (other, its_kind) in [(&linear, RankerKind::Linear), (&network, RankerKind::Network)] {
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
