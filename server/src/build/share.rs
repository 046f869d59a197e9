//! Lets a generation share the files that the active one has too. They then take their disk and
//! their page cache once.

use std::path::Path;

use anyhow::Result;

use super::checkpoint::Checkpoint;
use super::state::Build;
use crate::generation::Checksums;
use crate::store::files;

impl Build {
    /// Replaces each sealed file that the active generation has too with a link to that one.
    pub(super) fn share_identical_files(&self, checkpoint: &Checkpoint) -> Result<()> {
        let Some((active, manifest)) = self.inheritable() else { return Ok(()) };
        let common = checkpoint.checksums.also_in(&manifest.checksums);
        for name in common.names() {
            let (theirs, ours) = (active.join(name), self.job.folder.join(name));
            // Damage must not pass on. And some file systems have no hard links.
            if !files::are_one_file(&theirs, &ours) && common.verify_part(active, name).is_ok() {
                files::replace_with_link_if_able(&ours, &theirs)?;
            }
        }
        Ok(())
    }

    /// Links a folder of the generation at `from` into this one, if its files are intact. That only
    /// saves time, so the folder is left empty if it cannot be done.
    pub(super) fn link_part(&self, from: &Path, sealed: &Checksums, part: &str) -> Result<bool> {
        let (sealed, folder) = (sealed.only(&[part]), self.job.folder.join(part));
        let link = |name: &str| -> Result<()> {
            let link = self.job.folder.join(name);
            link.parent().map(fs_err::create_dir_all).transpose()?;
            Ok(fs_err::hard_link(from.join(name), link)?)
        };
        files::recreate_folder(&folder)?;
        let is_linked = sealed.bytes_of(part) > 0
            && sealed.verify(from).and_then(|()| sealed.names().try_for_each(link)).is_ok();
        if !is_linked {
            files::recreate_folder(&folder)?;
        }
        Ok(is_linked)
    }
}
