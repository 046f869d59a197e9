//! Whether a table that `--columns` names has a header of its own after all.

use anyhow::{Result, bail};

use super::ReadContext;
use crate::catalog::words_of_name;
use crate::error::quoted;
use crate::import::FirstRow;
use crate::import::spelling::{amount, date};

/// What stands for a missing number, and so is no name of a column.
const PLACEHOLDERS: [&str; 7] = ["n/a", "na", "nan", "nat", "null", "none", "\\n"];
/// The last words of the usual names of columns.
const USUAL_WORDS: &str = "id sku code key ref reference number no name title label description \
    text brand category categories genre genres tags type price size color colour url image user \
    customer item product article order rating quantity date time timestamp";

impl ReadContext<'_> {
    /// A header has only words, where the rows below it have digits, and a name confirms it.
    pub(super) fn starts_with_header(
        &self,
        names: &[String],
        rows: &[Vec<String>],
    ) -> Result<bool> {
        if let Some(given) = self.files.first_row {
            return Ok(given == FirstRow::Header);
        }
        let Some((first, below)) = rows.split_first() else { return Ok(false) };
        let first = Vec::from_iter(first.iter().map(|cell| cell.trim()));
        let has_values =
            first.iter().any(|cell| amount(cell).is_some() || date(cell, false).is_some());
        let has_digit = |cell: &str| cell.contains(|c: char| c.is_ascii_digit());
        let is_word = |cell: &str| {
            cell.contains(char::is_alphabetic)
                && !has_digit(cell)
                && !PLACEHOLDERS.iter().any(|word| cell.eq_ignore_ascii_case(word))
        };
        let stands_out = |&at: &usize| {
            let cells = below.iter().filter_map(|row| row.get(at)).map(|cell| cell.trim());
            let mut cells = cells.filter(|cell| !cell.is_empty()).peekable();
            is_word(first[at]) && cells.peek().is_some() && cells.all(has_digit)
        };
        let is_named = first.iter().zip(names).any(|(cell, name)| cell.eq_ignore_ascii_case(name));
        let word = (0..first.len()).find(stands_out).filter(|_| !has_values);
        let sign = match word {
            Some(_) if is_named || (self.is_header)(&first) => return Ok(true),
            None if !has_values && is_named && (self.is_header)(&first) => return Ok(true),
            Some(at) => format!("has {} where the others have digits", quoted(first[at])),
            None if numbers_columns(&first, below) => "numbers the columns".into(),
            None if has_usual_names(&first, below) => "has the usual names of columns".into(),
            None => return Ok(false),
        };
        bail!(
            "the first row may be a header, since it {sign}. Pass --first-row header to leave it \
             out, or --first-row data to read it"
        )
    }
}

/// As `0,1,2` or `col1,col2` do, unless the next row starts as this one does.
fn numbers_columns(first: &[&str], below: &[Vec<String>]) -> bool {
    // A data frame's index has no name.
    let names = first.strip_prefix(&[""]).unwrap_or(first);
    let [name, _, ..] = names else { return false };
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let start = usize::from(!stem.is_empty() && name.ends_with('1'));
    let next = below.first().and_then(|row| row.get(first.len() - names.len()));
    names.iter().zip(start..).all(|(name, number)| *name == format!("{stem}{number}"))
        && !next.is_some_and(|cell| cell == name || !stem.is_empty() && cell.starts_with(stem))
}

/// In half of its cells and at least two, which no later row repeats.
fn has_usual_names(first: &[&str], below: &[Vec<String>]) -> bool {
    let is_usual = |&(at, cell): &(usize, &&str)| {
        let words = words_of_name(cell);
        words.len() <= 2
            && words.last().is_some_and(|word| USUAL_WORDS.split(' ').any(|usual| usual == word))
            && !cell.contains(|c: char| c.is_ascii_digit())
            && !below.iter().any(|row| row.get(at).is_some_and(|other| other.trim() == *cell))
    };
    first.iter().enumerate().filter(is_usual).count()
        >= first.len().div_ceil(2).max(2).min(first.len())
}
