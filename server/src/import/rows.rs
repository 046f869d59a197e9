//! Reads the rows of one file, in whichever format it has, as flat objects.

use std::io::{BufRead, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;

use super::input::{self, Input};
use super::{Files, OnProgress, delimited};
use crate::catalog::Attributes;
use crate::catalog::item::{MAX_ITEM_BYTES, MAX_NAME_BYTES, parse_object};
use crate::refusal::quoted;

const NOT_UTF8: &str = "the text is not UTF-8; name its encoding, such as --encoding windows-1252";

pub struct Row {
    pub line: u64,
    /// Whether the values are cells: text that may stand for a number.
    pub is_cells: bool,
    /// An error here spoils this row alone.
    pub values: Result<Attributes>,
}

pub fn read(
    path: &Path,
    files: &Files,
    progress: &OnProgress,
    take: &mut dyn FnMut(Row) -> Result<()>,
) -> Result<()> {
    let input = input::open(path, files.encoding, progress)?;
    match input.preview.trim_ascii_start() {
        [b'{', ..] if files.columns.is_some() => {
            bail!("--columns is for CSV and TSV, and this is JSON Lines")
        }
        [b'{', ..] => json_lines(input, take),
        [b'[', rest @ ..] if matches!(rest.trim_ascii_start(), [b'{' | b']', ..]) => {
            bail!("this is one JSON array; write one object a line, as `jq -c '.[]'` does")
        }
        [b'P', b'K', 3, 4, ..]
        | [b'P', b'A', b'R', b'1', 0x15, ..]
        | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            bail!("this is a spreadsheet, an archive or Parquet; save it as CSV, TSV or JSON Lines")
        }
        _ => table(input, files, take),
    }
}

fn json_lines(mut input: Input, take: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
    let mut bytes = Vec::new();
    for line in 1.. {
        bytes.clear();
        let read =
            input.text.by_ref().take(MAX_ITEM_BYTES as u64 + 2).read_until(b'\n', &mut bytes);
        if read.with_context(|| format!("line {line}"))? == 0 {
            break;
        }
        let values = if bytes.len() > MAX_ITEM_BYTES && !bytes.ends_with(b"\n") {
            input.text.skip_until(b'\n')?;
            Err(anyhow!("the line has over {MAX_ITEM_BYTES} bytes, the most that an item may have"))
        } else {
            match str::from_utf8(bytes.trim_ascii()) {
                Ok("") => continue,
                Ok("{") => {
                    bail!("line {line}: an object must be on one line, as `jq -c` writes it")
                }
                Ok(json) => parse_object(json).map_err(Into::into).and_then(flatten),
                Err(_) => Err(anyhow!(NOT_UTF8)),
            }
        };
        take(Row { line, is_cells: false, values })?;
    }
    Ok(())
}

fn table(input: Input, files: &Files, take: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
    let mut reader = delimited::reader(input.text, &input.preview, !files.no_quoting);
    let mut names =
        files.columns.as_ref().map(|names| header(names.iter().map(String::as_str))).transpose()?;
    let mut record = csv::ByteRecord::new();
    loop {
        let more = reader.read_byte_record(&mut record);
        let line = reader.get_ref().record_line();
        if !more.with_context(|| format!("line {line}"))? {
            return Ok(());
        }
        if record.iter().all(|cell| cell.trim_ascii().is_empty()) {
            continue;
        }
        let cells = record
            .iter()
            .map(str::from_utf8)
            .collect::<Result<Vec<_>, _>>()
            .map_err(|_| anyhow!(NOT_UTF8));
        match &names {
            Some(names) => take(Row {
                line,
                is_cells: true,
                values: cells.and_then(|cells| named(names, &cells)),
            })?,
            None => {
                let header = cells.and_then(|cells| header(cells.into_iter()));
                names = Some(header.with_context(|| format!("line {line}"))?);
            }
        }
    }
}

fn header<'a>(cells: impl Iterator<Item = &'a str>) -> Result<Vec<String>> {
    let (mut names, mut taken) = (Vec::new(), std::collections::HashSet::new());
    for (name, number) in cells.map(str::trim).zip(1..) {
        // Data frames save their index under no name.
        let name = if name.is_empty() { format!("column {number}") } else { name.to_owned() };
        if !taken.insert(name.clone()) {
            bail!(
                "two columns are named {}; rename one. If this row is not a header, pass --columns",
                quoted(&name)
            );
        }
        names.push(name);
    }
    Ok(names)
}

/// An empty cell is null, so that the row still shows which columns there are.
fn named(names: &[String], cells: &[&str]) -> Result<Attributes> {
    if cells.len() < names.len() || cells[names.len()..].iter().any(|cell| !cell.trim().is_empty())
    {
        bail!(
            "the row has {} cells, but the header has {}. A cell with the delimiter in it needs \
             quotes, and the header must be the first row",
            cells.len(),
            names.len()
        );
    }
    let value = |cell: &&str| if cell.trim().is_empty() { Value::Null } else { (*cell).into() };
    Ok(names.iter().cloned().zip(cells.iter().map(value)).collect())
}

/// Nested objects get dotted names, and the values of objects in a list form lists.
fn flatten(object: Attributes) -> Result<Attributes> {
    let is_nested =
        |value: &Value| value.is_object() || value.as_array().is_some_and(|list| !is_flat(list));
    if !object.values().any(is_nested) {
        return Ok(object);
    }
    let mut flat = Attributes::new();
    object.into_iter().try_for_each(|(name, value)| add(&mut flat, &name, value, false))?;
    Ok(flat)
}

fn is_flat(list: &[Value]) -> bool {
    !list.iter().any(|value| value.is_object() || value.is_array() || value.is_null())
}

fn add(flat: &mut Attributes, name: &str, value: Value, in_list: bool) -> Result<()> {
    if name.len() > MAX_NAME_BYTES {
        bail!("the name {} has over {MAX_NAME_BYTES} bytes", quoted(name));
    }
    match (value, flat.get_mut(name)) {
        (Value::Object(object), _) => {
            return object
                .into_iter()
                .try_for_each(|(key, value)| add(flat, &format!("{name}.{key}"), value, in_list));
        }
        (Value::Array(list), _) if !list.is_empty() => {
            return list.into_iter().try_for_each(|value| add(flat, name, value, true));
        }
        (Value::Null, _) | (Value::Array(_), Some(_)) => {}
        (value, Some(Value::Array(list))) => list.push(value),
        (value, Some(earlier)) => *earlier = Value::Array(vec![earlier.take(), value]),
        (value, None) => {
            let value =
                if in_list && !value.is_array() { Value::Array(vec![value]) } else { value };
            flat.insert(name.to_owned(), value);
        }
    }
    Ok(())
}
