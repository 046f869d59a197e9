//! Whether a table that `--columns` names has a header of its own after all.

use anyhow::{Result, bail};

use super::ReadContext;
use crate::error::quoted;
use crate::import::FirstRow;
use crate::import::spelling::{amount, date};

/// What stands for a missing number, and so is no name of a column.
const PLACEHOLDERS: [&str; 7] = ["n/a", "na", "nan", "nat", "null", "none", "\\n"];

impl ReadContext<'_> {
    /// A header has only words, where the rows below it have digits.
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
        if first.iter().any(|cell| amount(cell).is_some() || date(cell, false).is_some()) {
            return Ok(false);
        }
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
        match Vec::from_iter((0..first.len()).filter(stands_out))[..] {
            [] => Ok(is_named && (self.is_header)(&first)),
            [at] if !is_named && !(self.is_header)(&first) => bail!(
                "the first row may be a header, since it has {} where the others have digits. Pass \
                 --first-row header to leave it out, or --first-row data to read it",
                quoted(first[at])
            ),
            _ => Ok(true),
        }
    }
}
