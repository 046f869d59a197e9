//! The jobs table, as a worker sees it. Every write checks that the worker still holds the job.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::queue::{JobRow, Queue};
use super::request::JobRequest;
use crate::build::Report;
use crate::error::{ApiError, ErrorCode};
use crate::store::{Database, On, Transaction, now_millis, sql};

const MOST_CRASHES_WITHOUT_PROGRESS: i64 = 3;
const MOST_CRASHES: i64 = 20;
/// A waiting worker tries to claim a job this often.
pub(super) const POLL: Duration = Duration::from_millis(100);
/// Five seconds of polls. They are counted, since one poll can last as long as an outage.
pub(super) const SIGHTINGS_OF_A_LAPSE: u32 = 50;
/// Whether the worker `$1` may take a job. A job that is leased to `$1`'s own data dir has lost
/// its worker, because `$1` now holds that data dir's worker lock.
const IS_FREE: &str = "(worker IS NULL OR worker = $1 OR lease_until < (SELECT now FROM clock))";
const IS_OWN: &str = "worker = $1";
const IS_NEXT: &str = "id = (SELECT MIN(id) FROM jobs WHERE status IN ('queued', 'running'))";

#[derive(Debug, thiserror::Error)]
#[error("the job was canceled, or another worker took it")]
pub struct LeaseLost;

pub struct Lease {
    database: Database,
    pub job: i64,
    pub attempt: i64,
    millis: i64,
    /// How often a generation had been activated when the job first started.
    pub activations_at_start: Option<i64>,
}

/// Leases lapse while the database is down, and a process that starts afterwards cannot know of
/// that. So a worker takes another's job only after it has found the lease lapsed many times in a
/// row, which gives the holder the time to renew it.
#[derive(Default)]
pub(super) struct Lapse {
    lease_until: i64,
    sightings: u32,
}

pub struct Claimed {
    pub lease: Lease,
    pub request: JobRequest,
    /// JSON, which the runner of its kind reads.
    pub checkpoint: String,
    pub report: Report,
    /// Whether one more crash at the same point fails the job.
    pub is_last_try: bool,
}

impl Queue {
    /// Takes the oldest unfinished job, unless another worker has it. The caller must hold the
    /// worker's lock of the data dir whose id is `worker`, and pass the same `lapse` each time.
    pub(super) async fn claim(
        &self,
        worker: &str,
        time: Duration,
        lapse: &mut Lapse,
    ) -> Result<Option<Claimed>> {
        let before = std::mem::take(lapse);
        let free = sql(format!(
            "SELECT leased AND worker IS NOT NULL AND worker <> $1, lease_until
             FROM jobs WHERE {IS_NEXT} AND {IS_FREE}"
        ));
        let Some((is_anothers, lease_until)): Option<(bool, i64)> =
            free.bind(worker).optional(&self.database).await?
        else {
            return Ok(None);
        };
        let sightings = if before.lease_until == lease_until { before.sightings + 1 } else { 1 };
        if is_anothers && sightings < SIGHTINGS_OF_A_LAPSE {
            *lapse = Lapse { lease_until, sightings };
            return Ok(None);
        }
        self.free_after_crash(IS_FREE, worker, "was killed or fell silent").await?;
        let (mut transaction, millis) = (self.database.write().await?, time.as_millis() as i64);
        let claimed = sql(format!(
            "UPDATE jobs SET status = 'running', leased = TRUE, attempt = attempt + 1, worker = $1,
                lease_until = (SELECT now FROM clock) + $2, started_at = COALESCE(started_at, $3),
                activations_at_start = COALESCE(activations_at_start, (SELECT activations FROM state))
            WHERE {IS_NEXT} AND {IS_FREE} AND NOT leased RETURNING *"
        ));
        let row =
            claimed.bind(worker).bind(millis).bind(now_millis()).optional(&mut transaction).await?;
        transaction.commit().await?;
        let Some(row) = row else { return Ok(None) };
        let JobRow { id: job, attempt, activations_at_start, .. } = row;
        let database = self.database.clone();
        Ok(Some(Claimed {
            lease: Lease { database, job, attempt, millis, activations_at_start },
            request: row.request()?,
            checkpoint: row.checkpoint,
            report: serde_json::from_str(&row.report)?,
            is_last_try: row.crashes_without_progress + 1 >= MOST_CRASHES_WITHOUT_PROGRESS
                && row.progress <= row.progress_at_crash,
        }))
    }

    pub(super) async fn is_leased(&self, job: i64, attempt: i64) -> Result<bool> {
        let leased = sql("SELECT EXISTS
            (SELECT 1 FROM jobs, clock WHERE id = $1 AND attempt = $2 AND leased AND lease_until >= now)");
        leased.bind(job).bind(attempt).value(&self.database).await
    }

    /// For the supervisor of the data dir `worker`, when its worker has died.
    pub(super) async fn record_crash(&self, worker: &str, how: &str) -> Result<()> {
        self.free_after_crash(IS_OWN, worker, how).await
    }

    /// Frees the job that meets `condition`, or fails it if it keeps crashing.
    async fn free_after_crash(&self, condition: &str, worker: &str, how: &str) -> Result<()> {
        let mut transaction = self.database.write().await?;
        let crashed = sql(format!(
            "UPDATE jobs SET leased = FALSE, crashes = crashes + 1, progress_at_crash = progress,
                crashes_without_progress =
                    CASE WHEN progress > progress_at_crash THEN 1 ELSE crashes_without_progress + 1 END
            WHERE status = 'running' AND leased AND {condition} RETURNING *"
        ));
        for row in crashed.bind(worker).all::<JobRow>(&mut transaction).await? {
            let JobRow { id, crashes, .. } = row;
            let stage = serde_json::from_str::<Report>(&row.report)?.stage;
            if row.crashes_without_progress >= MOST_CRASHES_WITHOUT_PROGRESS
                || crashes >= MOST_CRASHES
            {
                let detail = format!(
                    "the worker crashed {crashes} times; the last time it {how} in the {stage} stage"
                );
                tracing::error!("job {id} failed: {detail}");
                finish(&mut transaction, id, Some(&ErrorCode::WorkerCrashed.because(detail)))
                    .await?;
            } else {
                tracing::warn!(
                    "the worker {how} in the {stage} stage of job {id}, which will resume"
                );
            }
        }
        transaction.commit().await
    }
}

impl Lease {
    pub async fn report(&self, report: &Report) -> Result<()> {
        self.renew((&self.database).into(), report).await
    }

    pub async fn save(&self, checkpoint: &impl Serialize, report: &Report) -> Result<()> {
        let mut transaction = self.write(report).await?;
        self.save_within(&mut transaction, checkpoint).await?;
        transaction.commit().await
    }

    /// Leaves the job for the next worker to resume. This counts as no crash. For the time
    /// `reserved`, only a worker of this data dir may claim it, since the files are here.
    pub async fn hand_over(&self, report: &Report, reserved: Duration) -> Result<()> {
        let mut transaction = self.write(report).await?;
        let freed = sql(
            "UPDATE jobs SET leased = FALSE, lease_until = (SELECT now FROM clock) + $2 WHERE id = $1",
        );
        freed.bind(self.job).bind(reserved.as_millis() as i64).execute(&mut transaction).await?;
        transaction.commit().await
    }

    pub async fn finish(&self, report: &Report, error: Option<&ApiError>) -> Result<()> {
        let mut transaction = self.write(report).await?;
        finish(&mut transaction, self.job, error).await?;
        transaction.commit().await
    }

    /// Starts a transaction by storing the report, if the lease still holds.
    pub async fn write(&self, report: &Report) -> Result<Transaction> {
        let mut transaction = self.database.write().await?;
        self.renew((&mut transaction).into(), report).await?;
        Ok(transaction)
    }

    /// A lease that has lapsed still holds until another worker claims the job.
    async fn renew(&self, on: On<'_>, report: &Report) -> Result<()> {
        let renewal =
            sql("UPDATE jobs SET report = $3, lease_until = (SELECT now FROM clock) + $5,
                progress = CASE WHEN $4 > progress THEN $4 ELSE progress END
            WHERE id = $1 AND attempt = $2 AND leased");
        let renewal =
            renewal.bind(self.job).bind(self.attempt).bind(serde_json::to_string(report)?);
        match renewal.bind(report.overall_progress).bind(self.millis).execute(on).await? {
            0 => Err(LeaseLost.into()),
            _ => Ok(()),
        }
    }

    pub async fn save_within(
        &self,
        transaction: &mut Transaction,
        checkpoint: &impl Serialize,
    ) -> Result<()> {
        let update = sql("UPDATE jobs SET checkpoint = $2 WHERE id = $1").bind(self.job);
        update.bind(serde_json::to_string(checkpoint)?).execute(transaction).await?;
        Ok(())
    }
}

async fn finish(transaction: &mut Transaction, id: i64, error: Option<&ApiError>) -> Result<()> {
    sql("UPDATE jobs SET status = $2, error = $3, finished_at = $4, leased = FALSE WHERE id = $1")
        .bind(id)
        .bind(if error.is_some() { "failed" } else { "succeeded" })
        .bind(error.map(serde_json::to_string).transpose()?)
        .bind(now_millis())
        .execute(transaction)
        .await?;
    Ok(())
}
