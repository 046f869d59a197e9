//! Copies and hashes the files of a model, which are named relative to its folder.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Copying {
    Bytes,
    /// Only for files that nobody will write to again.
    HardLinks,
}

pub fn copy_files(
    files: impl Iterator<Item = impl AsRef<Path>>,
    source: &Path,
    folder: &Path,
    copying: Copying,
) -> Result<()> {
    fs::create_dir_all(folder).map_err(Error::io(folder))?;
    for file in files {
        let (from, to) = (source.join(&file), folder.join(&file));
        fs::create_dir_all(to.parent().unwrap_or(folder)).map_err(Error::io(&to))?;
        // Some file systems have no hard links.
        if copying == Copying::Bytes || fs::hard_link(&from, &to).is_err() {
            let mut source = File::open(&from).map_err(Error::io(&from))?;
            let copied = File::create(&to).and_then(|mut to| io::copy(&mut source, &mut to));
            copied.map_err(Error::io(&to))?;
        }
    }
    Ok(())
}

/// A hash of `settings` and of the files' contents.
pub fn fingerprint_of(
    settings: &str,
    files: impl Iterator<Item = impl AsRef<Path>>,
    folder: &Path,
) -> Result<String> {
    let mut hasher = Xxh3::new();
    hasher.update(settings.as_bytes());
    for path in files.map(|file| folder.join(file)) {
        let hashed = File::open(&path).and_then(|mut file| io::copy(&mut file, &mut hasher));
        hashed.map_err(Error::io(&path))?;
    }
    Ok(format!("{:032x}", hasher.digest128()))
}
