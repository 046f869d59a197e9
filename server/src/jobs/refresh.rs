//! When a job is worth its time for the sake of new events, or of pictures that may fail again.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::job::Job;
use super::queue::Queue;
use crate::build::Stage;
use crate::catalog::CatalogState;
use crate::generation::Manifest;

/// A tenth more events are worth a refresh, within these bounds. The event log holds over twice
/// the upper one, so that a restart misses none.
const FEWEST_EVENTS: u64 = 1000;
const MOST_EVENTS: u64 = 100_000;
/// After this, so is any change. That also clears erased events from the tables of a quiet site.
const LONGEST_REST: Duration = Duration::from_secs(86_400);
/// A refresh waits so many times as long as the last job took.
const REST_AFTER_JOB: u32 = 19;
const LEAST_REST: Duration = Duration::from_secs(60);
/// After a job that failed, was canceled or was not activated.
const REST_AFTER_SETBACK: Duration = Duration::from_secs(3600);

struct LastJob {
    took: Duration,
    /// The time since it ended.
    rest: Duration,
    activated: bool,
}

/// `built` is the active generation's. `started` is when this server did.
pub async fn is_due(
    queue: &Queue,
    built: Option<&Manifest>,
    state: CatalogState,
    started: Timestamp,
) -> Result<bool> {
    let now = Timestamp::now();
    let Some(built) = built.filter(|_| between(started, now) >= LEAST_REST) else {
        return Ok(false);
    };
    let new_events = u64::try_from(state.event_offset - built.event_offset).unwrap_or(0);
    if new_events == 0 && state.events as u64 == built.summary.events {
        return Ok(false);
    }
    let job = queue.latest().await?;
    let finished = job.as_ref().and_then(|job| job.finished_at).unwrap_or(started);
    let last = LastJob {
        took: job.as_ref().map_or(Duration::ZERO, time_of_refresh),
        rest: between(finished, now),
        activated: job.is_none_or(|job| job.activated),
    };
    Ok(last.allows_refresh(new_events, built.summary.events))
}

/// While a host is down, each new item would start a job that fails on its picture too.
pub async fn may_retry_pictures(queue: &Queue) -> Result<bool> {
    let lacks_pictures =
        |job: &Job| job.report.pictures.as_ref().is_some_and(|all| all.items_without_vector > 0);
    let job = queue.latest_started().await?.filter(lacks_pictures);
    let last = job.and_then(|job| {
        let (start, end) = job.started_at.zip(job.finished_at)?;
        let (took, rest) = (between(start, end), between(end, Timestamp::now()));
        Some(LastJob { took, rest, activated: job.activated })
    });
    Ok(last.is_none_or(|last| last.allows_retry()))
}

fn between(from: Timestamp, to: Timestamp) -> Duration {
    Duration::try_from(to.duration_since(from)).unwrap_or_default()
}

/// The time of those of the job's stages that a refresh would run in full.
fn time_of_refresh(job: &Job) -> Duration {
    let stages = job.report.stage_seconds.iter();
    let repeated = stages.filter(|(stage, _)| match stage {
        Stage::Prepare | Stage::Encode | Stage::Pictures | Stage::Graph | Stage::Train => false,
        Stage::Refit => job.report.training.is_none(),
        _ => true,
    });
    Duration::try_from_secs_f64(repeated.map(|(_, seconds)| seconds).sum()).unwrap_or_default()
}

impl LastJob {
    fn allows_refresh(&self, new_events: u64, built_events: u64) -> bool {
        let are_many = new_events >= (built_events / 10).clamp(FEWEST_EVENTS, MOST_EVENTS);
        let least = if self.activated { LEAST_REST } else { REST_AFTER_SETBACK };
        (are_many || self.rest >= LONGEST_REST)
            && self.rest >= least.max(self.took * REST_AFTER_JOB)
    }

    fn allows_retry(&self) -> bool {
        self.rest >= REST_AFTER_SETBACK.min(self.took * REST_AFTER_JOB)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(took: u64, rest: u64) -> LastJob {
        LastJob {
            took: Duration::from_secs(took),
            rest: Duration::from_secs(rest),
            activated: true,
        }
    }

    #[test]
    fn a_tenth_more_events_or_a_day_call_for_a_refresh() {
        let events = [(5000, 50_000), (4999, 50_000), (999, 10), (100_000, 90_000_000)];
        assert_eq!(
            events.map(|(new, built)| job(1, 86_399).allows_refresh(new, built)),
            [true, false, false, true]
        );
        assert!(job(1, 86_400).allows_refresh(0, 50_000));
    }

    #[test]
    fn retries_take_a_twentieth_of_the_time_and_come_within_an_hour() {
        let jobs = [job(10, 189), job(10, 190), job(7200, 3599), job(7200, 3600)];
        assert_eq!(jobs.map(|job| job.allows_retry()), [false, true, false, true]);
    }

    #[test]
    fn refreshes_take_a_twentieth_of_the_time_at_most_and_wait_longer_after_a_setback() {
        let failed = |rest| LastJob { activated: false, ..job(1, rest) };
        let jobs =
            [job(10, 190), job(10, 189), job(1, 59), job(7200, 86_400), failed(3599), failed(3600)];
        assert_eq!(
            jobs.map(|job| job.allows_refresh(5000, 0)),
            [true, false, false, false, false, true]
        );
    }
}
