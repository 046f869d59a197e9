//! Keeps a running job's report, and works out its progress and its ETA.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::estimate::{Pace, left_in_job, left_in_stage};
use super::report::Report;
use super::stage::{PlannedStage, Stage};

#[derive(Clone)]
pub struct Progress(Arc<Mutex<ProgressState>>);

struct ProgressState {
    plan: &'static [PlannedStage],
    report: Report,
    /// That of the last job that succeeded with the same request.
    previous: Option<Report>,
    /// The stage's seconds are counted up to here.
    counted_until: Instant,
    /// When the stage's pace began to be measured, and how far it had come by then.
    paced_from: Option<(Instant, f64)>,
}

impl Progress {
    pub fn new(
        plan: &'static [PlannedStage],
        mut report: Report,
        previous: Option<Report>,
    ) -> Self {
        // A job that has not started has the default report, whatever its kind.
        let planned = plan.iter().find(|planned| planned.stage == report.stage).or(plan.first());
        report.stage = planned.map_or(report.stage, |planned| planned.stage);
        Self(Arc::new(Mutex::new(ProgressState {
            plan,
            report,
            previous,
            counted_until: Instant::now(),
            paced_from: None,
        })))
    }

    pub fn enter(&self, stage: Stage) {
        let mut state = self.0.lock();
        state.count_time();
        (state.report.stage, state.report.stage_progress, state.paced_from) = (stage, 0.0, None);
    }

    /// `fraction` is how much of the stage is done.
    pub fn advance(&self, fraction: f64) {
        let mut state = self.0.lock();
        state.report.stage_progress = fraction.clamp(state.report.stage_progress, 1.0);
        if fraction > 0.0 && state.paced_from.is_none() {
            state.paced_from = Some((Instant::now(), fraction));
        }
    }

    /// The work so far says nothing about the pace of what follows.
    pub fn restart_pace(&self) {
        self.0.lock().paced_from = None;
    }

    pub fn update(&self, change: impl FnOnce(&mut Report)) {
        change(&mut self.0.lock().report);
    }

    pub fn warn(&self, warning: String) {
        tracing::warn!("{warning}");
        self.update(|report| {
            report.warnings.retain(|earlier| *earlier != warning);
            report.warnings.push(warning);
        });
    }

    pub fn report(&self) -> Report {
        let mut state = self.0.lock();
        state.count_time();
        let mut report =
            Report { overall_progress: state.overall_progress(), ..state.report.clone() };
        let pace = state.paced_from.map(|(since, from)| Pace {
            fraction: report.stage_progress - from,
            seconds: since.elapsed().as_secs_f64(),
        });
        report.stage_eta_seconds = left_in_stage(&report, pace).map(f64::ceil);
        let later = state.split_plan().1.get(1..).unwrap_or_default();
        let left = state.previous.as_ref().and_then(|job| left_in_job(&report, job, later));
        Report { eta_seconds: left.map(f64::ceil), ..report }
    }
}

impl ProgressState {
    fn count_time(&mut self) {
        let since = std::mem::replace(&mut self.counted_until, Instant::now());
        let seconds = self.report.stage_seconds.entry(self.report.stage).or_default();
        *seconds = ((*seconds + since.elapsed().as_secs_f64()) * 1e4).round() / 1e4;
    }

    /// The stages that are done, and the current one with those after it.
    fn split_plan(&self) -> (&[PlannedStage], &[PlannedStage]) {
        let current = self.plan.iter().position(|planned| planned.stage == self.report.stage);
        self.plan.split_at(current.unwrap_or(0))
    }

    fn overall_progress(&self) -> f64 {
        let (done, rest) = self.split_plan();
        let current = rest.first().map(|planned| planned.weight * self.report.stage_progress);
        let total: f64 = self.plan.iter().map(|planned| planned.weight).sum();
        (done.iter().map(|planned| planned.weight).chain(current).sum::<f64>() / total).min(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAN: [PlannedStage; 2] =
        [PlannedStage::new(Stage::Encode, 0.75), PlannedStage::new(Stage::Check, 0.25)];

    #[test]
    fn progress_follows_the_plan_and_a_first_job_has_no_eta() {
        let progress = Progress::new(&PLAN, Report { items: 10, ..Report::default() }, None);
        let state = || {
            let report = progress.report();
            (report.stage, report.overall_progress, report.eta_seconds)
        };
        assert_eq!(state(), (Stage::Encode, 0.0, None));
        progress.advance(0.5);
        assert_eq!(state(), (Stage::Encode, 0.375, None));
        progress.enter(Stage::Check);
        assert_eq!(state(), (Stage::Check, 0.75, None));
    }
}
