//! The pictures stage: each item's picture gets its vector, in the space `image`.
//!
//! The vector cache is the checkpoint. First each picture that has no vector yet is encoded into
//! it, once however many items share it. Then each row is filled from it, or from the active
//! generation.

mod encode;
mod fill;
mod keys;
mod prepare;

use anyhow::Result;
use nextup_index::{IndexWriter, Metric};

use self::encode::Encoding;
pub use self::keys::key_rows;
use self::keys::{EarlierPictures, PictureRows};
pub use self::prepare::prepare;
use super::checkpoint::Checkpoint;
use super::job::PictureReport;
use super::state::Build;
use crate::generation::{INDEX, SpaceName, SpaceSummary};
use crate::store::files;

const SPACE: SpaceName = SpaceName::Image;

pub fn run(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    let Some(settings) = checkpoint.settings()?.pictures.clone() else { return Ok(()) };
    build.job.progress.update(|report| report.pictures = Some(PictureReport::default()));
    let rows = PictureRows::write(build, &settings)?;
    let earlier = EarlierPictures::find(build, &settings)?;
    let mut encoding = Encoding::new(build, &settings, &rows, earlier.as_ref())?;
    let dim = match &earlier {
        Some(earlier) => earlier.index.dim(),
        None => encoding.encoder()?.dim(),
    };
    let cached_at_start = build.job.runtime.block_on(build.cache.latest())?;
    let reasons = encoding.run()?;

    let mut index = build.start_space(checkpoint, &SPACE.part(""), dim, Metric::Cosine)?;
    fill::run(build, &rows, earlier.as_ref(), &reasons, cached_at_start, &mut index)?;
    let items_with_vector = index.rows_with_vector();
    checkpoint
        .spaces
        .insert(SPACE, SpaceSummary { items_with_vector, dim, ef: 0, recall: 0.0, margin: None });
    index.suspend()?;
    files::sync(&build.job.folder.join(SPACE.part(INDEX)))?;
    files::sync(&build.job.folder.join(SPACE.part("")))
}

/// A part of the graph stage, whose process holds no model.
pub fn build_graph(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    let Some(&SpaceSummary { dim, .. }) = checkpoint.spaces.get(&SPACE) else { return Ok(()) };
    let folder = build.job.folder.join(SPACE.part(INDEX));
    let writer = IndexWriter::resume(&folder, checkpoint.rows, dim, Metric::Cosine)?;
    build.finish_space(checkpoint, (SPACE, &SPACE.part("")), writer, &|share| {
        build.job.progress.advance(share)
    })
}
