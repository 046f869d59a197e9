//! The stage that gives every item its vector of the sequence model, and indexes those.

use std::path::Path;

use anyhow::Result;
use nextup_index::Index;
use nextup_model::{Bundle, Copying, LinearMap};

use super::behavior::untuned;
use super::check::TARGET_RECALL;
use super::checkpoint::Checkpoint;
use super::state::{Build, metric};
use crate::behavior::HistoryFile;
use crate::catalog::Item;
use crate::evaluate::sequence_probes;
use crate::generation::{
    ADAPTER, BundleNames, INDEX, ITEMS, Items, MODEL, Manifest, NAMES, SequenceModel,
    SequenceSettings, SpaceName, SpaceSummary,
};
use crate::inference::{JobModel, require_room};
use crate::recommend::is_scanned;
use crate::serving::integrity::damage_in;
use crate::store::{ArrayWriter, files};

const SPACE: SpaceName = SpaceName::Sequence;
/// The items that an adapter is fitted to.
const ADAPTER_SAMPLE: usize = 20_000;

pub fn run(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    let (folder, items, index) =
        (&build.job.folder, build.items()?, Index::open(&build.index_folder())?);
    if checkpoint.sequence.is_none() {
        checkpoint.sequence = inherit(build, checkpoint, &items, &index)?;
    }
    let Some(settings) = checkpoint.sequence.clone() else { return Ok(()) };
    let (bundle, names) =
        (Bundle::open(&folder.join(SPACE.part(MODEL)))?, folder.join(SPACE.part(NAMES)));
    if names.exists() {
        fs_err::remove_file(&names)?;
    }
    BundleNames::write(&names, &bundle)?;
    let model = SequenceModel::open(folder, &settings)?;
    require_room(&build.bundle()?, Some(&bundle), &build.job.budget)?;
    if build.trains {
        build.job.settle_runtime(&build.bundle()?)?;
        let cases =
            JobModel::new(&bundle, &model.stored, None, &build.job.budget)?.replay_cases()?;
        build.job.progress.update(|report| report.cases = Some(cases));
    }

    let mut writer = build.start_space(checkpoint, SPACE, model.dim, metric(&bundle))?;
    for row in 0..items.rows() {
        let mut vector = model.stored.item([items.id(row)].into_iter())?;
        // Parsing every item would take longer than all the rest.
        if vector.is_none() && items.json(row).contains("\"aliases\"") {
            vector = model.stored.item(Item::from_stored(items.json(row))?.aliases())?;
        }
        let vector = vector.or_else(|| model.vector_of_content(index.vector(row)?));
        vector.map(|vector| writer.set(row, &vector)).transpose()?;
        if row % 4096 == 0 {
            build.job.progress.advance(0.1 * f64::from(row) / f64::from(items.rows()));
        }
    }
    let progress = |done| build.job.progress.advance(0.1 + 0.8 * done);
    build.finish_space(checkpoint, SPACE, writer, &progress)?;
    if !is_scanned(items.rows() as usize, model.dim) {
        tune_beam(build, checkpoint)?;
    }
    Ok(())
}

/// A user tower's queries lie elsewhere than the items, and need another beam.
fn tune_beam(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    let overlay = untuned(build, checkpoint)?;
    let file = HistoryFile::open(&build.job.history_folder(), checkpoint.rows)?;
    let probes =
        build.job.with_subject(&overlay, |subject| sequence_probes(subject, &file.whole()?))?;
    if let Some(summary) = checkpoint.spaces.get_mut(&SPACE).filter(|_| !probes.is_empty()) {
        let index = Index::open(&build.job.folder.join(SPACE.part(INDEX)))?;
        *summary = SpaceSummary::of(&index, index.tune_on(&probes, TARGET_RECALL)?);
    }
    Ok(())
}

/// Takes over an earlier generation's model. A damaged one is left out, so that a repair succeeds.
fn inherit(
    build: &Build,
    checkpoint: &Checkpoint,
    items: &Items,
    index: &Index,
) -> Result<Option<SequenceSettings>> {
    let Some(from) = &build.sequence_from else { return Ok(None) };
    let warn = |what: &str| build.job.progress.warn(format!("{what}; run `nextup train`"));
    let Some(earlier) = Manifest::read_if_intact(from)? else {
        warn("the sequence model is left out, since its generation cannot be read");
        return Ok(None);
    };
    let Some(mut settings) = earlier.sequence.clone() else { return Ok(None) };
    let own = earlier.checksums.only(&[&SPACE.part(MODEL), &SPACE.part(ADAPTER)]);
    if let Some(damage) = damage_in(own.verify(from))? {
        warn(&format!("the sequence model is left out, since {damage}"));
        return Ok(None);
    }
    let folder = &build.job.folder;
    files::recreate_folder(&folder.join(SPACE.part("")))?;
    Bundle::open(&from.join(SPACE.part(MODEL)))?
        .copy_to(&folder.join(SPACE.part(MODEL)), Copying::HardLinks)?;
    let adapter = folder.join(SPACE.part(ADAPTER));
    if !checkpoint.has_vectors_of(&earlier) {
        let weights = fit_adapter(from, &earlier, items, index);
        if weights.is_none() && index.rows_with_vector() > 0 {
            warn("the sequence model has not learnt from this content, so it leaves out new items");
        }
        let mut file = ArrayWriter::create(&adapter)?;
        file.extend(&weights.unwrap_or_default())?;
        file.finish()?.finish()?;
        settings.has_adapter = true;
    } else if settings.has_adapter {
        fs_err::copy(from.join(SPACE.part(ADAPTER)), adapter)?;
    }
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

/// The model reads content in the space that it was trained in. So the map from another space is
/// fitted on the items that have a vector in both.
fn fit_adapter(
    folder: &Path,
    earlier: &Manifest,
    items: &Items,
    index: &Index,
) -> Option<Vec<f32>> {
    earlier.checksums.only(&[ITEMS, INDEX, &SPACE.part(NAMES)]).verify(folder).ok()?;
    let model = SequenceModel::open(folder, earlier.sequence.as_ref()?).ok()?;
    let (old_items, old_index) =
        (Items::open(&folder.join(ITEMS)).ok()?, Index::open(&folder.join(INDEX)).ok()?);
    let pair = |row| {
        let old_content = old_index.vector(old_items.row_of_id(items.id(row))?)?;
        Some((index.vector(row)?, model.vector_of_content(old_content)?))
    };
    LinearMap::fit(items.shuffled_rows().filter_map(pair).take(ADAPTER_SAMPLE))
}
