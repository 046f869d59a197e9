//! Checks that the files in a folder or a zip are the parts of one table.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};

use super::flatten;
use super::row::ReadPart;
use super::source::{Header, other_table, part_flags};
use crate::error::quoted;

/// Where rows may lack keys, so many of them show a part's columns.
const SAMPLE_ROWS: usize = 20;

#[derive(Debug, thiserror::Error)]
#[error("the first rows are enough")]
struct Enough;

struct Columns {
    names: BTreeSet<String>,
    is_header: bool,
}

impl Columns {
    /// `None` for an empty part, which fits any table.
    fn of(path: &str, read_part: ReadPart) -> Result<Option<Self>> {
        let (mut names, mut rows) = (BTreeSet::new(), 0);
        let outcome = read_part(path, true, &mut |row| {
            names.extend(row.values.and_then(flatten).into_iter().flatten().map(|(name, _)| name));
            rows += 1;
            if rows < SAMPLE_ROWS { Ok(()) } else { Err(Enough.into()) }
        });
        match outcome.map_err(anyhow::Error::downcast) {
            Err(Ok(Header(names))) => Ok(Some(Self { names, is_header: true })),
            Err(Err(error)) if rows == 0 => Err(error),
            _ => Ok((rows > 0).then_some(Self { names, is_header: false })),
        }
    }

    fn fits(&self, other: &Self, are_named_alike: bool) -> bool {
        let is_within = |a: &Self, b: &Self| !a.names.is_empty() && a.names.is_subset(&b.names);
        self.names == other.names
            || !(self.is_header && other.is_header)
                && (are_named_alike || is_within(self, other) || is_within(other, self))
    }
}

pub fn require(parts: &[String], read_part: ReadPart) -> Result<()> {
    let advice = format!("a file or a folder in it, as with {}", part_flags(parts));
    let (mut first, mut settled) = (None::<(&String, Columns)>, None);
    for path in parts.iter().filter(|_| parts.len() > 1) {
        if settled.as_ref() == Some(&pattern(path)) {
            continue;
        }
        let columns = Columns::of(path, read_part)
            .map_err(|error| anyhow!("{}: {error:#}. Or choose {advice}", quoted(path)))?;
        let Some(columns) = columns else { continue };
        // Each header is compared, but one file stands for a series of others.
        settled = (!columns.is_header).then(|| pattern(path));
        let Some((first_path, first_columns)) = &first else {
            first = Some((path, columns));
            continue;
        };
        let (problem, other_way) =
            if !columns.fits(first_columns, pattern(path) == pattern(first_path)) {
                ("have different columns", ", and with --columns if some have no header")
            } else if table_of(path) != table_of(first_path) {
                ("are named for different things", "")
            } else {
                continue;
            };
        bail!(
            "its files are not one table: {} and {} {problem}. Choose {advice}. If they are one \
             table, import them as separate files in one command{other_way}",
            quoted(first_path),
            quoted(path),
        );
    }
    Ok(())
}

fn table_of(path: &str) -> Option<String> {
    let mut names = path.rsplit('/').filter(|name| !name.contains('='));
    names.find_map(|name| other_table(name.split('.').next()?))
}

/// The words of a path, without its numbers, random ids and partitions.
fn pattern(path: &str) -> Vec<&str> {
    let names = path.split('/').filter(|name| !name.contains('='));
    let words = names.flat_map(|name| name.split(|c: char| !c.is_alphanumeric()));
    let is_hex = |word: &&str| word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let words = words.filter(|word| !is_hex(word)).map(|word| word.trim_matches(char::is_numeric));
    words.filter(|word| !word.is_empty()).collect()
}
