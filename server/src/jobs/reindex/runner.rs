//! Takes a re-index from its checkpoint to its end, saving a checkpoint after each stage.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::publish::{held_back, publish};
use super::request::{ReindexRequest, SequenceChoice};
use crate::build::{Build, Checkpoint, ReindexStage, Stage, clean};
use crate::generation::{Manifest, SpaceName};
use crate::inference::VectorCache;
use crate::jobs::running::{JobOutcome, RunningJob};
use crate::store::{MemberRole, blocking, files, retry_in_outage};

struct Runner<'a> {
    job: &'a RunningJob<'a>,
    build: Arc<Build>,
}

/// `checkpoint` is the stored JSON.
pub async fn run(
    job: &RunningJob<'_>,
    request: &ReindexRequest,
    checkpoint: &str,
) -> Result<JobOutcome> {
    let mut checkpoint: Checkpoint = serde_json::from_str(checkpoint)?;
    let active = job.active_generation().await?;
    let runner = Runner::new(job, request, active).await?;
    if let Some(active) = active.filter(|_| checkpoint.stage < ReindexStage::Publish)
        && let Err(error) = retry_in_outage(|| job.stores.archive.fetch(active)).await
    {
        job.progress.warn(format!("nothing is inherited: {error:#}"));
    }
    runner.take_over(&mut checkpoint).await?;
    if job.is_last_try {
        let build = runner.build.clone();
        let blame = move || build.blame_gpu_for_crashes(&mut checkpoint).map(|()| checkpoint);
        checkpoint = blocking(blame).await?;
    }
    runner.enter(&checkpoint).await?;
    while checkpoint.stage < ReindexStage::Publish {
        let may_go_on;
        (checkpoint, may_go_on) = runner.advance(checkpoint).await?;
        if !may_go_on {
            return Ok(JobOutcome::HandedOver);
        }
        if checkpoint.is_abandoned {
            let folder = runner.build.job.folder.clone();
            blocking(move || files::remove_folder(&folder)).await?;
            return Ok(JobOutcome::Finished(None));
        }
    }
    runner.publish_and_clean(request, checkpoint).await
}

/// The folder of the generation that has the job's sequence model. Training starts from the newest.
async fn sequence_source(
    job: &RunningJob<'_>,
    request: &ReindexRequest,
    active: Option<i64>,
) -> Result<Option<PathBuf>> {
    let is_wanted = |&id: &i64| match request.sequence {
        SequenceChoice::Active => request.train || Some(id) == active,
        SequenceChoice::Of(wanted) => id == wanted,
        SequenceChoice::Dropped => false,
    };
    let kept = job.registry().list().await?;
    let trained =
        kept.iter().filter(|record| record.summary.spaces.contains_key(&SpaceName::Sequence));
    let Some(id) = trained.map(|record| record.id).filter(is_wanted).max() else { return Ok(None) };
    // The stage that reads the model says so if it is not there.
    _ = retry_in_outage(|| job.stores.archive.fetch(id)).await;
    Ok(Some(job.settings.dir.generation(id)))
}

impl<'a> Runner<'a> {
    async fn new(
        job: &'a RunningJob<'a>,
        request: &ReindexRequest,
        active: Option<i64>,
    ) -> Result<Self> {
        let (stores, lease) = (&job.stores, &job.lease);
        let has_other_workers = match &stores.cluster {
            Some(cluster) => retry_in_outage(|| cluster.list(MemberRole::Worker)).await?.len() > 1,
            None => false,
        };
        let exchange =
            stores.chunks.as_ref().map(|chunks| chunks.exchange(lease.job, lease.attempt));
        let build = Build {
            job: job.context(active, request.device),
            choice: request.choice.clone(),
            event_choice: request.events.clone(),
            force: request.force,
            full: request.full,
            is_refresh: request.refresh,
            trains: request.train,
            sequence_from: sequence_source(job, request, active).await?,
            cache: VectorCache::open(&job.settings.dir).await?,
            exchange: exchange.transpose()?,
            has_other_workers,
        };
        Ok(Self { job, build: Arc::new(build) })
    }

    /// Gets the files of a checkpoint that another data dir's worker made.
    async fn take_over(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let RunningJob { settings, stores, lease, progress, .. } = self.job;
        let (job, id, folder) = (lease.job, settings.dir.id()?, &self.build.job.folder);
        if checkpoint.stage > ReindexStage::Prepare
            && (checkpoint.made_in != id || !folder.exists())
        {
            tracing::info!("taking job {job} over in its {} stage", Stage::from(checkpoint.stage));
            match checkpoint.files.as_ref().filter(|_| stores.archive.objects().is_some()) {
                _ if checkpoint.stage == ReindexStage::Clean => {}
                Some(files) => {
                    if let Err(error) = stores.archive.restore(job, files, folder).await {
                        progress.warn(format!("job {job} starts again: {error:#}"));
                        *checkpoint = Checkpoint::default();
                    }
                }
                None => *checkpoint = Checkpoint::default(),
            }
            // That number belongs to the other worker's vector cache.
            checkpoint.cached_at_snapshot = 0;
        }
        checkpoint.made_in = id;
        Ok(())
    }

    /// Runs one stage and stores its result. Also returns whether this process may run the next.
    async fn advance(&self, mut checkpoint: Checkpoint) -> Result<(Checkpoint, bool)> {
        let (build, archive) = (self.build.clone(), &self.job.stores.archive);
        let is_archived = archive.objects().is_some();
        let (earlier, stage) = (checkpoint.files.clone().unwrap_or_default(), checkpoint.stage);
        let (checkpoint, may_go_on) = blocking(move || {
            let may_go_on = build.advance(&mut checkpoint)?;
            let has_files =
                is_archived && checkpoint.stage > ReindexStage::Prepare && !checkpoint.is_abandoned;
            checkpoint.files = has_files.then(|| build.files(&checkpoint)).transpose()?;
            Ok((checkpoint, may_go_on))
        })
        .await?;
        #[cfg(pauses)]
        self.job.pause_if_asked().await;
        if let Some(files) = &checkpoint.files {
            archive.store(self.job.lease.job, files, &earlier).await?;
        }
        // Training stores several checkpoints, and its progress runs on through them.
        if checkpoint.stage == stage && matches!(stage, ReindexStage::Train | ReindexStage::Refit) {
            self.job.save_checkpoint(&checkpoint).await?;
        } else {
            self.enter(&checkpoint).await?;
        }
        Ok((checkpoint, may_go_on))
    }

    async fn enter(&self, checkpoint: &Checkpoint) -> Result<()> {
        self.job.progress.enter(checkpoint.stage.into());
        self.job.save_checkpoint(checkpoint).await
    }

    /// Once the generation is published, no trouble fails the job.
    async fn publish_and_clean(
        &self,
        request: &ReindexRequest,
        mut checkpoint: Checkpoint,
    ) -> Result<JobOutcome> {
        let RunningJob { stores, lease, progress, .. } = self.job;
        let warn = |error| progress.warn(format!("cleaning up failed: {error:#}"));
        if checkpoint.stage == ReindexStage::Clean
            && let Err(error) = retry_in_outage(|| stores.archive.fetch(lease.job)).await
        {
            warn(error);
            return Ok(JobOutcome::Finished(None));
        }
        let manifest = Manifest::read(&self.build.job.folder)?;
        if checkpoint.stage == ReindexStage::Publish {
            let histories = self.build.job.history_folder();
            blocking(move || files::remove_folder(&histories)).await?;
            let mut report = self.job.report();
            publish(lease, request, &manifest, &mut checkpoint, &mut report).await?;
            progress.update(|current| current.warnings = report.warnings);
            progress.enter(checkpoint.stage.into());
        }
        self.clean(&checkpoint).await.unwrap_or_else(warn);
        #[cfg(pauses)]
        self.job.pause_if_asked().await;
        progress.advance(1.0);
        let verdict = held_back(request, &manifest);
        if verdict.is_none() {
            let (id, items) = (lease.job, manifest.summary.items);
            tracing::info!("job {id} built generation {id} of {items} items");
        }
        Ok(JobOutcome::Finished(verdict))
    }

    async fn clean(&self, checkpoint: &Checkpoint) -> Result<()> {
        let (registry, stores) = (self.job.registry(), &self.job.stores);
        retry_in_outage(|| registry.prune()).await?;
        if let Some(files) = &checkpoint.files {
            // The stored history file identifies users, so this is worth waiting for.
            retry_in_outage(|| stores.archive.keep_only(self.job.lease.job, files)).await?;
        }
        stores.remove_garbage().await?;
        let (build, dir) = (self.build.clone(), self.job.settings.dir.clone());
        let (kept, latest) = (registry.list().await?, checkpoint.cached_at_snapshot);
        blocking(move || clean::sweep(&build, &dir, &kept, latest)).await
    }
}
