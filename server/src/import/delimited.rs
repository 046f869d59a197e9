//! CSV and its relatives, read strictly.
//!
//! The `csv` crate finds a reading for any bytes: a quote that is never closed swallows the rest of
//! the file into one cell. [`Strict`] stands before it, refuses such input, and bounds a record.

use std::io::{self, BufRead, Read};

use crate::catalog::item::{MAX_ITEM_BYTES, MAX_ITEM_VALUES};

const DELIMITERS: [u8; 4] = *b"|;,\t";

pub type Reader = csv::Reader<Strict>;

/// The delimiter is the one that the first line has most of, outside quotes.
pub fn reader(text: Box<dyn BufRead>, preview: &[u8], quoting: bool) -> Reader {
    let is_break = |byte: &u8| b"\r\n".contains(byte);
    let first_line =
        preview.split(is_break).find(|line| !line.trim_ascii().is_empty()).unwrap_or_default();
    let unquoted = || first_line.split(|&byte| quoting && byte == b'"').step_by(2).flatten();
    let count = |delimiter: &u8| unquoted().filter(|&byte| byte == delimiter).count();
    let delimiter =
        DELIMITERS.into_iter().filter(|d| count(d) > 0).max_by_key(count).unwrap_or(b',');
    let strict = Strict { text, place: Place { delimiter, quoting, line: 1, ..Place::default() } };
    let mut builder = csv::ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .quoting(quoting)
        .has_headers(false)
        .flexible(true)
        .from_reader(strict)
}

/// Hands over no more than one record a read, so it knows the line of the record just parsed.
pub struct Strict {
    text: Box<dyn BufRead>,
    place: Place,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Within {
    #[default]
    CellStart,
    Bare,
    Quotes,
    /// Just after a quote within quotes: either their end, or half of an escaped quote.
    AfterQuote,
}

#[derive(Default)]
struct Place {
    delimiter: u8,
    quoting: bool,
    within: Within,
    previous: u8,
    line: u64,
    record_line: u64,
    record_bytes: usize,
    record_cells: usize,
}

impl Strict {
    /// Where the latest record starts.
    pub fn record_line(&self) -> u64 {
        self.place.record_line
    }
}

impl Read for Strict {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let available = self.text.fill_buf()?;
        if available.is_empty() && self.place.within == Within::Quotes {
            return Err(bad_quotes("a quote that opens in this row is never closed"));
        }
        let mut length = 0;
        for (&byte, slot) in available.iter().zip(buffer) {
            *slot = byte;
            length += 1;
            if self.place.ends_record(byte)? {
                break;
            }
        }
        self.text.consume(length);
        Ok(length)
    }
}

impl Place {
    fn ends_record(&mut self, byte: u8) -> io::Result<bool> {
        let is_break = byte == b'\r' || byte == b'\n';
        if self.record_bytes == 0 && !is_break {
            self.record_line = self.line;
        }
        self.line += u64::from(is_break && [self.previous, byte] != *b"\r\n");
        self.previous = byte;
        self.record_bytes += 1;
        self.within = match (self.within, byte) {
            (Within::Quotes, b'"') => Within::AfterQuote,
            (Within::Quotes, _) | (Within::AfterQuote, b'"') => Within::Quotes,
            (Within::CellStart, b'"') if self.quoting => Within::Quotes,
            _ if is_break || byte == self.delimiter => Within::CellStart,
            (Within::AfterQuote, _) => return Err(bad_quotes("text follows a closing quote")),
            _ => Within::Bare,
        };
        self.record_cells += usize::from(self.within == Within::CellStart);
        if self.record_bytes > MAX_ITEM_BYTES || self.record_cells > MAX_ITEM_VALUES {
            let limits = format!("{MAX_ITEM_BYTES} bytes or {MAX_ITEM_VALUES} cells");
            return Err(io::Error::other(format!(
                "the row has over {limits}; is a quote left open?"
            )));
        }
        let ends = is_break && self.within == Within::CellStart;
        if ends {
            (self.record_bytes, self.record_cells) = (0, 0);
        }
        Ok(ends)
    }
}

fn bad_quotes(problem: &str) -> io::Error {
    io::Error::other(format!(
        "{problem}. Within quotes, write a quote as \"\"; if this file's quotes are plain text, pass --no-quoting"
    ))
}
