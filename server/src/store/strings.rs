//! A column of strings in two mapped files: their bytes, and where each one ends.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fs_err::File;
use nextup_index::mapped::Mapped;

pub struct Strings {
    bytes: Mapped<u8>,
    ends: Mapped<u64>,
}

impl Strings {
    pub fn open(stem: &Path) -> Result<Self> {
        let ends = Mapped::<u64>::open_any_length(&stem.with_extension("ends"))?;
        let length = ends.last().copied().unwrap_or(0) as usize;
        Ok(Self { bytes: Mapped::open(&stem.with_extension("utf8"), length)?, ends })
    }

    pub fn read_page_by_page(&self, is_wanted: bool) {
        self.bytes.read_page_by_page(is_wanted);
        self.ends.read_page_by_page(is_wanted);
    }

    pub fn rows(&self) -> u32 {
        self.ends.len() as u32
    }

    /// Empty if there is no such row, or if the files are damaged there.
    pub fn get(&self, row: u32) -> &str {
        str::from_utf8(self.bytes(row)).unwrap_or_default()
    }

    /// For comparing, which takes less time than checking that they are UTF-8.
    #[inline]
    pub fn bytes(&self, row: u32) -> &[u8] {
        let end_of = |row: u32| self.ends.get(row as usize).map(|&end| end as usize);
        let start = row.checked_sub(1).and_then(end_of).unwrap_or(0);
        end_of(row).and_then(|end| self.bytes.get(start..end)).unwrap_or_default()
    }
}

pub struct StringsWriter {
    stem: PathBuf,
    bytes: BufWriter<File>,
    ends: BufWriter<File>,
    end: u64,
    rows: u32,
}

impl StringsWriter {
    pub fn create(stem: &Path) -> Result<Self> {
        let create =
            |extension| File::create_new(stem.with_extension(extension)).map(BufWriter::new);
        let (bytes, ends) = (create("utf8")?, create("ends")?);
        Ok(Self { stem: stem.to_owned(), bytes, ends, end: 0, rows: 0 })
    }

    pub fn push(&mut self, text: &str) -> Result<()> {
        ensure!(self.rows < u32::MAX / 2, "there are more than two billion rows");
        self.rows += 1;
        self.end += text.len() as u64;
        self.bytes.write_all(text.as_bytes())?;
        Ok(self.ends.write_all(&self.end.to_le_bytes())?)
    }

    pub fn finish(mut self) -> Result<Strings> {
        self.bytes.flush().and_then(|()| self.ends.flush())?;
        Strings::open(&self.stem)
    }
}
