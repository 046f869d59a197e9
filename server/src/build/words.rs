//! Builds the lexical index, or takes over the active generation's if its items are the same.

use anyhow::Result;

use super::checkpoint::Checkpoint;
use super::state::Build;
use crate::budget::process;
use crate::generation::{ITEMS, WORDS};
use crate::store::files;
use crate::words::{self, MOST_WRITER_BYTES};

/// `progress` hears the fraction that is done.
pub fn run(build: &Build, checkpoint: &mut Checkpoint, progress: &dyn Fn(f64)) -> Result<()> {
    let folder = build.job.folder.join(WORDS);
    files::recreate_folder(&folder)?;
    // Inheriting only saves time, and some file systems have no hard links.
    if !inherit(build, checkpoint).unwrap_or(false) {
        files::recreate_folder(&folder)?;
        let items = build.items()?;
        let read = |row: u32| {
            if row.is_multiple_of(1024) {
                progress(f64::from(row) / f64::from(items.rows()));
            }
            items.item(row)
        };
        let bytes = build.job.budget.split().job.graph_bytes.min(MOST_WRITER_BYTES);
        let fields = &checkpoint.settings()?.text_fields;
        words::write(&folder, (0..items.rows()).map(read), fields, bytes)?;
        // The graph comes next, and takes all of the memory.
        process::trim_heap();
    }
    checkpoint.checksums.seal(&build.job.folder, WORDS)
}

fn inherit(build: &Build, checkpoint: &Checkpoint) -> Result<bool> {
    let Some((folder, active)) = build.inheritable() else { return Ok(false) };
    let is_same = active.checksums.bytes_of(WORDS) > 0
        && active.checksums.only(&[ITEMS]) == checkpoint.checksums.only(&[ITEMS])
        && active.settings.text_fields == checkpoint.settings()?.text_fields;
    if is_same {
        active.checksums.verify_part(folder, WORDS)?;
        for file in walkdir::WalkDir::new(folder.join(WORDS)) {
            let file = file?;
            let link = build.job.folder.join(file.path().strip_prefix(folder)?);
            if file.file_type().is_dir() {
                fs_err::create_dir_all(link)?;
            } else {
                fs_err::hard_link(file.path(), link)?;
            }
        }
    }
    Ok(is_same)
}
