//! Settles the settings for pictures, and puts their model into the generation.

use anyhow::Result;
use nextup_model::DownloadProgress;

use crate::build::checkpoint::Checkpoint;
use crate::build::job::JobContext;
use crate::build::state::Build;
use crate::error::{api_bail, quoted};
use crate::generation::{MODEL, SPACES, SpaceName};
use crate::inference::ChosenImageModel;
use crate::pictures::PictureSettings;

/// `None` if the generation is to have no pictures.
pub fn prepare(
    build: &Build,
    checkpoint: &mut Checkpoint,
    downloading: DownloadProgress,
) -> Result<Option<PictureSettings>> {
    let (job, choice) = (&build.job, &build.choice.pictures);
    if let Some(field) = choice.field.as_ref().filter(|_| choice.is_on()) {
        job.runtime.block_on(check_field(job, field))?;
    }
    let folder = job.folder.join(SpaceName::Image.part(MODEL));
    let chosen = ChosenImageModel::resolve(choice, job.active.as_deref(), &folder, downloading)?;
    let Some(ChosenImageModel { settings, model }) = chosen else { return Ok(None) };
    job.report_device(&job.find_device()?.for_image_model(&model, &job.budget)?);
    checkpoint.checksums.seal(&job.folder, SPACES)?;
    Ok(Some(settings))
}

async fn check_field(JobContext { catalog, .. }: &JobContext, field: &str) -> Result<()> {
    if !catalog.has_had_attribute(field).await? && catalog.state().await?.items > 0 {
        let (field, attributes) = (quoted(field), catalog.sample_of_attributes().await?);
        api_bail!(
            Catalog,
            "--image-field names {field}, which no item has; they have {attributes:?}"
        );
    }
    Ok(())
}
