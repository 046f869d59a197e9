//! Runs an evaluation. It has no checkpoint: after a crash it starts again.

use std::sync::Arc;

use anyhow::Result;
use nextup_model::Workload;

use super::request::EvaluateRequest;
use crate::build::JobContext;
use crate::evaluate::evaluate;
use crate::generation::Generation;
use crate::jobs::running::{JobOutcome, RunningJob};
use crate::serving::Overlay;
use crate::store::{blocking, files, retry_in_outage};

/// The part of the progress that copying the events counts for.
const COPYING: f64 = 0.2;

pub async fn run(running: &RunningJob<'_>, request: EvaluateRequest) -> Result<JobOutcome> {
    let (id, _) = request.evaluation;
    running.save_report().await?;
    retry_in_outage(|| running.stores.archive.fetch(id)).await?;
    let job = running.context(running.active_generation().await?, None);
    let (folder, is_last_try) = (running.settings.dir.generation(id), running.is_last_try);
    blocking(move || {
        let generation = Generation::open_held_back(id, &folder)?;
        if is_last_try
            && generation.bundle.workload() == Workload::Scoring
            && let Some(fault) = job.gpu_fault_behind_crashes(&generation.bundle)?
        {
            job.give_up_gpu(fault)?;
        }
        let outcome = measure(&job, generation, &request);
        match job.gpu_fault(&outcome) {
            // CUDA cannot be unloaded, so a new process does it on the CPU.
            Some(fault) => job.give_up_gpu(fault).map(|()| JobOutcome::HandedOver),
            None => outcome.map(|()| JobOutcome::Finished(None)),
        }
    })
    .await
}

fn measure(job: &JobContext, generation: Generation, request: &EvaluateRequest) -> Result<()> {
    let (_, protocol) = request.evaluation;
    let rules = request.events.over(generation.manifest.settings.events.clone());
    let copying = |done| job.progress.advance(COPYING * done);
    let copied =
        job.copy_events(&generation.items, &generation.bundle, &rules.weights, &copying)?;
    let overlay = Overlay::new(Arc::new(generation), &job.folder)?;
    let scoring = |done| job.progress.advance(COPYING + (1.0 - COPYING) * done);
    let evaluation = job.with_subject(&overlay, |subject| {
        evaluate(subject, &copied.file, rules.half_life, protocol, &scoring)
    })?;
    job.progress.update(|report| report.evaluation = Some(evaluation));
    files::remove_folder(&job.folder)
}
