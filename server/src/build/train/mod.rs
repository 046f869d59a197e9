//! The stages that train a sequence model. docs/reference/training.md has the method.

mod dataset;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nextup_index::Index;
use nextup_model::sequence::{Earlier, Settings, Trainer};
use nextup_model::{Bundle, Error};

use self::dataset::Likes;
use super::behavior;
use super::checkpoint::{Checkpoint, TrainingPlan};
use super::state::Build;
use crate::behavior::HistoryFile;
use crate::budget::{JobShare, ModelNeeds};
use crate::evaluate::{self, TuningCases, Unseen};
use crate::generation::{Fit, MODEL, Manifest, SequenceSettings};
use crate::store::files;

/// With fewer held-out events, no gain could be told from chance.
const FEWEST_CASES: usize = 150;
/// Passes go on so long before the job stores a checkpoint that another machine can take over.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(300);

/// Of the progress of a refit. The rest is its index.
pub const REFIT_PASSES_SHARE: f64 = 0.85;

pub enum Trained {
    NotYet,
    Done,
    TooFewEvents,
}

pub fn run(build: &Build, checkpoint: &mut Checkpoint) -> Result<Trained> {
    let file = HistoryFile::open(&build.job.history_folder(), checkpoint.rows)?;
    let (known, earlier) = (file.whole()?, earlier_model(build, checkpoint));
    let held_back = match checkpoint.training {
        Some(plan) => plan.held_back,
        None => earlier.as_ref().and_then(|(_, of)| Some(of.sequence.as_ref()?.held_back)),
    };
    let cases_of =
        |held_back| TuningCases::of(&known, &|_| true, Unseen { held_back, ..Unseen::default() });
    let now_held_back = cases_of(held_back).held_back();
    let cases = cases_of(Some(now_held_back));
    if cases.all().len() < FEWEST_CASES {
        return Ok(too_few(build));
    }
    let Some(plan) = checkpoint.training else {
        // The blend without the model says which events a ranker will learn from.
        behavior::tune_anew(build, checkpoint, &known, &|_| ())?;
        let reads_live = checkpoint.blend.as_ref().is_some_and(|blend| blend.reads_live);
        let replay_from = if reads_live { evaluate::replay_start(&known)? } else { None };
        checkpoint.training = Some(TrainingPlan { held_back, replay_from });
        checkpoint.starts_from = fingerprint_of(earlier);
        return Ok(Trained::NotYet);
    };

    let mut readable = evaluate::readable(&known, now_held_back)?;
    if let Some(time) = plan.replay_from {
        readable = readable.before(time)?;
    }
    let (items, index) = (build.items()?, Index::open(&build.index_folder())?);
    let likes = Likes::write(&items, &index, &readable, (&known, &cases))?;
    let Some(mut trainer) = open_trainer(build, checkpoint, &likes, Fit::HeldBack)? else {
        return Ok(too_few(build));
    };
    let report = |trainer: &Trainer| {
        build.job.progress.update(|report| {
            let training = report.training.get_or_insert_default();
            training.likes = likes.count();
            training.passes = trainer.passes().iter().map(|&pass| pass.into()).collect();
        });
    };
    if !run_passes(build, &mut trainer, 1.0, &report)? {
        return Ok(Trained::NotYet);
    }

    let learnt_before = earlier.and_then(|(_, manifest)| manifest.sequence?.trained_until);
    let trained_until = likes.latest_time.max(learnt_before);
    checkpoint.sequence = Some(SequenceSettings {
        fingerprint: write_bundle(build, &trainer, Fit::HeldBack, trained_until)?.fingerprint()?,
        trained_until,
        held_back: now_held_back,
        is_blended: false,
        has_adapter: false,
        refitted: None,
    });
    checkpoint.passes = trainer.passes().to_vec();
    checkpoint.checksums.seal(&build.job.folder, &Fit::HeldBack.part(MODEL))?;
    Ok(Trained::Done)
}

/// A refit from other weights would need other passes, and nothing validates it.
pub fn can_refit(build: &Build, checkpoint: &Checkpoint) -> bool {
    let has_start = fingerprint_of(earlier_model(build, checkpoint)) == checkpoint.starts_from;
    if !has_start {
        let fault = "the model is not refitted, since the one that it started from is gone";
        build.job.progress.warn(fault.into());
    }
    has_start
}

/// Trains in the same way on all of the events, since those that were held back are the latest, and
/// say the most about what comes next. True once its bundle is written.
pub fn refit(build: &Build, checkpoint: &Checkpoint) -> Result<bool> {
    let file = HistoryFile::open(&build.job.history_folder(), checkpoint.rows)?;
    let (known, sequence) = (file.whole()?, checkpoint.sequence.as_ref().context("no model")?);
    let unseen = Unseen { held_back: Some(sequence.held_back), ..Unseen::default() };
    let (items, index) = (build.items()?, Index::open(&build.index_folder())?);
    let cases = TuningCases::of(&known, &|_| true, unseen);
    let likes = Likes::write(&items, &index, &known, (&known, &cases))?;
    let trainer = open_trainer(build, checkpoint, &likes, Fit::Refitted)?;
    let mut trainer = trainer.context("no events to refit on")?.following(&checkpoint.passes);
    if !run_passes(build, &mut trainer, REFIT_PASSES_SHARE, &|_| ())? {
        return Ok(false);
    }
    let trained_until = likes.latest_time.max(sequence.trained_until);
    write_bundle(build, &trainer, Fit::Refitted, trained_until).map(|_| true)
}

/// Both fits start from the same weights. `None` if there is nothing to learn from.
fn open_trainer<'a>(
    build: &Build,
    checkpoint: &Checkpoint,
    likes: &'a Likes,
    fit: Fit,
) -> Result<Option<Trainer<'a>>> {
    // The history folder goes before the generation is published.
    let folder = build.job.history_folder().join(match fit {
        Fit::HeldBack => "training",
        Fit::Refitted => "refitting",
    });
    let (earlier, items) = (earlier_model(build, checkpoint), build.items()?);
    let bundle = earlier.as_ref().map(|(folder, _)| Bundle::open(folder)).transpose()?;
    let row_of = |id: &str| items.row_of_id(id).or_else(|| items.row_of_alias(id));
    let from = bundle.as_ref().zip(earlier.as_ref()).map(|(bundle, (_, manifest))| Earlier {
        bundle,
        row_of: &row_of,
        same_content: checkpoint.has_vectors_of(manifest)
            && manifest.sequence.as_ref().is_some_and(|sequence| !sequence.has_adapter),
    });
    let JobShare { graph_bytes: bytes, threads, .. } = build.job.budget.split().job;
    match Trainer::open(likes, Settings { folder: &folder, bytes, threads, seed: 0, earlier: from })
    {
        Err(Error::TooLittleMemory { needed, .. }) => {
            let needs = ModelNeeds { job_bytes: needed, ..ModelNeeds::default() };
            Err(build.job.budget.too_small(needs).into())
        }
        opened => Ok(opened?),
    }
}

/// They take this `share` of the stage's progress. False if it is time for a checkpoint.
fn run_passes(
    build: &Build,
    trainer: &mut Trainer,
    share: f64,
    report: &dyn Fn(&Trainer),
) -> Result<bool> {
    let (started, each) = (Instant::now(), share / trainer.most_passes() as f64);
    loop {
        report(trainer);
        if trainer.is_done() || started.elapsed() > CHECKPOINT_EVERY {
            return Ok(trainer.is_done());
        }
        let passed = trainer.passes().len() as f64;
        trainer.pass(&mut |done, total| {
            build.job.progress.advance(each * (passed + done as f64 / total.max(1) as f64));
        })?;
    }
}

fn write_bundle(build: &Build, trainer: &Trainer, fit: Fit, until: Option<i64>) -> Result<Bundle> {
    let folder = build.job.folder.join(fit.part(MODEL));
    files::recreate_folder(&folder)?;
    Ok(trainer.write_bundle(&folder, until.map(|millis| millis.div_euclid(1000) + 1))?)
}

/// The folder of the bundle to start from, and its generation's manifest. A damaged one is no error,
/// since it only saves passes.
fn earlier_model(build: &Build, checkpoint: &Checkpoint) -> Option<(PathBuf, Manifest)> {
    let folder = build.sequence_from.as_ref().filter(|_| !build.full)?;
    let (manifest, part) = (Manifest::read(folder).ok()?, Fit::HeldBack.part(MODEL));
    manifest.checksums.verify_part(folder, &part).ok()?;
    // Under other weights, it may have read the likes that are now the last.
    let is_sound = manifest.settings.events.weights == checkpoint.settings().ok()?.events.weights
        && manifest.sequence.as_ref()?.held_back.most_each > 0;
    is_sound.then(|| (folder.join(part), manifest))
}

fn fingerprint_of(earlier: Option<(PathBuf, Manifest)>) -> Option<String> {
    Some(earlier?.1.sequence?.fingerprint)
}

fn too_few(build: &Build) -> Trained {
    let verdict = format!(
        "There are too few events to train on: it takes at least {FEWEST_CASES} users who have liked \
         three items or more."
    );
    build
        .job
        .progress
        .update(|report| report.training.get_or_insert_default().verdict = Some(verdict));
    Trained::TooFewEvents
}
