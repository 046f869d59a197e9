//! One sheet of a workbook, as a table. Its cells stream, but its shared strings are held.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};

use anyhow::{Context, Result, bail};
use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use super::context::too_large;
use super::header::{FirstRows, MOST_ROWS_ABOVE, Table};
use super::input::check_expansion;
use super::source::Source;
use super::{OnRow, ReadContext};
use crate::catalog::item::{MAX_ITEM_BYTES, MAX_ITEM_VALUES};
use crate::error::quoted;

/// A shared string has four tags, and takes this much for each beside its text.
const BYTES_PER_TAG: u64 = 12;
const NO_WORKBOOK: &str = "this is no xlsx workbook that can be read";

pub fn read(mut file: File, context: &ReadContext, source: Source, take: OnRow) -> Result<()> {
    check_sizes(&file, context.files.memory_bytes)?;
    file.rewind()?;
    let mut workbook = Xlsx::new(BufReader::new(file)).context(NO_WORKBOOK)?;
    let sheet = choose_sheet(&workbook, context.files.sheet.as_deref())?;
    let mut cells = workbook.worksheet_cells_reader(&sheet)?;
    let mut ahead = cells.next_cell()?;
    let mut next_row = || -> Result<Option<(u64, Vec<String>)>> {
        let Some(row) = ahead.as_ref().map(|cell| cell.get_position().0) else { return Ok(None) };
        let (line, mut texts, mut bytes) = (u64::from(row) + 1, Vec::new(), 0);
        while let Some(cell) = ahead.take_if(|cell| cell.get_position().0 == row) {
            let (column, text) = (cell.get_position().1 as usize, text_of(cell.get_value()));
            bytes += text.len();
            if !text.is_empty() {
                if column >= MAX_ITEM_VALUES || bytes > MAX_ITEM_BYTES {
                    bail!(
                        "line {line}: the row has over {MAX_ITEM_BYTES} bytes or {MAX_ITEM_VALUES} cells"
                    );
                }
                texts.resize(texts.len().max(column + 1), String::new());
                texts[column] = text;
            }
            ahead = cells.next_cell().with_context(|| format!("line {line}"))?;
        }
        Ok(Some((line, texts)))
    };

    let (mut first, mut bytes) = (FirstRows::default(), 0);
    while first.rows.len() < MOST_ROWS_ABOVE
        && bytes < MAX_ITEM_BYTES
        && let Some((line, row)) = next_row()?
    {
        bytes += row.iter().map(|text| text.len() + size_of::<String>()).sum::<usize>();
        first.push(line, row);
    }
    let mut table = Table::new(context, source, &first, take)?;
    table.has_unnamed_columns = context.files.columns.is_none();
    let mut first_rows = first.lines.into_iter().zip(first.rows);
    while let Some((line, mut row)) =
        first_rows.next().map_or_else(&mut next_row, |row| Ok(Some(row)))?
    {
        row.resize(row.len().max(table.width()), String::new());
        table.push(line, Ok(row.iter().map(String::as_str).collect()))?;
    }
    Ok(())
}

fn choose_sheet(workbook: &Xlsx<BufReader<File>>, wanted: Option<&str>) -> Result<String> {
    let sheets =
        workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let offered = sheets.filter(|sheet| wanted.is_some() || sheet.visible == SheetVisible::Visible);
    let names = Vec::from_iter(offered.map(|sheet| sheet.name.as_str()));
    match (wanted, &names[..]) {
        (Some(wanted), _) if names.contains(&wanted) => Ok(wanted.into()),
        (Some(wanted), _) => bail!("it has no sheet {}, but has {names:?}", quoted(wanted)),
        (None, []) => bail!("it has no sheets"),
        (None, [first, others @ ..]) => {
            if !others.is_empty() {
                tracing::warn!(
                    "reading the sheet {}; --sheet takes one of {others:?} instead",
                    quoted(first)
                );
            }
            Ok((*first).into())
        }
    }
}

/// Unpacks it once without keeping anything, since the sizes that an archive states may be wrong.
fn check_sizes(file: &File, allowed: u64) -> Result<()> {
    let (packed, mut archive) =
        (file.metadata()?.len(), zip::ZipArchive::new(file).context(NO_WORKBOOK)?);
    let (mut unpacked, mut held) = (0, 0);
    for at in 0..archive.len() {
        let entry = archive.by_index(at).context(NO_WORKBOOK)?;
        let name = entry.name_raw().to_ascii_lowercase();
        let is_held = [&b"sharedstrings.xml"[..], b"styles.xml", b"workbook.xml"]
            .iter()
            .any(|part| name.ends_with(part));
        let (is_xml, mut entry, mut since_tag) =
            (name.ends_with(b".xml"), BufReader::new(entry), 0);
        while is_xml && let block @ [_, ..] = entry.fill_buf().context(NO_WORKBOOK)? {
            let (length, tags) =
                (block.len(), block.iter().filter(|&&byte| byte == b'<').count() as u64);
            since_tag = if tags == 0 { since_tag + length } else { 0 };
            unpacked += length as u64;
            held += u64::from(is_held) * (length as u64 + tags * BYTES_PER_TAG);
            check_expansion(packed, unpacked)?;
            if since_tag > MAX_ITEM_BYTES {
                bail!("a cell has over {MAX_ITEM_BYTES} bytes, the most that an item may have");
            } else if held > allowed {
                return Err(too_large("the workbook's texts take", allowed));
            }
            entry.consume(length);
        }
    }
    Ok(())
}

fn text_of(cell: &DataRef) -> String {
    match cell {
        DataRef::Empty => String::new(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.clone()
        }
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => unmistakable(*number),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::Error(error) => error.to_string(),
        DataRef::DateTime(span) if span.is_duration() => unmistakable(span.as_f64()),
        DataRef::DateTime(moment) => match moment.to_ymd_hms_milli() {
            (.., hour, minute, second, _) if moment.as_f64() < 1.0 => {
                format!("{hour:02}:{minute:02}:{second:02}")
            }
            (year, month, day, 0, 0, 0, 0) => format!("{year:04}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, milli) => {
                let fraction = if milli > 0 { format!(".{milli:03}") } else { String::new() };
                format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{fraction}")
            }
        },
    }
}

/// 1.125 could be read as 1125, and 1.1250 cannot.
fn unmistakable(number: f64) -> String {
    let text = number.to_string();
    if text.split_once('.').is_some_and(|(_, fraction)| fraction.len() == 3) {
        text + "0"
    } else {
        text
    }
}
