//! The size and hash of each file of a generation.

use std::collections::BTreeMap;
use std::io::{self, BufReader, ErrorKind};
use std::path::Path;

use anyhow::Result;
use fs_err::File;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use crate::error::{ErrorCode, api_bail};
use crate::store::files;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checksums(BTreeMap<String, Checksum>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Checksum {
    pub bytes: u64,
    pub xxh3: String,
}

/// The checksum of what is written to it.
#[derive(Default)]
pub(super) struct Hasher {
    bytes: u64,
    xxh3: Box<Xxh3Default>,
}

impl Checksums {
    /// Syncs and records a file of the generation at `root`, or a folder with all that it holds.
    /// A file that is recorded already keeps its checksum.
    pub fn seal(&mut self, root: &Path, part: &str) -> Result<()> {
        let path = root.join(part);
        if path.is_dir() {
            for child in files::children(&path)? {
                self.seal(root, &child.strip_prefix(root)?.to_string_lossy())?;
            }
        } else if !self.0.contains_key(part) {
            self.0.insert(part.to_owned(), Checksum::of(&path)?);
        }
        files::sync(&path)
    }

    /// Fails with `IntegrityCheck` if a file is missing or has changed. Any other error means only
    /// that it could not be read.
    pub fn verify(&self, root: &Path) -> Result<()> {
        self.verify_part(root, "")
    }

    pub fn verify_part(&self, root: &Path, part: &str) -> Result<()> {
        self.within(part).try_for_each(|(name, sealed)| {
            let path = root.join(name);
            sealed.require(&Checksum::of(&path).map_err(missing_is_damage)?, &path)
        })
    }

    /// Like [`Checksums::verify`], without reading the files.
    pub fn verify_lengths(&self, root: &Path) -> Result<()> {
        for (name, sealed) in self.iter() {
            let path = root.join(name);
            let found = fs_err::metadata(&path).map_err(missing_is_damage)?.len();
            if found != sealed.bytes {
                let (path, expected) = (path.display(), sealed.bytes);
                api_bail!(IntegrityCheck, "{path} has {found} bytes instead of {expected}");
            }
        }
        Ok(())
    }

    /// Of a folder, or with "" of the whole generation.
    pub fn bytes_of(&self, part: &str) -> u64 {
        self.within(part).map(|(_, checksum)| checksum.bytes).sum()
    }

    /// Those of these files and folders.
    pub fn only(&self, parts: &[&str]) -> Self {
        let within = parts.iter().flat_map(|part| self.within(part));
        Self(within.map(|(name, checksum)| (name.clone(), checksum.clone())).collect())
    }

    /// Those that `other` has too.
    pub fn also_in(&self, other: &Self) -> Self {
        let mut common = self.clone();
        common.0.retain(|name, checksum| other.get(name) == Some(checksum));
        common
    }

    pub fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Checksum> {
        self.0.get(name)
    }

    pub(super) fn iter(&self) -> std::collections::btree_map::Iter<'_, String, Checksum> {
        self.0.iter()
    }

    fn within(&self, part: &str) -> impl Iterator<Item = (&String, &Checksum)> {
        self.0.iter().filter(move |(name, _)| Path::new(name).starts_with(part))
    }
}

impl Checksum {
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut hasher = Hasher::default();
        let mut file = BufReader::with_capacity(128 << 10, File::open(path)?);
        io::copy(&mut file, &mut hasher)?;
        Ok(hasher.finish())
    }

    pub fn require(&self, found: &Self, path: &Path) -> Result<()> {
        if found != self {
            let path = path.display();
            api_bail!(
                IntegrityCheck,
                "{path} has changed since it was written; check the disk, and re-index"
            );
        }
        Ok(())
    }
}

impl Hasher {
    pub fn finish(self) -> Checksum {
        Checksum { bytes: self.bytes, xxh3: format!("{:032x}", self.xxh3.digest128()) }
    }
}

impl io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes += bytes.len() as u64;
        self.xxh3.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn missing_is_damage(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::NotFound => ErrorCode::IntegrityCheck.because(error).into(),
        _ => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_that_has_changed_or_is_missing_fails_the_integrity_check() {
        let folder = tempfile::tempdir().unwrap();
        let (root, path) = (folder.path(), folder.path().join("file"));
        fs_err::write(&path, "abc").unwrap();
        let mut checksums = Checksums::default();
        checksums.seal(root, "file").unwrap();
        let codes = || {
            [checksums.verify_lengths(root), checksums.verify(root)]
                .map(|outcome| outcome.err().as_ref().map(ErrorCode::of))
        };
        let damaged = Some(ErrorCode::IntegrityCheck);
        assert_eq!(codes(), [None, None]);
        fs_err::write(&path, "abd").unwrap();
        assert_eq!(codes(), [None, damaged]);
        fs_err::write(&path, "ab").unwrap();
        assert_eq!(codes(), [damaged; 2]);
        fs_err::remove_file(&path).unwrap();
        assert_eq!(codes(), [damaged; 2]);
        // A link to itself cannot be opened, even by root.
        fs_err::os::unix::fs::symlink(&path, &path).unwrap();
        assert_eq!(codes(), [Some(ErrorCode::Internal); 2]);
    }
}
