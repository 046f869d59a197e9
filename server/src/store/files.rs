//! File operations whose errors name the file, and whose results survive a power cut.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err::{self as fs, File};

/// Names the file in an error that `fs_err` does not see, such as a parser's.
pub trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> AtPath<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.with_context(|| path.display().to_string())
    }
}

/// Syncs a file, or a folder's list of names.
pub fn sync(path: &Path) -> Result<()> {
    Ok(File::open(path)?.sync_all()?)
}

/// The file appears whole or not at all, with mode 0600.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::NamedTempFile::new_in(folder).at(path)?;
    file.write_all(content).and_then(|()| file.as_file().sync_all()).at(path)?;
    file.persist(path).at(path)?;
    sync(folder)
}

pub fn are_one_file(a: &Path, b: &Path) -> bool {
    let identity = |path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// Makes `path` a hard link to `target`, in one step. Where there are no hard links, it stays as it is.
pub fn replace_with_link_if_able(path: &Path, target: &Path) -> Result<()> {
    let link = path.with_added_extension("link");
    // An interrupted try may have left one.
    _ = fs::remove_file(&link);
    if fs::hard_link(target, &link).is_ok() {
        fs::rename(&link, path)?;
        sync(path.parent().unwrap_or(path))?;
    }
    Ok(())
}

pub fn remove_folder(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => Ok(outcome?),
    }
}

pub fn recreate_folder(path: &Path) -> Result<()> {
    remove_folder(path)?;
    Ok(fs::create_dir_all(path)?)
}

pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// The bytes that this user may still write to the disk that holds, or would hold, `path`.
pub fn free_bytes(path: &Path) -> Option<u64> {
    let disk = path.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok())?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}
