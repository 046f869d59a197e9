//! Reads the rows of one file, in whichever format it has, as flat objects.

mod delimited;
mod flatten;
mod header;
mod input;
mod json;
mod parquet;
mod xlsx;

use std::path::Path;

use anyhow::{Result, bail};
pub use input::check;

use self::input::Input;
use super::{Files, OnImportProgress};
use crate::catalog::Attributes;

const NOT_UTF8: &str = "the text is not UTF-8; name its encoding, such as --encoding windows-1252";

pub struct Row {
    /// In a file that has no lines, the number of the row.
    pub line: u64,
    pub typing: Typing,
    /// An error here spoils this row alone.
    pub values: Result<Attributes>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Typing {
    /// Text that may stand for any type.
    Cells,
    /// JSON, in which a list, a price or a date may still be text.
    Json,
    /// Parquet, likewise.
    Columns,
    /// A line just as `export` writes it.
    Exact,
}

pub type OnRow<'a> = &'a mut dyn FnMut(Row) -> Result<()>;

pub struct ReadContext<'a> {
    pub files: &'a Files,
    /// Whether these names are those of a header: they have the columns that the import needs.
    pub is_header: &'a dyn Fn(&[&str]) -> bool,
    /// For copies of the input that can be read in any order.
    pub folder: &'a Path,
    pub progress: &'a OnImportProgress,
}

impl ReadContext<'_> {
    pub fn rows(&self, path: &Path, take: OnRow) -> Result<()> {
        let bytes = input::open(path, self.progress)?;
        let is_workbook = bytes.preview.starts_with(b"PK\x03\x04");
        if self.files.sheet.is_some() && !is_workbook {
            bail!("--sheet is for xlsx, and this is none");
        }
        match &bytes.preview[..] {
            _ if is_workbook => xlsx::read(bytes.into_file(self.folder)?, self, take),
            [b'P', b'A', b'R', b'1', 0x15, ..] => {
                self.refuse_columns("Parquet")?;
                parquet::read(bytes.into_file(self.folder)?, self.files.memory_bytes, take)
            }
            [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                bail!("this is an old or password-protected Excel file; save it as xlsx or CSV")
            }
            _ => self.text(bytes.decoded(self.files.encoding)?, take),
        }
    }

    fn text(&self, input: Input, take: OnRow) -> Result<()> {
        if !json::is_json(&input.preview) {
            return delimited::read(input, self, take);
        }
        self.refuse_columns("JSON")?;
        json::read(input, take)
    }

    fn refuse_columns(&self, format: &str) -> Result<()> {
        if self.files.columns.is_some() {
            bail!("--columns is for tables with no header, and this is {format}");
        }
        Ok(())
    }
}

/// The advice for a file that cannot be read within `allowed` bytes.
fn too_large(what: &str, allowed: u64) -> anyhow::Error {
    anyhow::anyhow!(
        "{what} more than the {} that the memory budget leaves for them; raise --memory-budget, or \
         save the file as CSV",
        bytesize::ByteSize(allowed)
    )
}
