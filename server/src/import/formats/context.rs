//! What the reader of each format is given.

use std::path::Path;

use super::pages::Pages;
use crate::import::{Files, OnImportProgress};

pub struct ReadContext<'a> {
    pub files: &'a Files,
    /// Whether these names are those of a header: they have the columns that the import needs.
    pub is_header: &'a dyn Fn(&[&str]) -> bool,
    /// Whether Parquet's timestamps that have no zone come without an offset, and not as UTC.
    pub keeps_local_times: bool,
    /// For copies of the input that can be read in any order.
    pub folder: &'a Path,
    pub progress: &'a OnImportProgress,
    pub pages: Pages,
}

/// The advice for a file that cannot be read within `allowed` bytes.
pub fn too_large(what: &str, allowed: u64) -> anyhow::Error {
    anyhow::anyhow!(
        "{what} more than the {} that the memory budget leaves for them; raise --memory-budget, or \
         save the file as CSV",
        bytesize::ByteSize(allowed)
    )
}
