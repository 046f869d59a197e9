//! Whitens a text encoder's vectors, with the active generation's transform while that still fits.

use std::path::Path;

use anyhow::Result;
use nextup_index::{IndexWriter, Whitening};

use super::{Build, Checkpoint};
use crate::generation::{Origin, WHITENING};
use crate::store::files::AtPath;

/// Fewer items than this, or than the vectors are wide, do not show how vectors are spread.
const FEWEST_ITEMS: usize = 100;
const SAMPLE: usize = 50_000;

pub fn run(build: &Build, checkpoint: &mut Checkpoint, writer: &mut IndexWriter) -> Result<()> {
    checkpoint.whitened_at = None;
    if !checkpoint.recipe()?.whitening {
        return Ok(());
    }
    let (path, dim) = (build.folder.join(WHITENING), checkpoint.dim);
    let count = writer.rows_with_vector() as usize;
    let whitening = match inherit(build, checkpoint, &path)? {
        Some(origin) => Some((Whitening::open(&path, dim)?, origin)),
        None if count < dim.max(FEWEST_ITEMS) => None,
        None => {
            let sample = Vec::from_iter(writer.vectors().step_by(count.div_ceil(SAMPLE)));
            Whitening::fit(&path, dim, &sample)?.zip(Some(checkpoint.origin()))
        }
    };
    if let Some((whitening, origin)) = whitening {
        writer.whiten(&whitening)?;
        checkpoint.whitened_at = Some(origin);
        checkpoint.checksums.seal(&build.folder, WHITENING)?;
    }
    Ok(())
}

/// Copies the active generation's transform to `path`, if it is intact and will do.
fn inherit(build: &Build, checkpoint: &Checkpoint, path: &Path) -> Result<Option<Origin>> {
    if let Some((folder, active)) = build.active.as_ref().zip(build.active_manifest())
        && let Some(origin) = active.whitened_at
        && active.recipe.has_space_of(checkpoint.recipe()?)
        && build.is_recent(origin)?
        && active.checksums.verify_part(folder, WHITENING).is_ok()
    {
        std::fs::copy(folder.join(WHITENING), path).at(path)?;
        return Ok(Some(origin));
    }
    Ok(None)
}
