//! Tells whether the files of an import are what they were.

use std::fs::File;
use std::io::{self, BufReader};

use anyhow::Result;
use xxhash_rust::xxh3::Xxh3Default;

use super::Files;
use super::formats::parts_in;

/// Of `flags` and the files' content. `None` for a pipe, which can be read only once.
pub fn digest(files: &Files, flags: &str) -> Result<Option<String>> {
    let mut hasher = Xxh3Default::new();
    let mut add = |name: &str, file: Option<File>| -> io::Result<()> {
        hasher.update(name.as_bytes());
        let Some(file) = file else { return Ok(()) };
        let length = io::copy(&mut BufReader::new(file), &mut hasher)?;
        hasher.update(&length.to_le_bytes());
        Ok(())
    };
    add(flags, None)?;
    for path in &files.paths {
        if path.is_dir() {
            for part in parts_in(path, files)? {
                add(&part, Some(fs_err::File::open(path.join(&part))?.into()))?;
            }
        } else if path.is_file() || files.download_of(path).is_some() {
            add("", files.open(path)?)?;
        } else {
            return Ok(None);
        }
    }
    Ok(Some(format!("{:032x}", hasher.digest128())))
}
