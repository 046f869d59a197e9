//! Tells a damaged generation from one that only cannot be read just now. All of this blocks.
//!
//! Damage is a file that is missing, unparsable, or of the wrong length or checksum. Any other
//! failure, such as having no file descriptor left, says nothing about the files.

use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result};
use nextup_index::Index;

use crate::error::{ErrorCode, api_bail};
use crate::generation::{Generation, INDEX, Manifest};

pub fn is_damage(error: &anyhow::Error) -> bool {
    ErrorCode::of(error) == ErrorCode::IntegrityCheck
}

/// What is damaged, if anything. An error means that it is not known.
pub fn damage_in<T>(checked: Result<T>) -> Result<Option<String>> {
    match checked {
        Ok(_) => Ok(None),
        Err(error) if is_damage(&error) => Ok(Some(format!("{error:#}"))),
        Err(error) => Err(error),
    }
}

/// Opens a generation whose files have the right lengths.
pub fn open(id: i64, folder: &Path) -> Result<Generation> {
    let open = || {
        let manifest = read_manifest(folder)?;
        manifest.checksums.verify_lengths(folder)?;
        // Whatever the failure was, only the checksums can say that the files are to blame.
        Generation::with(manifest, id, folder).or_else(|error| verify(folder, "").and(Err(error)))
    };
    open().with_context(|| format!("cannot open generation {id}"))
}

/// Reads every file of a `part` of the generation, or with "" of all of it.
pub fn verify(folder: &Path, part: &str) -> Result<()> {
    let manifest = read_manifest(folder)?;
    if part.is_empty() {
        // This finds most damage without reading a file.
        manifest.checksums.verify_lengths(folder)?;
    }
    manifest.checksums.verify_part(folder, part)?;
    // The manifest has no checksum of its own.
    if part.is_empty() && Index::open(&folder.join(INDEX))?.rows() != manifest.summary.items {
        api_bail!(IntegrityCheck, "the manifest in {} is not that of its files", folder.display());
    }
    Ok(())
}

fn read_manifest(folder: &Path) -> Result<Manifest> {
    Manifest::read(folder).map_err(|error| {
        let is_missing = |cause: &io::Error| cause.kind() == ErrorKind::NotFound;
        if error.is::<serde_json::Error>() || error.downcast_ref().is_some_and(is_missing) {
            return ErrorCode::IntegrityCheck.because(format!("{error:#}")).into();
        }
        error
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generation::MANIFEST;

    #[test]
    fn a_manifest_that_is_missing_or_cut_short_is_damage_and_one_that_is_unreadable_or_newer_is_not()
     {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(MANIFEST);
        let is_damaged = || is_damage(&open(1, folder.path()).err().unwrap());
        assert!(is_damaged());
        fs_err::write(&path, r#"{"format": 1, "revi"#).unwrap();
        assert!(is_damaged());
        fs_err::write(&path, r#"{"format": 99}"#).unwrap();
        assert!(!is_damaged());
        fs_err::remove_file(&path).unwrap();
        fs_err::os::unix::fs::symlink(&path, &path).unwrap();
        assert!(!is_damaged());
    }
}
