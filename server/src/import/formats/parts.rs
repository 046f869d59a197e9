//! The files in a folder or a zip, as the parts of one table.

use std::path::Path;

use anyhow::{Context, Result, bail};
use mime_guess::mime;
use serde_json::Value;

use super::row::ReadPart;
use super::{OnPartRow, Row, Typing, one_table};
use crate::error::quoted;
use crate::import::Files;

/// What people pack beside their data, by its name without the extension.
const NOTES: [&str; 6] = ["readme", "license", "licence", "citation", "manifest", "thumbs"];
/// Its folder still has the files of the table's earlier versions.
const DELTA_LOG: &str = "_delta_log";
const NO_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// The paths, within the folder or the zip, that hold data.
pub fn choose(paths: impl Iterator<Item = Result<String>>, files: &Files) -> Result<Vec<String>> {
    let (mut parts, mut bytes) = (Vec::new(), 0);
    for path in paths {
        let path = path?;
        if path.split('/').any(|name| name == DELTA_LOG) {
            bail!("this is a Delta table, whose files include its past; write it out as Parquet");
        }
        if files.part.as_ref().map_or_else(|| is_data(&path), |wanted| is_named(&path, wanted)) {
            bytes += (path.len() + 2 * size_of::<String>()) as u64;
            parts.push(path);
        }
        if bytes > files.memory_bytes / 4 {
            bail!("it has too many files for the memory budget; import some of them at a time");
        }
    }
    match &files.part {
        Some(wanted) if parts.is_empty() => bail!("it has no file {}", quoted(wanted)),
        None if parts.is_empty() => bail!("it has no files with data"),
        _ => parts.sort_unstable(),
    }
    Ok(parts)
}

/// Spark's and macOS's own files, such as `_SUCCESS`, start with `_` or `.`, and Excel's with `~$`.
fn is_data(path: &str) -> bool {
    let name = file_name(path).to_ascii_lowercase();
    let is_document = mime_guess::from_path(path).first().is_some_and(|kind| {
        kind.type_() == mime::IMAGE
            || ["pdf", "markdown", "html"].contains(&kind.subtype().as_str())
    });
    !(is_document
        || name.starts_with("~$")
        || NOTES.iter().any(|note| name.split('.').next() == Some(note))
        || path
            .split('/')
            .any(|name| name.starts_with(['_', '.']) && name != "." && !name.contains('=')))
}

/// By its path, the end of its path, or a folder that it is in.
fn is_named(path: &str, wanted: &str) -> bool {
    let (whole, wanted) = (format!("/{path}"), format!("/{}", wanted.trim_matches('/')));
    whole.ends_with(&wanted) || whole.contains(&format!("{wanted}/")) && is_data(path)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn read(parts: &[String], read_part: ReadPart, take: OnPartRow) -> Result<()> {
    one_table::require(parts, read_part)?;
    for path in parts {
        let (partitions, mut is_refused) = (partitions(path), false);
        let mut take = |mut row: Row| {
            for (name, cell) in &partitions {
                let number =
                    cell.as_deref().filter(|_| row.typing != Typing::Cells).and_then(integer);
                let value = number.unwrap_or_else(|| cell.as_deref().into());
                row.values
                    .iter_mut()
                    .for_each(|values| _ = values.entry(name).or_insert(value.clone()));
            }
            take(path, row).inspect_err(|_| is_refused = true)
        };
        match read_part(path, false, &mut take) {
            // `take` may have held the row of an earlier part, so it names the part itself.
            Err(error) if is_refused => return Err(error),
            outcome => outcome.with_context(|| quoted(path))?,
        }
    }
    Ok(())
}

/// Spark keeps a column that it partitions by only in the names of folders, as `brand=Acme`.
fn partitions(path: &str) -> Vec<(String, Option<String>)> {
    let folders = Path::new(path).parent().into_iter().flatten().filter_map(|name| name.to_str());
    let escaped = folders.filter(|name| name.contains('=') && !name.starts_with('='));
    let pairs = escaped.filter_map(|name| {
        let name = name.replace('+', "%2B").replace('&', "%26");
        url::form_urlencoded::parse(name.as_bytes()).into_owned().next()
    });
    let is_value = |value: &String| !value.is_empty() && value != NO_PARTITION;
    pairs.map(|(name, value)| (name, Some(value).filter(is_value))).collect()
}

fn integer(cell: &str) -> Option<Value> {
    cell.parse::<i64>().ok().filter(|number| number.to_string() == cell).map(Value::from)
}
