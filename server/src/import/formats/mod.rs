//! Reads the rows of one file, in whichever format it has, as flat objects.

mod context;
mod delimited;
mod flatten;
mod header;
mod input;
mod json;
mod parquet;
mod row;
mod xlsx;

use std::path::Path;

use anyhow::{Result, bail};
pub use context::ReadContext;
pub use row::{OnRow, Row, Typing};

use self::input::Input;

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
                parquet::read(bytes.into_file(self.folder)?, self, take)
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
