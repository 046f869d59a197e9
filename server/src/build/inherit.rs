//! What a job takes over from the active generation, so that a small change makes a small job.

use std::path::Path;

use anyhow::Result;
use nextup_index::mapped::Mapped;
use nextup_index::{BeamTuning, Index, IndexWriter};
use nextup_model::Bundle;

use super::checkpoint::Checkpoint;
use super::state::Build;
use crate::generation::{self, FitPoint, Generation, Items, Manifest};

/// The active generation, where its vectors are the ones that this job would arrive at.
pub struct ReusableVectors(Generation);

impl Build {
    /// The active generation, unless a full build is asked for. Inheriting only saves time, so
    /// one that cannot be read is no error here.
    pub(super) fn inheritable(&self) -> Option<(&Path, Manifest)> {
        self.job.active.as_deref().zip(self.active_manifest().ok()?).filter(|_| !self.full)
    }

    /// Whether fewer than a fifth of the items have changed since.
    pub(super) fn is_recent(&self, fit_point: FitPoint) -> Result<bool> {
        let (_, changed) =
            self.job.runtime.block_on(self.job.catalog.count_around(fit_point.revision))?;
        Ok(changed * 5 < fit_point.items.into())
    }

    /// The active generation's, if that has the very same index. One with no margin may date from
    /// before there were any.
    pub(super) fn tuning_of_same_index(&self, checkpoint: &Checkpoint) -> Option<BeamTuning> {
        let (_, Manifest { checksums, summary, .. }) = self.inheritable()?;
        let [theirs, ours] =
            [&checksums, &checkpoint.checksums].map(|all| all.only(&[generation::INDEX]));
        let tuning = BeamTuning { beam: summary.beam(), recall: summary.recall };
        (theirs == ours && summary.margin.is_some()).then_some(tuning)
    }

    /// `None` if it is damaged, since the damage would then pass to the new generation.
    pub(super) fn earlier_index(&self, part: &str) -> Option<Index> {
        let (folder, manifest) = self.inheritable()?;
        manifest.checksums.verify_part(folder, part).ok()?;
        Index::open(&folder.join(part)).ok()
    }
}

impl ReusableVectors {
    /// `whitened_at` is that of the transform that this job will apply.
    pub fn find(
        build: &Build,
        checkpoint: &Checkpoint,
        bundle: &Bundle,
        whitened_at: Option<FitPoint>,
    ) -> Option<Self> {
        // A table's rows are as quickly read from the table.
        let (folder, active) =
            build.inheritable().filter(|_| bundle.item_encoder().table().is_none())?;
        let is_same = active.settings.has_space_of(checkpoint.settings().ok()?)
            && active.whitened_at == whitened_at
            && active.checksums.verify_part(folder, generation::INDEX).is_ok();
        is_same.then(|| Generation::with(active, 0, folder).ok().map(Self))?
    }

    /// The row that has a vector for this item and this input.
    pub fn row_of(&self, id: &str, key: u128) -> Option<u32> {
        let Generation { items, input_keys, index, .. } = &self.0;
        let row = items.row_of_id(id)?;
        (input_keys.get(row as usize) == Some(&key) && index.vector(row).is_some()).then_some(row)
    }

    /// They are whitened already, so this comes after the new vectors are.
    pub fn copy_into(&self, writer: &mut IndexWriter, items: &Items, folder: &Path) -> Result<()> {
        let keys = Mapped::open(&folder.join(generation::INPUT_KEYS), items.rows() as usize)?;
        for (row, &key) in (0..).zip(keys.iter()) {
            if let Some(from) = self.row_of(items.id(row), key) {
                writer.copy(row, &self.0.index, from)?;
            }
        }
        Ok(())
    }
}
