//! Finds a table's header, and names each later row's cells by it.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::source::{Header, Source};
use super::{OnRow, ReadContext, Row, Typing};
use crate::catalog::Attributes;
use crate::error::quoted;

/// How far down a header is looked for.
pub const MOST_ROWS_ABOVE: usize = 20;

impl ReadContext<'_> {
    /// Which of a table's first rows is its header, if any has the columns that are needed. A title
    /// or a note above it may well have a cell such as "ID", but is then shorter.
    pub fn find_header(&self, rows: &[Vec<String>]) -> Option<usize> {
        let filled = |row: &Vec<String>| row.iter().filter(|cell| !cell.trim().is_empty()).count();
        let qualifies = |&at: &usize| {
            (self.is_header)(&Vec::from_iter(rows[at].iter().map(|cell| cell.trim())))
                && rows[..at].iter().all(|above| filled(above) != filled(&rows[at]))
        };
        let candidates = Vec::from_iter((0..rows.len()).filter(qualifies));
        let most = candidates.iter().map(|&at| filled(&rows[at])).max()?;
        // Data frames leave the name of their index empty.
        candidates.into_iter().find(|&at| filled(&rows[at]) + 1 >= most)
    }
}

/// The rows by which a table's header is found, and their lines.
#[derive(Default)]
pub struct FirstRows {
    pub lines: Vec<u64>,
    pub rows: Vec<Vec<String>>,
}

impl FirstRows {
    pub fn push(&mut self, line: u64, row: Vec<String>) {
        if row.iter().any(|cell| !cell.trim().is_empty()) {
            self.lines.push(line);
            self.rows.push(row);
        }
    }
}

pub struct Table<'a> {
    names: Option<Vec<String>>,
    /// Earlier lines are left out. Without `--columns`, this one is the header.
    first_line: u64,
    /// A sheet's header ends at its last name, but its columns go on.
    pub has_unnamed_columns: bool,
    is_header: &'a dyn Fn(&[&str]) -> bool,
    take: OnRow<'a>,
}

impl<'a> Table<'a> {
    pub fn new(
        context: &ReadContext<'a>,
        source: Source,
        first: &FirstRows,
        take: OnRow<'a>,
    ) -> Result<Self> {
        let (FirstRows { lines, rows }, is_header) = (first, context.is_header);
        let Some(names) = &context.files.columns else {
            let found = context.find_header(rows);
            if let Some(names) = rows.get(found.unwrap_or(0)).filter(|_| source.is_probe) {
                let names = names.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
                bail!(Header(names.map(String::from).collect()));
            }
            let first_line = found.filter(|&at| at > 0).map(|at| lines[at]);
            if let Some(line) = first_line {
                tracing::warn!("the header is line {line}, and what stands above it is left out");
            }
            return Ok(Self {
                names: None,
                first_line: first_line.unwrap_or(1),
                has_unnamed_columns: false,
                is_header,
                take,
            });
        };
        let has_header = context.starts_with_header(names, rows)?;
        let header_line = lines.first().filter(|_| has_header);
        if let Some(line) =
            header_line.filter(|_| context.files.first_row.is_none() && !source.is_probe)
        {
            tracing::warn!("line {line} is left out as a header; --first-row data reads it");
        }
        let names = Some(header(names.iter().map(String::as_str), &|_| false)?);
        Ok(Self {
            names,
            first_line: header_line.map_or(1, |line| line + 1),
            has_unnamed_columns: false,
            is_header,
            take,
        })
    }

    pub fn has_started(&self, line: u64) -> bool {
        line >= self.first_line
    }

    pub fn width(&self) -> usize {
        self.names.as_ref().map_or(0, Vec::len)
    }

    pub fn push(&mut self, line: u64, cells: Result<Vec<&str>>) -> Result<()> {
        if !self.has_started(line) || cells.as_deref().is_ok_and(has_no_data) {
            return Ok(());
        }
        let Some(names) = &self.names else {
            let names = cells.and_then(|cells| header(cells.into_iter(), self.is_header));
            self.names = Some(names.with_context(|| format!("line {line}"))?);
            return Ok(());
        };
        // Files that were joined end to end repeat it.
        if cells.as_ref().is_ok_and(|cells| {
            cells.iter().map(|cell| cell.trim_start_matches('\u{feff}').trim()).eq(names)
        }) {
            return Ok(());
        }
        let values = cells.and_then(|cells| {
            let width = if self.has_unnamed_columns { names.len() } else { cells.len() };
            let mut values = named(names, &cells[..width.min(cells.len())])?;
            for (cell, number) in cells.iter().map(|cell| cell.trim()).zip(1..).skip(width) {
                if !cell.is_empty() {
                    values.entry(format!("column {number}")).or_insert(cell.into());
                }
            }
            Ok(values)
        });
        (self.take)(Row { line, typing: Typing::Cells, values })
    }
}

/// An empty row, or what the client of a database prints: a rule of dashes, or `(2 rows)`.
fn has_no_data(cells: &[&str]) -> bool {
    let is_count = |cell: &str| {
        let rest = cell.trim().strip_prefix('(').unwrap_or_default();
        let words = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
        [" row)", " rows)", " row affected)", " rows affected)"].contains(&words)
    };
    let is_rule = cells.iter().all(|cell| cell.chars().all(|letter| "-+ ".contains(letter)))
        && cells.iter().any(|cell| cell.contains("---"));
    is_rule
        || matches!(cells, [cell] if is_count(cell))
        || cells.iter().all(|cell| cell.trim().is_empty())
}

/// A join of tables repeats an id, and maybe more. They get numbers, unless the import needs them.
fn header<'a>(
    cells: impl Iterator<Item = &'a str>,
    is_header: &dyn Fn(&[&str]) -> bool,
) -> Result<Vec<String>> {
    let (mut names, mut counts, mut repeated) = (Vec::new(), HashMap::new(), None);
    for (name, number) in cells.map(str::trim).zip(1..) {
        // Data frames save their index under no name.
        let name = if name.is_empty() { format!("column {number}") } else { name.to_owned() };
        match *counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => names.push(name),
            count => {
                names.push(format!("{name} ({count})"));
                repeated.get_or_insert(name);
            }
        }
    }
    let Some(name) = repeated else { return Ok(names) };
    let single = Vec::from_iter(
        names.iter().filter(|name| counts.get(*name) == Some(&1)).map(String::as_str),
    );
    let is_join =
        counts.iter().any(|(name, count)| *count > 1 && name.to_lowercase().ends_with("id"));
    if !is_join || !is_header(&single) || HashSet::<_>::from_iter(&names).len() < names.len() {
        bail!(
            "two columns are named {}; rename one. If this row is not a header, pass --columns",
            quoted(&name)
        );
    }
    tracing::warn!(
        "columns that repeat a name get a number, as in {}",
        quoted(&format!("{name} (2)"))
    );
    Ok(names)
}

/// An empty cell is null, so that the row still shows which columns there are.
fn named(names: &[String], cells: &[&str]) -> Result<Attributes> {
    if cells.len() < names.len() || cells[names.len()..].iter().any(|cell| !cell.trim().is_empty())
    {
        bail!(
            "the row has {} cells, but the header has {}. A cell with the delimiter in it needs quotes",
            cells.len(),
            names.len()
        );
    }
    let value = |cell: &str| if cell.is_empty() { Value::Null } else { cell.into() };
    Ok(names.iter().cloned().zip(cells.iter().map(|cell| value(cell.trim()))).collect())
}
