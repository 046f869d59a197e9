//! Whether a newly trained sequence model improves the blend.

use anyhow::Result;

use super::metrics::paired;
use super::subject::{OnProgress, Subject};
use super::tune::Tuner;
use super::tune_live::{LiveTrial, TRIAL_CASES};
use crate::behavior::{HalfLife, Histories};
use crate::generation::{Blend, Figures, Tuning};
use crate::recommend::signals::SignalSet;

/// The blend with the model, and how it does beside `without` on events that neither has learnt
/// from. `None` if there are too few of those.
pub fn weigh_sequence(
    subject: Subject,
    known: &Histories,
    half_life: HalfLife,
    (without, tuning): (&Blend, Tuning),
    progress: OnProgress,
) -> Result<Option<(Blend, Tuning, Figures)>> {
    let signals = without.ranker.as_ref().map_or_else(|| subject.signals(), SignalSet::read_by);
    let (others, all) =
        (signals.without(SignalSet::sequence()), signals.and(SignalSet::sequence()));
    let [first, second] = [0.0, 0.5].map(|start| move |done: f64| progress(start + 0.5 * done));
    if without.reads_live {
        let run = |signals, progress| {
            LiveTrial::run(subject, known, half_life, (None, signals), TRIAL_CASES, progress)
        };
        let Some(before) = run(others, &first)?.map(|trial| trial.gains) else { return Ok(None) };
        let Some(trial) = run(all, &second)? else { return Ok(None) };
        let figures = paired(&before, &trial.gains);
        return Ok(trial.finish(without, tuning).map(|(blend, tuning)| (blend, tuning, figures)));
    }
    let Some(tuner) = Tuner::new(subject, known, half_life, &|_| true)? else { return Ok(None) };
    let before = match without.ranker {
        Some(_) => tuner.trial(others, &first)?.map(|trial| trial.cross_validated().to_vec()),
        None => Some(tuner.gains_of(without)?),
    };
    let Some((before, trial)) = before.zip(tuner.trial(all, &second)?) else { return Ok(None) };
    let figures = tuner.compare(&before, trial.cross_validated());
    let (blend, tuning) = tuner.finish(&trial);
    // The default weights do not read the model, so no gain can be had with them.
    let is_usable = blend.ranker.is_some() || !figures.is_gain();
    Ok(is_usable.then(|| (Blend { ranker: blend.ranker, ..without.clone() }, tuning, figures)))
}
