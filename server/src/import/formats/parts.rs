//! The files in a folder or a zip, as the parts of one table.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail};
use mime_guess::mime;
use serde_json::Value;

use super::{OnPartRow, OnRow, Row, Typing, flatten};
use crate::catalog::Attributes;
use crate::error::quoted;
use crate::import::Files;

/// What people pack beside their data, by its name without the extension.
const NOTES: [&str; 6] = ["readme", "license", "licence", "citation", "manifest", "thumbs"];
/// Its folder still has the files of the table's earlier versions.
const DELTA_LOG: &str = "_delta_log";
const NO_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
const MOST_LISTED: usize = 10;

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

/// Spark's and macOS's own files, such as `_SUCCESS`, start with `_` or `.`.
fn is_data(path: &str) -> bool {
    let name = file_name(path).to_ascii_lowercase();
    let is_document = mime_guess::from_path(path).first().is_some_and(|kind| {
        kind.type_() == mime::IMAGE
            || ["pdf", "markdown", "html"].contains(&kind.subtype().as_str())
    });
    !(is_document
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

/// `read_part` gives the rows of one path.
pub fn read(
    parts: &[String],
    mut read_part: impl FnMut(&str, OnRow) -> Result<()>,
    take: OnPartRow,
) -> Result<()> {
    require_one_table(parts, &mut read_part)?;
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
        match read_part(path, &mut take) {
            // `take` may have held the row of an earlier part, so it names the part itself.
            Err(error) if is_refused => return Err(error),
            outcome => outcome.with_context(|| quoted(path))?,
        }
    }
    Ok(())
}

#[derive(Debug, thiserror::Error)]
#[error("the first row is enough")]
struct Enough;

/// Parts are named alike but for their numbers, or have the same columns.
fn require_one_table(
    parts: &[String],
    read_part: &mut impl FnMut(&str, OnRow) -> Result<()>,
) -> Result<()> {
    let (mut first, mut last_pattern) = (None::<(&String, BTreeSet<String>)>, None);
    if parts.windows(2).all(|pair| pattern(&pair[0]) == pattern(&pair[1])) {
        return Ok(());
    }
    for path in parts {
        if last_pattern.as_ref() == Some(&pattern(path)) {
            continue;
        }
        let mut found = None::<Attributes>;
        let outcome = read_part(path, &mut |row| {
            found = row.values.and_then(flatten).ok();
            Err(Enough.into())
        });
        // An empty part fits any table, and one that cannot be read fits none.
        if outcome.is_ok() {
            continue;
        }
        last_pattern = Some(pattern(path));
        let names = BTreeSet::from_iter(found.into_iter().flatten().map(|(name, _)| name));
        let (first_path, first_names) = first.get_or_insert_with(|| (path, names.clone()));
        if names != *first_names {
            let listed =
                parts.iter().take(MOST_LISTED).map(|path| format!("--part {}", quoted(path)));
            bail!(
                "its files are not one table: {} and {} have different columns. Choose a file or \
                 a folder in it, as with {}",
                quoted(first_path),
                quoted(path),
                Vec::from_iter(listed).join(" or ")
            );
        }
    }
    Ok(())
}

/// The words of a path, without its numbers, random ids and partitions.
fn pattern(path: &str) -> Vec<&str> {
    let names = path.split('/').filter(|name| !name.contains('='));
    let words = names.flat_map(|name| name.split(|c: char| !c.is_alphanumeric()));
    let is_hex = |word: &&str| word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let words = words.filter(|word| !is_hex(word)).map(|word| word.trim_matches(char::is_numeric));
    words.filter(|word| !word.is_empty()).collect()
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
