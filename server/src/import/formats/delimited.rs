//! CSV and its relatives, read strictly.
//!
//! The `csv` crate finds a reading for any bytes: a quote that is never closed swallows the rest of
//! the file into one cell. [`StrictCsv`] stands before it, refuses such input, and bounds a record.

use std::cmp::Reverse;
use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, anyhow};

use super::header::{MOST_ROWS_ABOVE, Table, note_rows_above};
use super::input::{Input, NOT_UTF8};
use super::{OnRow, ReadContext};
use crate::catalog::item::{MAX_ITEM_BYTES, MAX_ITEM_VALUES};
use crate::catalog::without_type;

/// Of two that fit equally well, the later wins.
const DELIMITERS: [&str; 5] = ["|", ";", ",", "\t", "::"];

/// Where a table starts, and how it is written.
struct Dialect {
    delimiter: &'static str,
    quoting: bool,
    line: u64,
    offset: usize,
}

pub fn read(mut input: Input, context: &ReadContext, take: OnRow) -> Result<()> {
    let Dialect { delimiter, quoting, line, offset } = layout(&input.preview, context);
    io::copy(&mut input.content.by_ref().take(offset as u64), &mut io::sink())?;
    let mut table = Table::new(context.files.columns.as_deref(), take)?;
    let &[delimiter] = delimiter.as_bytes() else {
        return input.for_each_line(line, |line, text| {
            table.push(line, text.map(|text| text.splitn(MAX_ITEM_VALUES, delimiter).collect()))
        });
    };
    let strict = StrictCsv {
        text: input.content,
        state: CsvState { delimiter, quoting, line, record_line: line, ..CsvState::default() },
    };
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).quoting(quoting).has_headers(false).flexible(true);
    let (mut reader, mut record) = (builder.from_reader(strict), csv::ByteRecord::new());
    loop {
        let more = reader.read_byte_record(&mut record);
        let line = reader.get_ref().state.record_line;
        if !more.with_context(|| format!("line {line}"))? {
            return Ok(());
        }
        let cells = record.iter().map(str::from_utf8).collect::<Result<Vec<_>, _>>();
        table.push(line, cells.map_err(|_| anyhow!(NOT_UTF8)))?;
    }
}

/// The delimiter is one under which a header is found, or the first line has as many cells as
/// `--columns` names. Of those, it gives the earliest header, and then the most cells.
fn layout(preview: &[u8], context: &ReadContext) -> Dialect {
    let (mut lines, mut offset, mut line) = (Vec::new(), 0, 1);
    for text in preview.split_inclusive(|byte| b"\r\n".contains(byte)) {
        if lines.len() < MOST_ROWS_ABOVE && !text.trim_ascii().is_empty() {
            lines.push((line, offset, String::from_utf8_lossy(text)));
        }
        offset += text.len();
        line += u64::from(!(text.ends_with(b"\r") && preview.get(offset) == Some(&b'\n')));
    }
    let quoting = !context.files.no_quoting;
    // Below a line that may be the header, one that starts within quotes is part of a cell.
    let (mut is_below, mut is_in_quotes) = (false, false);
    lines.retain(|(.., text)| {
        let may_be_header = |delimiter: &&str| {
            context.find_header(&[rough_cells(text, delimiter, quoting)]).is_some()
        };
        is_below = is_below || DELIMITERS.iter().any(may_be_header);
        let toggles = is_below && quoting && text.matches('"').count() % 2 == 1;
        is_in_quotes ^= toggles;
        is_in_quotes == toggles
    });
    let try_with = |delimiter: &'static str| {
        let rows =
            Vec::from_iter(lines.iter().map(|(.., text)| rough_cells(text, delimiter, quoting)));
        let header = match &context.files.columns {
            Some(names) => rows.first().is_some_and(|row| row.len() == names.len()).then_some(0),
            None => context.find_header(&rows),
        };
        (header, rows.into_iter().nth(header.unwrap_or(0)).unwrap_or_default(), delimiter)
    };
    let best = DELIMITERS.map(try_with).into_iter().max_by_key(|(header, cells, _)| {
        (header.is_some(), cells.len() > 1, Reverse(*header), cells.len())
    });
    let (header, cells, delimiter) = best.unwrap_or_default();
    let (line, offset) = header.map_or((1, 0), |at| (lines[at].0, lines[at].1));
    if header > Some(0) {
        note_rows_above(line);
    }
    let is_recbole = cells.iter().all(|name| without_type(name.trim()) != name.trim());
    // A single column may well have "::" or a tab in its cells, and must then quote a comma.
    Dialect {
        delimiter: if cells.len() > 1 { delimiter } else { "," },
        quoting: quoting && !is_recbole,
        line,
        offset,
    }
}

/// Good enough to know a header by.
fn rough_cells(line: &str, delimiter: &str, quoting: bool) -> Vec<String> {
    let mut cells = vec![String::new()];
    for (part, text) in line.split(|c| quoting && c == '"').enumerate() {
        let mut pieces = text.splitn(if part % 2 == 0 { usize::MAX } else { 1 }, delimiter);
        cells.last_mut().into_iter().for_each(|cell| cell.extend(pieces.next()));
        cells.extend(pieces.map(String::from));
    }
    cells
}

/// Hands over no more than one record a read, so it knows the line of the record just parsed.
struct StrictCsv {
    text: Box<dyn BufRead>,
    state: CsvState,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Within {
    #[default]
    CellStart,
    Bare,
    Quotes,
    /// Just after a quote within quotes: either their end, or half of an escaped quote.
    AfterQuote,
    /// Past the spaces that follow a closing quote.
    AfterCell,
}

#[derive(Default)]
struct CsvState {
    delimiter: u8,
    quoting: bool,
    within: Within,
    previous: u8,
    line: u64,
    record_line: u64,
    record_bytes: usize,
    record_cells: usize,
}

impl Read for StrictCsv {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut written, mut ended) = (0, buffer.is_empty());
        while written == 0 && !ended {
            let available = self.text.fill_buf()?;
            if available.is_empty() && self.state.within == Within::Quotes {
                return Err(bad_quotes("a quote that opens in this row is never closed"));
            }
            ended = available.is_empty();
            let mut read = 0;
            while !ended
                && written < buffer.len()
                && let Some(&byte) = available.get(read)
            {
                read += 1;
                // Spaces around a cell would hide its quotes.
                if byte != b' ' || matches!(self.state.within, Within::Bare | Within::Quotes) {
                    buffer[written] = byte;
                    written += 1;
                    ended = self.state.ends_record(byte)?;
                } else if self.state.within == Within::AfterQuote {
                    self.state.within = Within::AfterCell;
                }
            }
            self.text.consume(read);
        }
        Ok(written)
    }
}

impl CsvState {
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
            (Within::AfterQuote | Within::AfterCell, _) => {
                return Err(bad_quotes("text follows a closing quote"));
            }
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
