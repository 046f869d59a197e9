//! The stage that trains a sequence model. docs/reference/training.md has the method.

mod dataset;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use nextup_index::Index;
use nextup_model::sequence::{Earlier, MOST_PASSES, Settings, Trainer};
use nextup_model::{Bundle, Error};

use self::dataset::Likes;
use super::behavior;
use super::checkpoint::{Checkpoint, TrainingPlan};
use super::state::Build;
use crate::behavior::HistoryFile;
use crate::budget::ModelNeeds;
use crate::evaluate::{self, TuningCases, Unseen};
use crate::generation::{MODEL, Manifest, SequenceSettings, SpaceName};
use crate::store::files;

/// With fewer held-out events, no gain could be told from chance.
const FEWEST_CASES: usize = 150;
/// Passes go on so long before the job stores a checkpoint that another machine can take over.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(300);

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
        return Ok(Trained::NotYet);
    };

    let mut readable = evaluate::readable(&known, now_held_back)?;
    if let Some(time) = plan.replay_from {
        readable = readable.before(time)?;
    }
    let (items, index) = (build.items()?, Index::open(&build.index_folder())?);
    let likes = Likes::write(&items, &index, &readable, (&known, &cases))?;
    // The history folder goes before the generation is published.
    let (folder, share) =
        (build.job.history_folder().join("training"), build.job.budget.split().job);
    fs_err::create_dir_all(&folder)?;
    let bundle = earlier.as_ref().map(|(folder, _)| Bundle::open(folder)).transpose()?;
    let row_of = |id: &str| items.row_of_id(id).or_else(|| items.row_of_alias(id));
    let from = bundle.as_ref().zip(earlier.as_ref()).map(|(bundle, (_, manifest))| Earlier {
        bundle,
        row_of: &row_of,
        same_content: checkpoint.has_vectors_of(manifest)
            && manifest.sequence.as_ref().is_some_and(|sequence| !sequence.has_adapter),
    });
    let (bytes, threads) = (share.graph_bytes, share.threads);
    let settings = Settings { folder: &folder, bytes, threads, seed: 0, earlier: from };
    let mut trainer = match Trainer::open(&likes, settings) {
        Err(Error::TooLittleMemory { needed, .. }) => {
            let needs = ModelNeeds { job_bytes: needed, ..ModelNeeds::default() };
            return Err(build.job.budget.too_small(needs).into());
        }
        Ok(None) => return Ok(too_few(build)),
        Ok(Some(trainer)) => trainer,
        Err(error) => return Err(error.into()),
    };
    build
        .job
        .progress
        .update(|report| report.training.get_or_insert_default().likes = likes.count());
    if !run_passes(build, &mut trainer)? {
        return Ok(Trained::NotYet);
    }

    let learnt_before = earlier.and_then(|(_, manifest)| manifest.sequence?.trained_until);
    let trained_until = likes.latest_time.max(learnt_before);
    let folder = build.job.folder.join(SpaceName::Sequence.part(MODEL));
    files::recreate_folder(&folder)?;
    let seconds = trained_until.map(|millis| millis.div_euclid(1000) + 1);
    checkpoint.sequence = Some(SequenceSettings {
        fingerprint: trainer.write_bundle(&folder, seconds)?.fingerprint()?,
        trained_until,
        held_back: now_held_back,
        is_blended: false,
        has_adapter: false,
    });
    checkpoint.checksums.seal(&build.job.folder, &SpaceName::Sequence.part(MODEL))?;
    Ok(Trained::Done)
}

/// True once the held-out events have stopped improving.
fn run_passes(build: &Build, trainer: &mut Trainer) -> Result<bool> {
    let (progress, started) = (&build.job.progress, Instant::now());
    loop {
        let passes = trainer.passes().iter().map(|&pass| pass.into()).collect();
        progress.update(|report| report.training.get_or_insert_default().passes = passes);
        if trainer.is_done() || started.elapsed() > CHECKPOINT_EVERY {
            return Ok(trainer.is_done());
        }
        let passed = trainer.passes().len() as f64;
        trainer.pass(&mut |done, total| {
            progress.advance((passed + done as f64 / total.max(1) as f64) / f64::from(MOST_PASSES));
        })?;
    }
}

/// The folder of the bundle to start from, and its generation's manifest. A damaged one is no error,
/// since it only saves passes.
fn earlier_model(build: &Build, checkpoint: &Checkpoint) -> Option<(PathBuf, Manifest)> {
    let folder = build.sequence_from.as_ref().filter(|_| !build.full)?;
    let (manifest, part) = (Manifest::read(folder).ok()?, SpaceName::Sequence.part(MODEL));
    manifest.checksums.verify_part(folder, &part).ok()?;
    // Under other weights, it may have read the likes that are now the last.
    let is_sound = manifest.settings.events.weights == checkpoint.settings().ok()?.events.weights
        && manifest.sequence.as_ref()?.held_back.most_each > 0;
    is_sound.then(|| (folder.join(part), manifest))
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
