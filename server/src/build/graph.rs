//! Builds the index's graph over the vectors, or adapts the active generation's.

use anyhow::Result;
use nextup_index::{BuildOptions, Index, IndexWriter};

use super::checkpoint::Checkpoint;
use super::state::{Build, metric};
use crate::generation;

pub fn run(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    let folder = build.index_folder();
    if Index::open(&folder).is_err() {
        let writer = IndexWriter::resume(
            &folder,
            checkpoint.rows,
            checkpoint.dim,
            metric(&build.bundle()?),
        )?;
        let memory_bytes = build.job.budget.split().job.graph_bytes;
        let progress = |share| {
            build.job.progress.advance(share);
            true
        };
        let options = BuildOptions { memory_bytes, progress: &progress };
        let built =
            writer.finish_after(build.earlier_index(generation::INDEX).as_ref(), &options)?;
        build.job.progress.update(|report| report.sizes.graph = Some(built));
    }
    checkpoint.checksums.seal(&build.job.folder, generation::INDEX)
}
