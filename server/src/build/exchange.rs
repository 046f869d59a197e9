//! The chunks of one job's encoding, as they pass between workers: a row each in the database, and
//! their inputs and vectors in the object store.

use anyhow::{Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

use crate::generation::archive::folder_of;
use crate::store::{Cluster, Database, Objects, retry_in_outage, sql};

/// The chunks of all jobs. It takes several machines and an object store.
#[derive(Clone)]
pub struct ChunkQueue {
    cluster: Cluster,
    objects: Objects,
}

/// One worker's access to the chunks of one attempt at a job.
#[derive(Clone)]
pub struct Exchange {
    database: Database,
    objects: Objects,
    job: i64,
    attempt: i64,
    worker: String,
}

/// What the model is given for an item, under its key.
pub type KeyedInput = (u128, String);

#[derive(Clone, Copy, sqlx::FromRow)]
pub struct ChunkId {
    attempt: i64,
    pub number: i64,
}

impl ChunkQueue {
    pub fn new(cluster: &Cluster, objects: &Objects) -> Self {
        Self { cluster: cluster.clone(), objects: objects.clone() }
    }

    pub fn exchange(&self, job: i64, attempt: i64) -> Result<Exchange> {
        let (database, worker) = (self.cluster.database().retrying(), self.cluster.own_name()?);
        Ok(Exchange { database, objects: self.objects.clone(), job, attempt, worker })
    }

    /// The job and the attempt that have chunks for any worker to take.
    pub async fn on_offer(&self) -> Result<Option<(i64, i64)>> {
        let offer = sql("SELECT id, attempt FROM jobs, clock WHERE status = 'running' AND leased AND lease_until > now
            AND EXISTS (SELECT 1 FROM chunks WHERE job = id AND chunks.attempt = jobs.attempt AND chunks.status = 'open')");
        offer.optional(self.cluster.database()).await
    }

    pub async fn forget_finished(&self) -> Result<()> {
        let finished = sql(
            "DELETE FROM chunks WHERE job NOT IN (SELECT id FROM jobs WHERE status = 'running')",
        );
        finished.execute(self.cluster.database()).await.map(drop)
    }
}

impl Exchange {
    pub async fn offer(&self, number: i64, inputs: &[KeyedInput]) -> Result<()> {
        self.put(ChunkId { attempt: self.attempt, number }, "in", serde_json::to_vec(inputs)?)
            .await?;
        let offer = || {
            let row = sql(
                "INSERT INTO chunks (job, attempt, number) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            );
            row.bind(self.job).bind(self.attempt).bind(number).execute(&self.database)
        };
        retry_in_outage(offer).await.map(drop)
    }

    /// A claim has no lease: the job's own worker encodes whatever does not come back.
    pub async fn claim(&self) -> Result<Option<(ChunkId, Vec<KeyedInput>)>> {
        let claim = sql("UPDATE chunks SET status = 'claimed', worker = $3 WHERE (job, attempt, number) = (
                SELECT job, attempt, number FROM chunks WHERE job = $1 AND attempt = $2 AND status = 'open'
                ORDER BY number LIMIT 1 FOR UPDATE SKIP LOCKED
            ) RETURNING attempt, number");
        let claim = claim.bind(self.job).bind(self.attempt).bind(&self.worker);
        let Some(chunk) = claim.optional(&self.database).await? else { return Ok(None) };
        let inputs =
            self.get(chunk, "in").await.and_then(|json| Ok(serde_json::from_slice(&json)?));
        let inputs = inputs.inspect_err(|error| {
            tracing::warn!("chunk {} is left to the job's own worker: {error:#}", chunk.number);
        });
        Ok(Some((chunk, inputs.unwrap_or_default())))
    }

    pub async fn deliver(&self, chunk: ChunkId, vectors: &[(u128, &[f32])]) -> Result<()> {
        let mut bytes = Vec::new();
        for (key, vector) in vectors {
            bytes.extend(key.to_le_bytes());
            bytes.extend(vector.iter().flat_map(|number| number.to_le_bytes()));
        }
        self.put(chunk, "out", bytes).await?;
        let note = || {
            let done = sql(
                "UPDATE chunks SET status = 'done' WHERE job = $1 AND attempt = $2 AND number = $3",
            );
            done.bind(self.job).bind(chunk.attempt).bind(chunk.number).execute(&self.database)
        };
        retry_in_outage(note).await.map(drop)
    }

    /// Withdraws all that this worker has delivered for the job. It is then as if it never came back.
    pub async fn retract(&self) -> Result<()> {
        let undo = || {
            let all = sql("UPDATE chunks SET status = 'claimed' WHERE job = $1 AND worker = $2");
            all.bind(self.job).bind(&self.worker).execute(&self.database)
        };
        retry_in_outage(undo).await.map(drop)
    }

    /// The chunks that are done: of earlier attempts, or of this one by other workers.
    pub async fn delivered(&self, earlier: bool) -> Result<Vec<ChunkId>> {
        let done = sql("SELECT attempt, number FROM chunks WHERE job = $1 AND status = 'done'
            AND CASE WHEN $4 THEN attempt < $2 ELSE attempt = $2 AND worker <> $3 END");
        done.bind(self.job)
            .bind(self.attempt)
            .bind(&self.worker)
            .bind(earlier)
            .all(&self.database)
            .await
    }

    pub async fn vectors(&self, chunk: ChunkId, width: usize) -> Result<Vec<(u128, Vec<f32>)>> {
        let entry = |bytes: &[u8]| {
            let (key, numbers) = bytes.split_first_chunk()?;
            let numbers = numbers.as_chunks().0.iter().map(|&number| f32::from_le_bytes(number));
            Some((u128::from_le_bytes(*key), numbers.collect()))
        };
        Ok(self.get(chunk, "out").await?.chunks_exact(16 + 4 * width).filter_map(entry).collect())
    }

    /// For each worker, how many of this attempt's chunks it has done.
    pub async fn done_by_worker(&self) -> Result<Vec<(String, i64)>> {
        let counts = sql(
            "SELECT worker, COUNT(*) FROM chunks WHERE job = $1 AND attempt = $2 AND status = 'done' GROUP BY worker",
        );
        counts.bind(self.job).bind(self.attempt).all(&self.database).await
    }

    async fn put(&self, chunk: ChunkId, extension: &str, mut bytes: Vec<u8>) -> Result<()> {
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        let name = self.name(chunk, extension);
        retry_in_outage(|| self.objects.put(&name, bytes.clone())).await
    }

    async fn get(&self, chunk: ChunkId, extension: &str) -> Result<Vec<u8>> {
        let name = self.name(chunk, extension);
        let mut bytes = retry_in_outage(|| self.objects.get(&name)).await?;
        let checksum = bytes.split_off(bytes.len().saturating_sub(8));
        ensure!(
            checksum == xxh3_64(&bytes).to_le_bytes(),
            "{name} has changed since it was written"
        );
        Ok(bytes)
    }

    fn name(&self, ChunkId { attempt, number }: ChunkId, extension: &str) -> String {
        format!("{}/chunks/{attempt}-{number}.{extension}", folder_of(self.job))
    }
}
