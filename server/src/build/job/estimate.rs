//! The time that a job has left. It comes from what was measured, and otherwise there is none.

use super::report::Report;
use super::stage::{PlannedStage, Stage};

/// A pace that was watched for less says little.
const LEAST_WATCHED_SECONDS: f64 = 1.0;
/// Two jobs' counts, or their times in one stage, are alike within this factor.
const TOLERANCE: f64 = 1.25;

/// How much of the current stage was done, in how long.
#[derive(Clone, Copy)]
pub struct Pace {
    pub fraction: f64,
    pub seconds: f64,
}

/// Only encoding takes even steps. Other stages have parts whose costs differ from job to job.
pub fn left_in_stage(report: &Report, pace: Option<Pace>) -> Option<f64> {
    let is_even = matches!(report.stage, Stage::Encode | Stage::Pictures);
    let pace = pace.filter(|pace| pace.seconds >= LEAST_WATCHED_SECONDS && pace.fraction > 0.0)?;
    is_even.then(|| (1.0 - report.stage_progress) * pace.seconds / pace.fraction)
}

/// `earlier` is the last job that succeeded with the same request, and `later` are the stages to come.
pub fn left_in_job(report: &Report, earlier: &Report, later: &[PlannedStage]) -> Option<f64> {
    // Nobody knows when held-out events will stop improving.
    let has_passes = |stage| matches!(stage, Stage::Train | Stage::Refit);
    let trains = |planned: &PlannedStage| has_passes(planned.stage) && planned.weight > 0.0;
    let is_training =
        report.stage == Stage::Train || has_passes(report.stage) && report.training.is_some();
    if is_training || later.iter().any(trains) || !is_alike(report, earlier) {
        return None;
    }
    let cost = |report: &Report, stage| report.stage_seconds.get(&stage).copied().unwrap_or(0.0);
    let (expected, spent) = (cost(earlier, report.stage), cost(report, report.stage));
    let is_on_time = report.stage > Stage::Encode && spent <= expected * TOLERANCE + 1.0;
    let current = report.stage_eta_seconds.or(is_on_time.then_some((expected - spent).max(0.0)))?;
    Some(current + later.iter().map(|planned| cost(earlier, planned.stage)).sum::<f64>())
}

/// Whether both have as much to do, as far as this one knows yet.
fn is_alike(report: &Report, earlier: &Report) -> bool {
    let are_close = |a: f64, b: f64| a <= b * TOLERANCE && b <= a * TOLERANCE;
    // Past a fifth of new vectors, nothing is inherited.
    let starts_anew = |job: &Report| u64::from(job.items_encoded) * 4 > job.items_reused.into();
    are_close(report.items.into(), earlier.items.into())
        && (report.events == 0 || are_close(report.events as f64, earlier.events as f64))
        && starts_anew(report) == starts_anew(earlier)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LATER: [PlannedStage; 1] = [PlannedStage::new(Stage::Tune, 0.5)];

    fn job(stage: Stage, items_encoded: u32, seconds: &[(Stage, f64)]) -> Report {
        let (items, stage_seconds) = (100, seconds.iter().copied().collect());
        let items_reused = items - items_encoded;
        Report { stage, items, items_encoded, items_reused, stage_seconds, ..Report::default() }
    }

    #[test]
    fn a_stage_is_timed_only_while_it_encodes_at_a_known_pace() {
        let left = |stage, fraction, seconds| {
            let report = Report { stage_progress: 0.5, ..job(stage, 50, &[]) };
            left_in_stage(&report, Some(Pace { fraction, seconds }))
        };
        assert_eq!(left(Stage::Encode, 0.25, 10.0), Some(20.0));
        assert_eq!(left(Stage::Encode, 0.0, 10.0), None);
        assert_eq!(left(Stage::Encode, 0.25, 0.1), None);
        assert_eq!(left(Stage::Tune, 0.25, 10.0), None);
    }

    #[test]
    fn a_job_is_timed_only_by_one_that_had_as_much_to_do() {
        let earlier = job(Stage::Clean, 100, &[(Stage::Graph, 20.0), (Stage::Tune, 7.0)]);
        let left = |report| left_in_job(&report, &earlier, &LATER);
        let in_graph = |encoded, spent| job(Stage::Graph, encoded, &[(Stage::Graph, spent)]);
        assert_eq!(left(in_graph(90, 5.0)), Some(22.0));
        assert_eq!(left(in_graph(90, 40.0)), None);
        assert_eq!(left(in_graph(3, 5.0)), None);
        assert_eq!(left(Report { items: 200, ..in_graph(90, 5.0) }), None);

        let loading = job(Stage::Encode, 90, &[]);
        assert_eq!(left(loading.clone()), None);
        assert_eq!(left(Report { stage_eta_seconds: Some(3.0), ..loading }), Some(10.0));
    }
}
