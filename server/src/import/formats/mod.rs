//! Reads the rows of one file, zip or folder, in whichever format they have, as objects.

mod archive;
mod context;
mod delimited;
mod feed_entry;
mod first_row;
mod flatten;
mod folder;
mod header;
mod input;
mod json;
mod json_envelope;
mod json_keys;
mod json_layout;
mod json_wrapper;
mod nan;
mod one_table;
mod pages;
mod parquet;
mod parts;
mod position;
mod range_index;
mod records;
mod row;
mod source;
#[cfg(test)]
mod tests;
mod xlsx;
mod xml;

use std::fs::File;
use std::path::Path;

use anyhow::{Result, bail};
pub use context::ReadContext;
pub use flatten::flatten;
pub use folder::parts_in;
pub use row::{OnPartRow, OnRow, Row, Typing};

use self::archive::Archive;
use self::input::{Expansion, Input};
use self::source::Source;

/// The marks of tar in two forms, Zstandard, xz, bzip2 and 7z, and where they stand.
const OTHER_PACKING: [(usize, &[u8]); 6] = [
    (257, b"ustar\0"),
    (257, b"ustar  \0"),
    (0, b"\x28\xb5\x2f\xfd"),
    (0, b"\xfd7zXZ"),
    (4, b"1AY&SY"),
    (0, b"7z\xbc\xaf"),
];

impl ReadContext<'_> {
    pub fn rows(&self, path: &Path, take: OnPartRow) -> Result<()> {
        self.read(path, Source::default(), &mut |part, row| {
            take(part, Row { values: row.values.and_then(flatten), ..row })
        })
    }

    /// The rows of JSON and Parquet keep the objects within them.
    pub fn nested_rows(&self, path: &Path, take: OnPartRow) -> Result<()> {
        self.read(path, Source { opens_lists: true, ..Source::default() }, take)
    }

    fn read(&self, path: &Path, source: Source, take: OnPartRow) -> Result<()> {
        let expansion = Expansion::default();
        if path.is_dir() {
            let parts = parts_in(path, self.files)?;
            let mut read_part = |part: &str, is_probe, take: OnRow| {
                let expansion = Expansion::default();
                let input =
                    input::open(Some(File::open(path.join(part))?), &expansion, self.progress)?;
                self.part(input, Source { parts: parts.len(), is_probe, ..source }, take)
            };
            return parts::read(&parts, &mut read_part, take);
        }
        let input = input::open(self.files.open(path)?, &expansion, self.progress)?;
        if !is_zip(&input) {
            let source = Source { list: self.files.part.as_deref(), ..source };
            return self.part(input, source, &mut |row| take("", row));
        }
        let file = input.into_file(self.folder)?;
        let mut archive = Archive::open(&file, self.files.memory_bytes)?;
        if archive.is_workbook() {
            drop(archive);
            return xlsx::read(file, self, source, &mut |row| take("", row));
        }
        let parts = parts::choose(archive.paths(), self.files)?;
        let mut read_part = |part: &str, is_probe, take: OnRow| {
            self.part(archive.input(part)?, Source { parts: parts.len(), is_probe, ..source }, take)
        };
        parts::read(&parts, &mut read_part, take)
    }

    fn part(&self, input: Input, source: Source, take: OnRow) -> Result<()> {
        if is_zip(&input) {
            let file = input.into_file(self.folder)?;
            if !Archive::open(&file, self.files.memory_bytes)?.is_workbook() {
                bail!("it is a zip within a zip or a folder; import it by itself");
            }
            return xlsx::read(file, self, source, take);
        }
        self.refuse(self.files.sheet.is_some(), "--sheet is for xlsx", "none")?;
        let has_mark = |&(at, mark): &(usize, &[u8])| {
            input.preview.get(at..).is_some_and(|bytes| bytes.starts_with(mark))
        };
        match &input.preview[..] {
            [b'P', b'A', b'R', b'1', 0x15, ..] => {
                self.refuse_columns("Parquet")?;
                self.refuse_list(source)?;
                parquet::read(input.into_file(self.folder)?, self, take)
            }
            [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                bail!("this is an old or password-protected Excel file; save it as xlsx or CSV")
            }
            _ if OTHER_PACKING.iter().any(has_mark) => {
                bail!("it is packed in another way than by gzip or zip; unpack it first")
            }
            start => {
                let encoding = self.files.encoding.or_else(|| xml::declared_encoding(start));
                self.text(input.decoded(encoding)?, source, take)
            }
        }
    }

    fn text(&self, input: Input, source: Source, take: OnRow) -> Result<()> {
        if json_layout::is_json(&input.preview) {
            self.refuse_columns("JSON")?;
            json::read(input, self, source, take)
        } else if json_layout::is_json_after_remark(&input.preview) {
            bail!("a comment or a code fence stands before the JSON; remove it")
        } else if xml::is_xml(&input.preview) {
            self.refuse_columns("XML")?;
            xml::read(input, source, take)
        } else {
            self.refuse_list(source)?;
            delimited::read(input, self, source, take)
        }
    }

    fn refuse_list(&self, source: Source) -> Result<()> {
        self.refuse(
            source.list.is_some(),
            "--part is for a folder, a zip, JSON or XML",
            "one table",
        )
    }

    fn refuse_columns(&self, format: &str) -> Result<()> {
        self.refuse(self.files.columns.is_some(), "--columns is for tables with no header", format)
    }

    fn refuse(&self, is_given: bool, purpose: &str, found: &str) -> Result<()> {
        if is_given {
            bail!("{purpose}, and this is {found}");
        }
        Ok(())
    }
}

fn is_zip(input: &Input) -> bool {
    input.preview.starts_with(b"PK\x03\x04") || input.preview.starts_with(b"PK\x05\x06")
}
