//! Whitens a text encoder's vectors, with the active generation's transform while that still fits.

use anyhow::Result;
use nextup_index::{IndexWriter, Whitening};
use nextup_model::Bundle;

use super::checkpoint::Checkpoint;
use super::state::Build;
use crate::generation::{BuildSettings, FitPoint, WHITENING};

/// Fewer items than this, or than the vectors are wide, do not show how vectors are spread.
const FEWEST_ITEMS: usize = 100;
const SAMPLE: usize = 50_000;

pub fn is_wanted(settings: &BuildSettings, bundle: &Bundle) -> bool {
    settings.whitening && bundle.vector_space().may_be_whitened
}

/// `inherited` is what [`inherit`] returned.
pub fn run(
    build: &Build,
    checkpoint: &mut Checkpoint,
    writer: &mut IndexWriter,
    inherited: Option<FitPoint>,
) -> Result<()> {
    let (path, dim) = (build.job.folder.join(WHITENING), checkpoint.dim);
    let count = writer.rows_with_vector() as usize;
    let whitening = match inherited {
        Some(fit_point) => Some((Whitening::open(&path, dim)?, fit_point)),
        None if count < dim.max(FEWEST_ITEMS) => None,
        None => {
            let sample = Vec::from_iter(writer.vectors().step_by(count.div_ceil(SAMPLE)));
            Whitening::fit(&path, dim, &sample)?.zip(Some(checkpoint.fit_point()))
        }
    };
    if let Some((whitening, fit_point)) = whitening {
        writer.whiten(&whitening)?;
        checkpoint.whitened_at = Some(fit_point);
        checkpoint.checksums.seal(&build.job.folder, WHITENING)?;
    }
    Ok(())
}

/// Copies the active generation's transform, if it is intact and still fits.
pub fn inherit(build: &Build, checkpoint: &Checkpoint) -> Result<Option<FitPoint>> {
    if let Some((folder, active)) = build.inheritable()
        && let Some(fit_point) = active.whitened_at
        && active.settings.has_space_of(checkpoint.settings()?)
        && build.is_recent(fit_point)?
        && active.checksums.verify_part(folder, WHITENING).is_ok()
    {
        let path = build.job.folder.join(WHITENING);
        fs_err::create_dir_all(build.index_folder())?;
        fs_err::copy(folder.join(WHITENING), &path)?;
        return Ok(Some(fit_point));
    }
    Ok(None)
}
