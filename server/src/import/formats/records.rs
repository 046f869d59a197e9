//! The records of CSV, by the csv crate's parser.
//!
//! That parser finds a reading for any bytes: a quote that is never closed swallows the next rows
//! into one cell. So it is driven a cell at a time, and each cell is held against its own bytes.

use std::io::{self, BufRead};

use anyhow::{Result, bail};
use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use super::position::{Position, Tracked};
use crate::catalog::item::MAX_ITEM_VALUES;
use crate::import::Quoting;

pub struct Records<'a, R> {
    parser: Reader,
    quoting: Quoting,
    text: Tracked<'a, R>,
    position: &'a Position,
    /// The bytes of the last cell, as the file has them.
    raw: Vec<u8>,
    output: [u8; 1024],
}

#[derive(Default)]
pub struct Record {
    pub line: u64,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Why its cells cannot be trusted, and nor can those of later records.
    pub bad_quote: Option<&'static str>,
}

const BEFORE_BACKSLASH: &str = "a quote within quotes has a backslash before it. If that is how \
    this file writes them, pass --backslash-quotes";
const UNCLOSED: &str = "a quote that opens in this row is never closed, or not at the end of its \
    cell. Within quotes, write a quote as \"\"; if this file's quotes are plain text, pass --no-quoting";

impl Record {
    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.bytes[start..end])
    }
}

impl<'a, R: BufRead> Records<'a, R> {
    pub fn new(text: R, position: &'a Position, delimiter: u8, quoting: Quoting) -> Self {
        let parser = ReaderBuilder::new()
            .delimiter(delimiter)
            .quoting(quoting != Quoting::None)
            .escape((quoting == Quoting::Backslash).then_some(b'\\'))
            .build();
        let text = position.track(text, 1);
        Self { parser, quoting, text, position, raw: Vec::new(), output: [0; 1024] }
    }

    /// False at the end of the text.
    pub fn read(&mut self, record: &mut Record) -> Result<bool> {
        self.skip(b" \r\n")?;
        self.position.start_row();
        record.bytes.clear();
        record.ends.clear();
        (record.line, record.bad_quote) = (self.position.line(), None);
        loop {
            let start = record.bytes.len();
            let Some(is_last) = self.read_cell(&mut record.bytes)? else { return Ok(false) };
            record.bad_quote = record.bad_quote.or(self.bad_quote(&record.bytes[start..]));
            record.ends.push(record.bytes.len());
            if record.ends.len() > MAX_ITEM_VALUES {
                bail!("the row has over {MAX_ITEM_VALUES} cells");
            } else if is_last {
                return Ok(true);
            }
            // Spaces would hide the next cell's quote.
            self.skip(b" ")?;
        }
    }

    /// Whether the cell ends its record.
    fn read_cell(&mut self, bytes: &mut Vec<u8>) -> io::Result<Option<bool>> {
        self.raw.clear();
        loop {
            let input = self.text.fill_buf()?;
            let (outcome, read, written) = self.parser.read_field(input, &mut self.output);
            let is_cell = matches!(outcome, ReadFieldResult::Field { .. });
            // Without the delimiter.
            self.raw.extend_from_slice(&input[..read.saturating_sub(is_cell.into())]);
            bytes.extend_from_slice(&self.output[..written]);
            self.text.consume(read);
            match outcome {
                ReadFieldResult::Field { record_end } => return Ok(Some(record_end)),
                ReadFieldResult::End => return Ok(None),
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
            }
        }
    }

    fn bad_quote(&self, cell: &[u8]) -> Option<&'static str> {
        let raw = self.raw.trim_ascii_end();
        if self.quoting == Quoting::None || !raw.starts_with(b"\"") {
            return None;
        }
        let quotes = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == b'"').count();
        let escaped = || raw.windows(2).filter(|pair| pair == b"\\\"").count();
        let is_closed = raw.ends_with(b"\"")
            && match self.quoting {
                Quoting::Backslash => quotes(raw) == 2 + quotes(cell) && quotes(cell) <= escaped(),
                _ => quotes(raw) == 2 + 2 * quotes(cell),
            };
        match self.quoting {
            _ if is_closed => None,
            Quoting::Doubled if escaped() > 0 => Some(BEFORE_BACKSLASH),
            _ => Some(UNCLOSED),
        }
    }

    fn skip(&mut self, bytes: &[u8]) -> io::Result<()> {
        while self.text.fill_buf()?.first().is_some_and(|byte| bytes.contains(byte)) {
            self.text.consume(1);
        }
        Ok(())
    }
}
