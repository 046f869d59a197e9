//! The names of objects in the store.

use crate::generation::checksums::Checksum;

/// With this object, a missing one is damage. Without it, this is some other store.
pub const MARKER: &str = "nextup";
pub const GENERATIONS: &str = "generations";

/// Where the objects of a generation or a job lie.
pub fn folder_of(id: i64) -> String {
    format!("{GENERATIONS}/{id}")
}

pub(super) fn object_of(id: i64, checksum: &Checksum) -> String {
    format!("{}/{}", folder_of(id), checksum.xxh3)
}
