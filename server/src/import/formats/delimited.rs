//! CSV and its relatives: finds out how a table is written, and reads it.

use std::cmp::Reverse;

use anyhow::{Context, Result, anyhow, bail};

use super::header::{FirstRows, MOST_ROWS_ABOVE, Table};
use super::input::{Input, NOT_UTF8};
use super::position::Position;
use super::records::{Record, Records};
use super::source::Source;
use super::{OnRow, ReadContext};
use crate::catalog::item::MAX_ITEM_VALUES;
use crate::catalog::without_type;
use crate::import::Quoting;

/// Of two that fit equally well, the later wins.
const DELIMITERS: [&str; 5] = ["|", ";", ",", "\t", "::"];

pub fn read(input: Input, context: &ReadContext, source: Source, take: OnRow) -> Result<()> {
    let delimiter = delimiter_of(&input.preview, context);
    let (quoting, first_rows) = quoting_of(&input.preview, delimiter, context);
    let mut table = Table::new(context, source, &first_rows, take)?;
    let &[delimiter] = delimiter.as_bytes() else {
        return input.for_each_line(|line, text| {
            table.push(line, text.map(|text| text.splitn(MAX_ITEM_VALUES, delimiter).collect()))
        });
    };
    let (position, mut record) = (Position::default(), Record::default());
    let mut records = Records::new(input.content, &position, delimiter, quoting);
    while records.read(&mut record).with_context(|| format!("line {}", record.line.max(1)))? {
        if let Some(problem) = record.bad_quote.filter(|_| table.has_started(record.line)) {
            bail!("line {}: {problem}", record.line);
        }
        let cells = record.cells().map(str::from_utf8).collect::<Result<Vec<_>, _>>();
        table.push(record.line, cells.map_err(|_| anyhow!(NOT_UTF8)))?;
    }
    Ok(())
}

/// One under which a header is found, or the first line has as many cells as `--columns` names. Of
/// those, it gives the earliest header, and then the most cells.
fn delimiter_of(preview: &[u8], context: &ReadContext) -> &'static str {
    let try_with = |delimiter: &'static str| {
        let FirstRows { lines, rows } = sample(preview, delimiter, context.files.quoting).0;
        let header = match &context.files.columns {
            Some(names) => rows.first().is_some_and(|row| row.len() == names.len()).then_some(0),
            None => context.find_header(&rows),
        };
        let cells = rows.get(header.unwrap_or(0)).map_or(0, Vec::len);
        (header.map(|at| lines[at]), cells, delimiter)
    };
    let best = DELIMITERS
        .map(try_with)
        .into_iter()
        .max_by_key(|&(header, cells, _)| (header.is_some(), cells > 1, Reverse(header), cells));
    // A single column may well have "::" or a tab in its cells, and must then quote a comma.
    best.filter(|&(_, cells, _)| cells > 1).map_or(",", |(.., delimiter)| delimiter)
}

/// RecBole quotes nothing, and Spark puts a backslash before a quote.
fn quoting_of(preview: &[u8], delimiter: &str, context: &ReadContext) -> (Quoting, FirstRows) {
    let (given, with) = (context.files.quoting, |quoting| sample(preview, delimiter, quoting));
    let (first_rows, bad_quotes) = with(given);
    let header = first_rows.rows.get(context.find_header(&first_rows.rows).unwrap_or(0));
    let is_typed = |name: &String| without_type(name.trim()) != name.trim();
    let quoting = match given {
        _ if header.is_some_and(|names| names.iter().all(is_typed)) => Quoting::None,
        Quoting::Doubled if with(Quoting::Backslash).1 < bad_quotes => Quoting::Backslash,
        _ => return (given, first_rows),
    };
    (quoting, with(quoting).0)
}

/// The first rows, and how many rows of the whole preview have a bad quote.
fn sample(preview: &[u8], delimiter: &str, quoting: Quoting) -> (FirstRows, usize) {
    let (position, mut record) = (Position::default(), Record::default());
    let (mut first_rows, mut bad_quotes) = (FirstRows::default(), 0);
    // For "::", each line is read as one cell, and then split.
    let (byte, quoting) = match delimiter.as_bytes() {
        &[byte] => (byte, quoting),
        _ => (0, Quoting::None),
    };
    let mut records = Records::new(preview, &position, byte, quoting);
    while records.read(&mut record).unwrap_or(false) {
        bad_quotes += usize::from(record.bad_quote.is_some());
        if first_rows.rows.len() < MOST_ROWS_ABOVE {
            let cells = record.cells().map(|cell| String::from_utf8_lossy(cell).into_owned());
            let split = |line: String| Vec::from_iter(line.split(delimiter).map(String::from));
            let row = if byte == 0 { cells.flat_map(split).collect() } else { cells.collect() };
            first_rows.push(record.line, row);
        }
    }
    (first_rows, bad_quotes)
}
