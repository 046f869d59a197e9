//! Numbers and dates as people write them. Either can follow two conventions, and a cell such as
//! `1,200` or `01/02/2026` fits both, so the other cells or a flag must say which.

mod amounts;
mod convention;
mod dates;
mod ids;

pub use amounts::{Amount, amount};
pub use convention::{Convention, DateOrder, Evidence, Readings};
pub use dates::{clock_time, date, date_in_digits, with_full_year};
pub use ids::{IdColumn, whole_number, without_formula, without_fraction};

use crate::error::quoted;

pub fn ambiguous_amount(cell: &str) -> String {
    format!(
        "{} may have thousands or decimals; say which mark is the decimal one with --decimal point or --decimal comma",
        quoted(cell)
    )
}

pub fn ambiguous_date(cell: &str) -> String {
    format!(
        "{} may have the day or the month first; say which with --date-order dmy or --date-order mdy",
        quoted(cell)
    )
}

/// Shopify and spreadsheets put an apostrophe before digits to keep them text.
pub fn without_apostrophe(cell: &str) -> Option<&str> {
    cell.strip_prefix('\'')
        .filter(|rest| !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit()))
}

/// An id or a SKU may go on with letters.
pub fn name_without_apostrophe(cell: &str) -> Option<&str> {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}
