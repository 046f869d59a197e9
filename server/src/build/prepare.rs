//! The first stage: settles the model, the device and the build settings, and copies the model.

use std::sync::Arc;

use anyhow::{Context, Result};
use nextup_model::{Bundle, Copying, DownloadProgress, ModelSource};

use super::checkpoint::Checkpoint;
use super::pictures;
use super::state::Build;
use crate::catalog::TextFields;
use crate::generation::{self, BuildSettings, BundleNames};
use crate::inference::{self, ChosenModel, ModelChoice};
use crate::store::{files, now_millis};

pub fn run(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    let folder = &build.job.folder;
    files::recreate_folder(folder)?;
    files::sync(folder.parent().unwrap_or(folder))?;
    let pictures = pictures::prepare(build, checkpoint, downloading(build))?;
    let picture_field = pictures.as_ref().map(|pictures| &*pictures.field);
    let (chosen, active) = (choose_model(build, picture_field)?, build.active_manifest()?);
    if let Some((active_folder, manifest)) = build.job.active.as_ref().zip(active.as_ref())
        && chosen.copying == Copying::HardLinks
    {
        let damaged = "the active generation's copy of the model is damaged; pass --model";
        manifest.checksums.verify_part(active_folder, generation::MODEL).context(damaged)?;
    }
    let bundle = chosen.bundle.copy_to(&folder.join(generation::MODEL), chosen.copying)?;

    let (fingerprint, inherited) = (bundle.fingerprint()?, active.map(|active| active.settings));
    let proven = inherited.as_ref().filter(|settings| settings.fingerprint == fingerprint);
    let whitening = inherited.as_ref().is_none_or(|settings| settings.whitening);
    let text_fields = text_fields(build, chosen.text_fields, &bundle)?;
    checkpoint.proven_model = proven.is_some();
    checkpoint.settings = Some(BuildSettings {
        model: chosen.source,
        fingerprint,
        precision: Some(chosen.precision),
        known_since: proven.map_or_else(now_millis, |settings| settings.known_since),
        text_fields,
        whitening: build.choice.whitening.unwrap_or(whitening),
        events: build.event_choice.over(inherited.map(|old| old.events).unwrap_or_default()),
        pictures,
    });
    BundleNames::write(&folder.join(generation::NAMES), &bundle)?;
    checkpoint.checksums.seal(folder, generation::NAMES)?;
    checkpoint.checksums.seal(folder, generation::MODEL)
}

/// If none are named, and no name is known as text, the values decide.
fn text_fields(build: &Build, named: TextFields, bundle: &Bundle) -> Result<TextFields> {
    if !named.0.is_empty() || build.is_refresh || bundle.item_encoder().text_settings().is_none() {
        return Ok(named);
    }
    let found = build.job.runtime.block_on(build.job.catalog.text_by_values())?;
    if !found.0.is_empty() {
        build.job.progress.warn(format!(
            "the text is taken from {:?}, which have words; --text-fields names others",
            found.0
        ));
    }
    Ok(found)
}

fn downloading(build: &Build) -> DownloadProgress {
    let progress = build.job.progress.clone();
    Arc::new(move |done, total| progress.advance(done as f64 / total.max(1) as f64))
}

/// This may download the model, and build its graphs in the job's folder.
fn choose_model(build: &Build, picture_field: Option<&str>) -> Result<ChosenModel> {
    let (job, choice) = (&build.job, with_model_for_items(build, picture_field)?);
    let (active, device) = (job.active.as_deref(), job.find_device()?);
    let chosen = choice.resolve(active, device, &job.budget, &job.folder, downloading(build))?;
    job.budget.require(inference::needs(&chosen.bundle, chosen.device.gpu.is_some())?)?;
    chosen.warnings.iter().for_each(|warning| job.progress.warn(warning.clone()));
    job.report_device(&chosen.device);
    Ok(chosen)
}

/// Until a model has been named or used, the items decide: the default one, or none for bare ids
/// and for pictures alone.
fn with_model_for_items(build: &Build, picture_field: Option<&str>) -> Result<ModelChoice> {
    let (job, choice) = (&build.job, build.choice.clone());
    let had_none =
        build.active_manifest()?.is_some_and(|active| active.settings.model == ModelSource::None);
    if choice.model.is_some() || build.is_refresh || job.active.is_some() && !had_none {
        return Ok(choice);
    }
    let is_named = choice.has_text_settings();
    let mut has_text = is_named || !job.runtime.block_on(job.catalog.has_only_ids())?;
    if let Some(field) = picture_field.filter(|_| !is_named) {
        has_text = job.runtime.block_on(inference::has_text_beside(&job.catalog, field))?;
    } else if has_text && had_none && !is_named {
        // A price or a date must not make every later job fail for lack of text.
        has_text = job.runtime.block_on(job.catalog.has_usual_text())?;
        if !has_text {
            job.progress.warn(
                "no attribute is known as text, so no model is used; see --text-fields".into(),
            );
        }
    }
    let model = if has_text { ModelSource::default() } else { ModelSource::None };
    Ok(ModelChoice { model: Some(model), ..choice })
}
