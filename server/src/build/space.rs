//! Builds the index of one of a generation's further vector spaces.

use anyhow::Result;
use nextup_index::{BuildOptions, Index, IndexWriter, Metric};

use super::check::TARGET_RECALL;
use super::checkpoint::Checkpoint;
use super::state::Build;
use crate::evaluate::OnProgress;
use crate::generation::{INDEX, SpaceName, SpaceSummary};
use crate::store::files;

impl Build {
    /// `part` is the space's folder. What an interrupted try has left of the index is removed.
    pub(super) fn start_space(
        &self,
        checkpoint: &Checkpoint,
        part: &str,
        dim: usize,
        metric: Metric,
    ) -> Result<IndexWriter> {
        let folder = self.job.folder.join(part).join(INDEX);
        files::recreate_folder(&folder)?;
        Ok(IndexWriter::create(&folder, checkpoint.rows, dim, metric)?)
    }

    /// Builds the graph, keeping what it can of the active generation's, and picks the beam. Every
    /// file of the space is then sealed.
    pub(super) fn finish_space(
        &self,
        checkpoint: &mut Checkpoint,
        (name, part): (SpaceName, &str),
        writer: IndexWriter,
        progress: OnProgress,
    ) -> Result<()> {
        let progress = |share| {
            progress(share);
            true
        };
        let memory_bytes = self.job.budget.split().job.graph_bytes;
        let earlier = self.earlier_index(&format!("{part}/{INDEX}"));
        writer
            .finish_after(earlier.as_ref(), &BuildOptions { memory_bytes, progress: &progress })?;
        let index = Index::open(&self.job.folder.join(part).join(INDEX))?;
        checkpoint.spaces.insert(name, SpaceSummary::of(&index, index.tune(TARGET_RECALL)?));
        checkpoint.checksums.seal(&self.job.folder, part)?;
        files::sync(&self.job.folder.join(crate::generation::SPACES))
    }
}
