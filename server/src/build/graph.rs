//! Builds the lexical index, and then the graph over the vectors, or adapts the active generation's.

use anyhow::Result;
use nextup_index::{BuildOptions, Index, IndexWriter};

use super::checkpoint::Checkpoint;
use super::state::{Build, metric};
use super::words;
use crate::generation;

/// Of the stage's time.
const WORDS_SHARE: f64 = 0.1;

pub fn run(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    words::run(build, checkpoint, &|done| build.job.progress.advance(WORDS_SHARE * done))?;
    let folder = build.index_folder();
    if !checkpoint.has_linked_index && Index::open(&folder).is_err() {
        let writer = IndexWriter::resume(
            &folder,
            checkpoint.rows,
            checkpoint.dim,
            metric(&build.bundle()?),
        )?;
        let memory_bytes = build.job.budget.split().job.graph_bytes;
        let progress = |share| {
            build.job.progress.advance(WORDS_SHARE + (1.0 - WORDS_SHARE) * share);
            true
        };
        let options = BuildOptions { memory_bytes, progress: &progress };
        let built =
            writer.finish_after(build.earlier_index(generation::INDEX).as_ref(), &options)?;
        build.job.progress.update(|report| report.sizes.graph = Some(built));
    }
    checkpoint.checksums.seal(&build.job.folder, generation::INDEX)
}
