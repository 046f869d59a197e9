//! Gives every item its vector of the sequence model, and indexes those, for each of its fits.

use std::path::Path;

use anyhow::Result;
use nextup_index::Index;
use nextup_model::{Bundle, Copying, LinearMap};

use super::behavior::untuned;
use super::check::TARGET_RECALL;
use super::checkpoint::Checkpoint;
use super::state::{Build, metric};
use super::train::REFIT_PASSES_SHARE;
use crate::behavior::HistoryFile;
use crate::catalog::item::StoredNames;
use crate::evaluate::{OnProgress, sequence_probes};
use crate::generation::{
    ADAPTER, BundleNames, Fit, INDEX, ITEMS, Items, MODEL, Manifest, NAMES, SequenceModel,
    SequenceSettings, SpaceName, SpaceSummary,
};
use crate::inference::JobModel;
use crate::recommend::is_scanned;
use crate::serving::integrity::damage_in;
use crate::store::{ArrayWriter, files};

const SPACE: SpaceName = SpaceName::Sequence;
/// The items that an adapter is fitted to.
const ADAPTER_SAMPLE: usize = 20_000;

pub fn run(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    if checkpoint.sequence.is_none() {
        checkpoint.sequence = inherit(build, checkpoint)?;
    }
    index_items(build, checkpoint, &|done| build.job.progress.advance(done))
}

/// Only a model that the blend reads is worth a second training.
pub fn is_refitted(build: &Build, checkpoint: &Checkpoint) -> Result<bool> {
    let is_blended = checkpoint.sequence.as_ref().is_some_and(|settings| settings.is_blended);
    Ok(is_blended && (build.trains || earlier_refit(build, checkpoint)?.is_some()))
}

/// From here on the generation opens the refitted model. A training job has written its bundle.
pub fn add_refitted(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    if !build.trains {
        let Some((from, earlier)) = earlier_refit(build, checkpoint)? else { return Ok(()) };
        if !copy_fit(build, checkpoint, from, &earlier)? {
            return Ok(());
        }
    }
    let bundle = Bundle::open(&build.job.folder.join(Fit::Refitted.part(MODEL)))?;
    if let Some(settings) = &mut checkpoint.sequence {
        settings.refitted = Some(bundle.fingerprint()?);
    }
    let start = if build.trains { REFIT_PASSES_SHARE } else { 0.0 };
    index_items(build, checkpoint, &|done| build.job.progress.advance(start + (1.0 - start) * done))
}

/// The generation whose model this one keeps, if that was refitted. A job that resumes after a
/// rollback finds another generation there.
fn earlier_refit<'a>(
    build: &'a Build,
    checkpoint: &Checkpoint,
) -> Result<Option<(&'a Path, Manifest)>> {
    let Some((from, own)) = build.sequence_from.as_deref().zip(checkpoint.sequence.as_ref()) else {
        return Ok(None);
    };
    let has_refit = |earlier: &Manifest| {
        earlier.sequence.as_ref().is_some_and(|theirs| {
            theirs.fit() == Fit::Refitted
                && theirs.fingerprint == own.fingerprint
                && own.has_adapter == (theirs.has_adapter || !checkpoint.has_vectors_of(earlier))
        })
    };
    Ok(Manifest::read_if_intact(from)?.filter(has_refit).map(|earlier| (from, earlier)))
}

fn index_items(build: &Build, checkpoint: &mut Checkpoint, progress: OnProgress) -> Result<()> {
    let Some(settings) = checkpoint.sequence.clone() else { return Ok(()) };
    let (folder, items, index) =
        (&build.job.folder, build.items()?, Index::open(&build.index_folder())?);
    let fit = settings.fit();
    let (bundle, names) =
        (Bundle::open(&folder.join(fit.part(MODEL)))?, folder.join(fit.part(NAMES)));
    if names.exists() {
        fs_err::remove_file(&names)?;
    }
    BundleNames::write(&names, &bundle)?;
    let model = SequenceModel::open(folder, &settings)?;
    if build.trains {
        build.job.settle_runtime(&build.bundle()?)?;
        let cases =
            JobModel::new(&bundle, &model.stored, None, &build.job.budget)?.replay_cases()?;
        build.job.progress.update(|report| report.cases = Some(cases));
    }

    let mut writer = build.start_space(checkpoint, &fit.part(""), model.dim, metric(&bundle))?;
    for row in 0..items.rows() {
        let mut vector = model.stored.item([items.id(row)].into_iter())?;
        // Parsing every item would take longer than all the rest.
        if vector.is_none() && items.json(row).contains("\"aliases\"") {
            vector = model.stored.item(StoredNames::of(items.json(row))?.aliases())?;
        }
        let vector = vector.or_else(|| model.vector_of_content(index.vector(row)?));
        vector.map(|vector| writer.set(row, &vector)).transpose()?;
        if row % 4096 == 0 {
            progress(0.1 * f64::from(row) / f64::from(items.rows()));
        }
    }
    let progress = |done| progress(0.1 + 0.8 * done);
    build.finish_space(checkpoint, (SPACE, &fit.part("")), writer, &progress)?;
    if !is_scanned(items.rows() as usize, model.dim) {
        tune_beam(build, checkpoint, fit)?;
    }
    Ok(())
}

/// A user tower's queries lie elsewhere than the items, and need another beam.
fn tune_beam(build: &Build, checkpoint: &mut Checkpoint, fit: Fit) -> Result<()> {
    let overlay = untuned(build, checkpoint)?;
    let file = HistoryFile::open(&build.job.history_folder(), checkpoint.rows)?;
    let probes =
        build.job.with_subject(&overlay, |subject| sequence_probes(subject, &file.whole()?))?;
    if let Some(summary) = checkpoint.spaces.get_mut(&SPACE).filter(|_| !probes.is_empty()) {
        let index = Index::open(&build.job.folder.join(fit.part(INDEX)))?;
        *summary = SpaceSummary::of(&index, index.tune_on(&probes, TARGET_RECALL)?);
    }
    Ok(())
}

/// Takes over an earlier generation's held-back model.
fn inherit(build: &Build, checkpoint: &Checkpoint) -> Result<Option<SequenceSettings>> {
    let Some(from) = &build.sequence_from else { return Ok(None) };
    let warn = |what: &str| advise_training(build, what);
    let Some(earlier) = Manifest::read_if_intact(from)?.map(Manifest::without_refit) else {
        warn("the sequence model is left out, since its generation cannot be read");
        return Ok(None);
    };
    let Some(mut settings) = earlier.sequence.clone() else { return Ok(None) };
    if !copy_fit(build, checkpoint, from, &earlier)? {
        return Ok(None);
    }
    settings.has_adapter |= !checkpoint.has_vectors_of(&earlier);
    if earlier.settings.events.weights != checkpoint.settings()?.events.weights {
        if settings.is_blended {
            warn(
                "the sequence model leaves the blend, since it was trained under other --event-weights",
            );
        }
        (settings.is_blended, settings.held_back.most_each) = (false, 0);
    }
    Ok(Some(settings))
}

/// Copies the fit that `earlier` opens. A damaged one is left out, so that a repair succeeds.
fn copy_fit(
    build: &Build,
    checkpoint: &Checkpoint,
    from: &Path,
    earlier: &Manifest,
) -> Result<bool> {
    let Some(settings) = &earlier.sequence else { return Ok(false) };
    let (fit, folder) = (settings.fit(), &build.job.folder);
    let own = earlier.checksums.only(&[&fit.part(MODEL), &fit.part(ADAPTER)]);
    if let Some(damage) = damage_in(own.verify(from))? {
        let which = if fit == Fit::Refitted { "refit of the " } else { "" };
        advise_training(build, &format!("the {which}sequence model is left out, since {damage}"));
        return Ok(false);
    }
    files::recreate_folder(&folder.join(fit.part("")))?;
    Bundle::open(&from.join(fit.part(MODEL)))?
        .copy_to(&folder.join(fit.part(MODEL)), Copying::HardLinks)?;
    let adapter = folder.join(fit.part(ADAPTER));
    if !checkpoint.has_vectors_of(earlier) {
        let index = Index::open(&build.index_folder())?;
        let weights = fit_adapter(from, earlier, &build.items()?, &index);
        if weights.is_none() && index.rows_with_vector() > 0 && fit == Fit::HeldBack {
            let fault =
                "the sequence model has not learnt from this content, so it leaves out new items";
            advise_training(build, fault);
        }
        let mut file = ArrayWriter::create(&adapter)?;
        file.extend(&weights.unwrap_or_default())?;
        file.finish()?.finish()?;
    } else if settings.has_adapter {
        fs_err::copy(from.join(fit.part(ADAPTER)), adapter)?;
    }
    Ok(true)
}

fn advise_training(build: &Build, fault: &str) {
    build.job.progress.warn(format!("{fault}; run `nextup train`"));
}

/// The model reads content in the space that it was trained in. So the map from another space is
/// fitted on the items that have a vector in both.
fn fit_adapter(
    folder: &Path,
    earlier: &Manifest,
    items: &Items,
    index: &Index,
) -> Option<Vec<f32>> {
    let settings = earlier.sequence.as_ref()?;
    earlier.checksums.only(&[ITEMS, INDEX, &settings.fit().part(NAMES)]).verify(folder).ok()?;
    let model = SequenceModel::open(folder, settings).ok()?;
    let (old_items, old_index) =
        (Items::open(&folder.join(ITEMS)).ok()?, Index::open(&folder.join(INDEX)).ok()?);
    let pair = |row| {
        let old_content = old_index.vector(old_items.row_of_id(items.id(row))?)?;
        Some((index.vector(row)?, model.vector_of_content(old_content)?))
    };
    LinearMap::fit(items.shuffled_rows().filter_map(pair).take(ADAPTER_SAMPLE))
}
