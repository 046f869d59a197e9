//! The jobs table, as a worker sees it. Every write checks that the worker still holds the job.

use std::time::Duration;

use anyhow::Result;

use super::queue::JobRow;
use super::{JobRequest, Queue};
use crate::build::{Checkpoint, Report, Stage, quality_verdict};
use crate::error::{ApiError, ErrorCode};
use crate::generation::Manifest;
use crate::generation::registry::{self, NewGeneration};
use crate::store::{Database, On, Transaction, now_millis, sql};

const MOST_CRASHES_WITHOUT_PROGRESS: i64 = 3;
const MOST_CRASHES: i64 = 20;
/// Whether the worker `$1` may take a job. One that is leased to its own data dir has lost its
/// worker, since that held the lock which `$1` holds now.
const IS_FREE: &str = "(worker IS NULL OR worker = $1 OR lease_until < (SELECT now FROM clock))";
const IS_NEXT: &str = "id = (SELECT MIN(id) FROM jobs WHERE status IN ('queued', 'running'))";

#[derive(Debug, thiserror::Error)]
#[error("the job was canceled, or another worker took it")]
pub struct LeaseLost;

pub struct Lease {
    database: Database,
    pub job: i64,
    pub attempt: i64,
    millis: i64,
    activations_at_start: Option<i64>,
    pub request: JobRequest,
}

pub struct Claimed {
    pub lease: Lease,
    pub checkpoint: Checkpoint,
    pub report: Report,
    /// Whether one more crash at the same point fails the job.
    pub is_last_try: bool,
}

impl Queue {
    /// Takes the oldest unfinished job, unless another worker has it. The caller must hold the
    /// worker's lock of the data dir whose id is `worker`.
    pub(super) async fn claim(&self, worker: &str, time: Duration) -> Result<Option<Claimed>> {
        let is_free =
            sql(format!("SELECT EXISTS (SELECT 1 FROM jobs WHERE {IS_NEXT} AND {IS_FREE})"));
        if !is_free.bind(worker).value::<bool>(&self.database).await? {
            return Ok(None);
        }
        self.record_crash(worker, "was killed or fell silent").await?;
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
        let JobRow { id, attempt, activations_at_start, request, checkpoint, report, .. } = row;
        let (database, request) = (self.database.clone(), serde_json::from_str(&request)?);
        Ok(Some(Claimed {
            lease: Lease { database, job: id, attempt, millis, activations_at_start, request },
            checkpoint: serde_json::from_str(&checkpoint)?,
            report: serde_json::from_str(&report)?,
            is_last_try: row.crashes_without_progress + 1 >= MOST_CRASHES_WITHOUT_PROGRESS
                && row.progress <= row.progress_at_crash,
        }))
    }

    pub(super) async fn is_leased(&self, job: i64, attempt: i64) -> Result<bool> {
        let leased = sql("SELECT EXISTS
            (SELECT 1 FROM jobs, clock WHERE id = $1 AND attempt = $2 AND leased AND lease_until >= now)");
        leased.bind(job).bind(attempt).value(&self.database).await
    }

    /// Frees the job of a worker that died, or fails it if that keeps happening.
    pub(super) async fn record_crash(&self, worker: &str, how: &str) -> Result<()> {
        let mut transaction = self.database.write().await?;
        let crashed = sql(format!(
            "UPDATE jobs SET leased = FALSE, crashes = crashes + 1, progress_at_crash = progress,
                crashes_without_progress =
                    CASE WHEN progress > progress_at_crash THEN 1 ELSE crashes_without_progress + 1 END
            WHERE status = 'running' AND leased AND {IS_FREE} RETURNING *"
        ));
        for row in crashed.bind(worker).all::<JobRow>(&mut transaction).await? {
            let JobRow { id, crashes, .. } = row;
            let stage = serde_json::from_str::<Checkpoint>(&row.checkpoint)?.stage;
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

    pub async fn save(&self, checkpoint: &Checkpoint, report: &Report) -> Result<()> {
        let mut transaction = self.write(report).await?;
        self.save_within(&mut transaction, checkpoint).await?;
        transaction.commit().await
    }

    /// Leaves the job for the next worker to resume. That is no crash. For `first_claim`, only
    /// one of this data dir may, since that has the files.
    pub async fn hand_over(&self, report: &Report, first_claim: Duration) -> Result<()> {
        let mut transaction = self.write(report).await?;
        let freed = sql(
            "UPDATE jobs SET leased = FALSE, lease_until = (SELECT now FROM clock) + $2 WHERE id = $1",
        );
        freed.bind(self.job).bind(first_claim.as_millis() as i64).execute(&mut transaction).await?;
        transaction.commit().await
    }

    pub async fn finish(&self, report: &Report, error: Option<&ApiError>) -> Result<()> {
        let mut transaction = self.write(report).await?;
        finish(&mut transaction, self.job, error).await?;
        transaction.commit().await
    }

    /// Registers the generation, whose files must be synced, and moves the pointer to it unless
    /// there is a reason not to. It all happens, with the step to the last stage, or none of it.
    pub async fn publish(
        &self,
        manifest: &Manifest,
        checkpoint: &mut Checkpoint,
        report: &mut Report,
    ) -> Result<()> {
        let JobRequest { ref label, automatic, activate, .. } = self.request;
        let mut transaction = self.write(report).await?;
        let (id, label, revision) = (self.job, label.as_deref(), manifest.revision);
        registry::insert(
            &mut transaction,
            NewGeneration {
                id,
                label,
                automatic,
                revision,
                summary: &manifest.summary,
                files: checkpoint.files.as_ref(),
            },
        )
        .await?;

        let pointer = registry::pointer(&mut transaction).await?;
        let obstacle = if Some(pointer.activations) != self.activations_at_start {
            Some("another was activated while it was being built")
        } else {
            (automatic && pointer.rolled_back)
                .then_some("after a rollback, only a re-index by hand activates")
        };
        let wanted = activate && self.held_back(manifest).is_none();
        if let Some(obstacle) = obstacle.filter(|_| wanted) {
            report.warnings.push(format!("generation {id} was not activated: {obstacle}"));
        } else if wanted {
            registry::point_at(&mut transaction, id, false).await?;
        }
        sql("UPDATE jobs SET generation = id, activated = $2, report = $3 WHERE id = $1")
            .bind(id)
            .bind(wanted && obstacle.is_none())
            .bind(serde_json::to_string(report)?)
            .execute(&mut transaction)
            .await?;
        checkpoint.stage = Stage::Clean;
        self.save_within(&mut transaction, checkpoint).await?;
        transaction.commit().await
    }

    pub fn held_back(&self, manifest: &Manifest) -> Option<ApiError> {
        quality_verdict(&manifest.summary).filter(|_| !self.request.force)
    }

    /// Starts a transaction by storing the report, if the lease still holds.
    async fn write(&self, report: &Report) -> Result<Transaction> {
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
        match renewal.bind(report.progress()).bind(self.millis).execute(on).await? {
            0 => Err(LeaseLost.into()),
            _ => Ok(()),
        }
    }

    async fn save_within(
        &self,
        transaction: &mut Transaction,
        checkpoint: &Checkpoint,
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::generation::registry::Registry;
    use crate::store::DataDir;

    fn manifest(recall: f64) -> Manifest {
        let summary = json!({
            "model": "hf:a/b", "device": "cpu", "items": 1, "items_without_vector": 0, "dim": 1,
            "metric": "dot", "ef": 1, "recall": recall, "disk_bytes": 0, "whitened": false,
            "events": 0, "tuning": {"ranker": "default", "examples": 0, "inherited": false},
        });
        let settings = json!({
            "model": "hf:a/b", "fingerprint": "", "known_since": 0, "text_fields": [], "whitening": false,
            "events": crate::behavior::EventRules::default(),
        });
        let manifest = json!({
            "format": 1, "revision": 0, "recipe": settings, "summary": summary, "checksums": {},
            "blend": {"vector_length": 1, "behavior_weight": 0},
        });
        serde_json::from_value(manifest).unwrap()
    }

    async fn claimed(queue: &Queue, force: bool) -> Lease {
        queue.submit(&JobRequest { activate: true, force, ..JobRequest::default() }).await.unwrap();
        queue.claim("", Duration::ZERO).await.unwrap().unwrap().lease
    }

    async fn publish(lease: &Lease, recall: f64) -> Result<()> {
        let mut report = Report::default();
        lease.publish(&manifest(recall), &mut Checkpoint::default(), &mut report).await?;
        lease.finish(&report, lease.held_back(&manifest(recall)).as_ref()).await
    }

    #[tokio::test]
    async fn only_a_held_lease_publishes_and_low_recall_is_kept_but_not_served() {
        let folder = tempfile::tempdir().unwrap();
        let dir = DataDir::new(folder.path()).unwrap();
        let database = Database::open(&dir).await.unwrap();
        let (queue, registry) = (Queue::new(&database), Registry::new(&database, &dir));
        let kept = async || {
            Vec::from_iter(
                registry.list().await.unwrap().iter().map(|entry| (entry.id, entry.active)),
            )
        };

        let overtaken = claimed(&queue, false).await;
        let canceled = queue.claim("", Duration::ZERO).await.unwrap().unwrap().lease;
        assert!(publish(&overtaken, 1.0).await.unwrap_err().is::<LeaseLost>());
        queue.cancel(canceled.job).await.unwrap();
        assert!(publish(&canceled, 1.0).await.unwrap_err().is::<LeaseLost>());
        assert_eq!(kept().await, []);

        publish(&claimed(&queue, false).await, 0.94).await.unwrap();
        assert_eq!(queue.get(2).await.unwrap().error.unwrap().code, ErrorCode::QualityCheck);
        assert_eq!(kept().await, [(2, false)]);
        publish(&claimed(&queue, true).await, 0.94).await.unwrap();
        assert_eq!(kept().await, [(3, true), (2, false)]);
    }
}
