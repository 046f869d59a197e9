//! A zip. Its files are read as they are unpacked, and their names never become paths on disk.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader};

use anyhow::{Context, Result, bail};
use zip::ZipArchive;

use super::input::{Expansion, Input, Watched, previewed};

/// In memory, the list of files takes up to this many times its size in the zip.
const LIST_GROWTH: u64 = 8;
const UNREADABLE: &str = "it is no zip or xlsx file that can be read, or it is cut short";

pub struct Archive {
    zip: ZipArchive<BufReader<File>>,
    expansion: Expansion,
}

impl Archive {
    pub fn open(file: &File, memory_bytes: u64) -> Result<Self> {
        check_list(file, memory_bytes)?;
        let zip = ZipArchive::new(BufReader::new(file.try_clone()?)).context(UNREADABLE)?;
        let archive = Self { zip, expansion: Expansion::of_packed(file.metadata()?.len()) };
        if ["mimetype", "content.xml"].iter().all(|name| archive.zip.index_for_name(name).is_some())
        {
            bail!("this is an OpenDocument file; save it as xlsx or CSV");
        }
        Ok(archive)
    }

    pub fn is_workbook(&self) -> bool {
        self.zip.file_names_raw().any(|name| {
            let name = name.to_ascii_lowercase();
            name == b"[content_types].xml" || name.starts_with(b"xl/") && name.ends_with(b".xml")
        })
    }

    pub fn paths(&self) -> impl Iterator<Item = Result<String>> {
        let paths = self.zip.file_names().map(|path| Ok(path.context(UNREADABLE)?.into_owned()));
        paths.filter(|path| !path.as_ref().is_ok_and(|path| path.ends_with('/')))
    }

    pub fn input(&mut self, path: &str) -> Result<Input<'_>> {
        let file = self.zip.by_name(path).context("it cannot be unpacked here; unpack it first")?;
        Ok(previewed(self.expansion.watch(file))?.gunzipped(&self.expansion)?)
    }
}

/// Opens the zip with a limit on how much of it is read.
fn check_list(file: &File, memory_bytes: u64) -> Result<()> {
    let (read, most) = (Cell::new(0), memory_bytes / LIST_GROWTH);
    let limited = Watched::new(BufReader::new(file), |count| {
        read.set(read.get() + count);
        if read.get() > most { Err(io::Error::other("too long")) } else { Ok(()) }
    });
    let opened = ZipArchive::new(limited).map(drop).context(UNREADABLE);
    if read.get() > most {
        bail!("{UNREADABLE}, or it lists more files than the memory budget has room for");
    }
    opened
}
