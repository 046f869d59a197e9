//! The encode stage: every item gets its vector, from the active generation, a table or the model.

mod pipeline;
mod read;
mod sent;
mod unchanged;
mod write;

use anyhow::Result;

use super::checkpoint::Checkpoint;
use super::inherit::ReusableVectors;
use super::job::Report;
use super::state::Build;
use super::whiten;
use crate::generation;
use crate::store::files;

pub fn run(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    files::recreate_folder(&build.index_folder())?;
    build.job.progress.update(Report::forget_vectors);
    let (bundle, items) = (build.bundle()?, build.items()?);
    checkpoint.has_linked_index = unchanged::take_index(build, checkpoint, &bundle, &items)?;
    if checkpoint.has_linked_index {
        return files::sync(&build.index_folder());
    }
    let whitens = whiten::is_wanted(checkpoint.settings()?, &bundle);
    let inherited = if whitens { whiten::inherit(build, checkpoint)? } else { None };
    let knows_whitening = !whitens || inherited.is_some();
    let reusable = knows_whitening
        .then(|| ReusableVectors::find(build, checkpoint, &bundle, inherited))
        .flatten();
    let mut writer = pipeline::run(build, checkpoint, &bundle, &items, reusable.as_ref())?;
    checkpoint.whitened_at = None;
    if whitens {
        whiten::run(build, checkpoint, &mut writer, inherited)?;
    }
    if let Some(reusable) = reusable {
        reusable.copy_into(&mut writer, &items, &build.job.folder)?;
    }
    writer.suspend()?;
    checkpoint.checksums.seal(&build.job.folder, generation::INPUT_KEYS)?;
    files::sync(&build.index_folder())
}
