//! The jobs table, as those who ask for jobs and watch them see it.

use anyhow::Result;
use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::job::{Job, Status};
use super::request::JobRequest;
use crate::build::Report;
use crate::error::{ErrorCode, api_bail, quoted};
use crate::generation::registry::check_label;
use crate::store::{Database, On, now_millis, sql, timestamp};

const MOST_QUEUED: i64 = 100;
const JOBS_ON_RECORD: i64 = 1000;

#[derive(Clone)]
pub struct Queue {
    pub(super) database: Database,
}

#[derive(sqlx::FromRow)]
pub(super) struct JobRow {
    pub id: i64,
    status: String,
    kind: String,
    pub request: String,
    pub attempt: i64,
    pub activations_at_start: Option<i64>,
    pub crashes: i64,
    pub crashes_without_progress: i64,
    pub progress: f64,
    pub progress_at_crash: f64,
    pub report: String,
    pub checkpoint: String,
    pub generation: Option<i64>,
    activated: bool,
    error: Option<String>,
    created_at: i64,
    started_at: Option<i64>,
    finished_at: Option<i64>,
}

impl Queue {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone() }
    }

    /// Queues a job, or joins an identical one that has not started. Replicas come to the same
    /// conclusion at once, so an automatic request joins any job of its kind that is under way.
    pub async fn submit(&self, request: impl Into<JobRequest>) -> Result<Job> {
        let request: JobRequest = request.into();
        request.label().map(check_label).transpose()?;
        let (json, kind) = (serde_json::to_string(&request)?, request.kind().to_string());
        let mut transaction = self.database.write().await?;
        let identical = sql("SELECT * FROM jobs WHERE status = 'queued' AND request = $1
            OR $2 AND status IN ('queued', 'running') AND kind = $3 AND generation IS NULL");
        let identical = identical.bind(&json).bind(request.is_automatic()).bind(&kind);
        if let Some(row) = identical.optional(&mut transaction).await? {
            return JobRow::into_job(row);
        }
        let (queued, label_is_taken): (i64, bool) = sql(
            "SELECT (SELECT COUNT(*) FROM jobs WHERE status = 'queued'),
                    EXISTS (SELECT 1 FROM generations WHERE label = $1)
                    OR EXISTS (SELECT 1 FROM jobs WHERE status IN ('queued', 'running') AND label = $1)",
        )
        .bind(request.label())
        .one(&mut transaction)
        .await?;
        if let Some(label) = request.label().filter(|_| label_is_taken) {
            api_bail!(
                Conflict,
                "the label {} is taken; choose another, or delete that generation",
                quoted(label)
            );
        }
        if queued >= MOST_QUEUED {
            api_bail!(Overloaded, "{queued} jobs are queued already");
        }
        let row = sql(
            "INSERT INTO jobs (request, label, created_at, kind) VALUES ($1, $2, $3, $4) RETURNING *",
        );
        let row: JobRow = row
            .bind(&json)
            .bind(request.label())
            .bind(now_millis())
            .bind(&kind)
            .one(&mut transaction)
            .await?;
        sql("DELETE FROM jobs WHERE id <= $1 AND finished_at IS NOT NULL")
            .bind(row.id - JOBS_ON_RECORD)
            .execute(&mut transaction)
            .await?;
        transaction.commit().await?;
        row.into_job()
    }

    pub async fn get(&self, id: i64) -> Result<Job> {
        get(&self.database, id).await
    }

    /// Newest first.
    pub async fn before(&self, id: i64, limit: u32) -> Result<Vec<Job>> {
        let rows = sql("SELECT * FROM jobs WHERE id < $1 ORDER BY id DESC LIMIT $2");
        let rows = rows.bind(id).bind(limit).all(&self.database).await?;
        rows.into_iter().map(JobRow::into_job).collect()
    }

    /// The latest training job.
    pub async fn latest_training(&self) -> Result<Option<Job>> {
        let row = sql("SELECT * FROM jobs WHERE kind = 'train' ORDER BY id DESC LIMIT 1");
        row.optional(&self.database).await?.map(JobRow::into_job).transpose()
    }

    /// The latest re-index. Training counts as one if it was activated.
    pub async fn latest(&self) -> Result<Option<Job>> {
        let row =
            sql("SELECT * FROM jobs WHERE kind = 'reindex' OR activated ORDER BY id DESC LIMIT 1");
        row.optional(&self.database).await?.map(JobRow::into_job).transpose()
    }

    /// The latest re-index or training that has started.
    pub async fn latest_started(&self) -> Result<Option<Job>> {
        let row = sql(
            "SELECT * FROM jobs WHERE kind <> 'evaluate' AND started_at IS NOT NULL ORDER BY id DESC LIMIT 1",
        );
        row.optional(&self.database).await?.map(JobRow::into_job).transpose()
    }

    /// Oldest first, so the one that is running leads.
    pub async fn unfinished(&self) -> Result<Vec<i64>> {
        let ids = sql("SELECT id FROM jobs WHERE status IN ('queued', 'running') ORDER BY id");
        ids.values(&self.database).await
    }

    pub async fn counts_by_status(&self) -> Result<Vec<(String, i64)>> {
        let counts = sql("SELECT status, COUNT(*) FROM jobs GROUP BY status");
        counts.all(&self.database).await
    }

    /// Takes the lease away, so the job can no longer publish. Its worker ends at its next report.
    pub async fn cancel(&self, id: i64) -> Result<Job> {
        let mut transaction = self.database.write().await?;
        sql("UPDATE jobs SET status = 'canceled', leased = FALSE, finished_at = $2
             WHERE id = $1 AND status IN ('queued', 'running') AND generation IS NULL")
        .bind(id)
        .bind(now_millis())
        .execute(&mut transaction)
        .await?;
        let job = get(&mut transaction, id).await?;
        transaction.commit().await?;
        match job.status {
            Status::Canceled => Ok(job),
            Status::Running => api_bail!(Conflict, "job {id} has published its generation already"),
            status => api_bail!(Conflict, "job {id} has {status} already"),
        }
    }

    pub(super) async fn row(&self, id: i64) -> Result<JobRow> {
        sql("SELECT * FROM jobs WHERE id = $1").bind(id).one(&self.database).await
    }

    /// That of the last job that succeeded with the same request.
    pub(super) async fn last_report_of(&self, request: &JobRequest) -> Result<Option<Report>> {
        let row =
            sql("SELECT * FROM jobs WHERE status = 'succeeded' AND kind = $1 AND request = $2
            ORDER BY id DESC LIMIT 1");
        let row = row.bind(request.kind().to_string()).bind(serde_json::to_string(request)?);
        let row: Option<JobRow> = row.optional(&self.database).await?;
        Ok(row.map(JobRow::into_job).transpose()?.map(|job| job.report))
    }
}

async fn get(on: impl Into<On<'_>>, id: i64) -> Result<Job> {
    let row = sql("SELECT * FROM jobs WHERE id = $1").bind(id).optional(on).await?;
    JobRow::into_job(
        row.ok_or_else(|| ErrorCode::NotFound.because(format!("there is no job {id}")))?,
    )
}

fn named<'a, T: Deserialize<'a>>(name: &'a str) -> Result<T, serde::de::value::Error> {
    T::deserialize(name.into_deserializer())
}

impl JobRow {
    pub fn request(&self) -> Result<JobRequest> {
        JobRequest::from_json(named(&self.kind)?, &self.request)
    }

    fn into_job(self) -> Result<Job> {
        let request = self.request()?;
        let (status, mut report): (Status, _) =
            (named(&self.status)?, serde_json::from_str::<Report>(&self.report)?);
        if status != Status::Running {
            (report.eta_seconds, report.stage_eta_seconds) = (None, None);
            (report.memory_bytes, report.waits_for_store) = (0, false);
        }
        Ok(Job {
            id: self.id,
            kind: request.kind(),
            status,
            progress: if status == Status::Succeeded { 1.0 } else { self.progress },
            generation: self.generation,
            activated: self.activated,
            error: self.error.as_deref().map(serde_json::from_str).transpose()?,
            label: request.label().map(String::from),
            automatic: request.is_automatic(),
            crashes: self.crashes,
            report,
            created_at: timestamp(self.created_at),
            started_at: self.started_at.map(timestamp),
            finished_at: self.finished_at.map(timestamp),
        })
    }
}

#[cfg(test)]
mod tests;
