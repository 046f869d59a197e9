//! The size and hash of each file of a generation.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use crate::refusal::refuse;
use crate::store::files::{self, AtPath};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checksums(BTreeMap<String, Checksum>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Checksum {
    bytes: u64,
    xxh3: String,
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

    pub fn verify(&self, root: &Path) -> Result<()> {
        self.verify_part(root, "")
    }

    pub fn verify_part(&self, root: &Path, part: &str) -> Result<()> {
        for (name, sealed) in self.within(part) {
            let path = root.join(name);
            if Checksum::of(&path)? != *sealed {
                let path = path.display();
                refuse!(
                    IntegrityCheck,
                    "{path} has changed since it was written; check the disk, and re-index"
                );
            }
        }
        Ok(())
    }

    /// Of a folder, or with "" of the whole generation.
    pub fn bytes_of(&self, part: &str) -> u64 {
        self.within(part).map(|(_, checksum)| checksum.bytes).sum()
    }

    fn within(&self, part: &str) -> impl Iterator<Item = (&String, &Checksum)> {
        self.0.iter().filter(move |(name, _)| Path::new(name).starts_with(part))
    }
}

impl Checksum {
    fn of(path: &Path) -> Result<Self> {
        let mut hasher = Xxh3Default::new();
        let mut file = BufReader::with_capacity(128 << 10, File::open(path).at(path)?);
        let bytes = io::copy(&mut file, &mut hasher).at(path)?;
        Ok(Self { bytes, xxh3: format!("{:032x}", hasher.digest128()) })
    }
}
