//! The files in a folder.

use std::path::Path;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::parts;
use crate::import::Files;

/// The paths within `folder` that hold data, in order.
pub fn parts_in(folder: &Path, files: &Files) -> Result<Vec<String>> {
    let entries = WalkDir::new(folder).follow_links(true).into_iter();
    let entries =
        entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| !entry.file_type().is_file()));
    let paths = entries.map(|entry| {
        let entry = entry?;
        let path = entry.path().strip_prefix(folder)?;
        Ok(path.to_str().with_context(|| format!("the name {path:?} is not UTF-8"))?.into())
    });
    parts::choose(paths, files)
}
