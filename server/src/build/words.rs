//! Builds the lexical index, or takes over the active generation's if its items are the same.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;

use super::checkpoint::Checkpoint;
use super::state::Build;
use crate::budget::process;
use crate::generation::{ITEMS, WORDS};
use crate::store::files;
use crate::words;

const ROWS_PER_REPORT: u32 = 1024;

/// `progress` hears the fraction that is done.
pub fn run(
    build: &Build,
    checkpoint: &mut Checkpoint,
    progress: &(dyn Fn(f64) + Sync),
) -> Result<()> {
    let folder = build.job.folder.join(WORDS);
    if !inherit(build, checkpoint)? {
        files::recreate_folder(&folder)?;
        let items = build.items()?;
        let (rows, read) = (items.rows(), AtomicU64::new(0));
        let item_of = |row: u32| {
            if row.is_multiple_of(ROWS_PER_REPORT) {
                let read = read.fetch_add(ROWS_PER_REPORT.into(), Relaxed);
                progress((read as f64 / f64::from(rows) / 2.0).min(1.0));
            }
            items.item(row)
        };
        let (bytes, settings) = (build.job.budget.split().job.graph_bytes, checkpoint.settings()?);
        words::write(&folder, rows, &item_of, &settings.text_fields, bytes)?;
        // The graph comes next, and takes all of the memory.
        process::trim_heap();
    }
    checkpoint.checksums.seal(&build.job.folder, WORDS)
}

fn inherit(build: &Build, checkpoint: &Checkpoint) -> Result<bool> {
    let Some((folder, active)) = build.inheritable() else { return Ok(false) };
    let is_same = active.checksums.only(&[ITEMS]) == checkpoint.checksums.only(&[ITEMS])
        && active.settings.text_fields == checkpoint.settings()?.text_fields;
    Ok(is_same && build.link_part(folder, &active.checksums, WORDS)?)
}
