//! Gives cells their types. A column is of one type, so `1984` stays text among titles.

use std::collections::BTreeMap;

use serde_json::{Number, Value};

use crate::catalog::item::ALIASES;
use crate::catalog::{Attributes, TextFields, usual_name};
use crate::refusal::quoted;

const LIST_NAMES: [&str; 7] =
    ["tags", "categories", "genres", "keywords", "labels", "collections", ALIASES];
/// Longer runs of digits are codes, and a 64-bit float could not hold them.
const MOST_DIGITS: usize = 15;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Boolean,
    Text,
    List,
}

/// A cell for a message, with its line.
type Example = Option<(u64, String)>;

struct Column {
    kind: Kind,
    /// Its name says that it is prose or a list.
    is_fixed: bool,
    cells: u64,
    /// Those that are numbers, or would be to a person.
    amounts: u64,
    not_a_number: Example,
    /// Such as 1.200, which is twelve hundred where decimals follow a comma.
    may_be_thousands: Example,
}

#[derive(Default)]
pub struct Columns {
    columns: BTreeMap<String, Column>,
    has_decimal_commas: bool,
}

impl Columns {
    pub fn observe(&mut self, cells: &Attributes, line: u64) {
        for (name, cell) in
            cells.iter().filter_map(|(name, cell)| Some((name, cell.as_str()?.trim())))
        {
            let kind = match cell {
                _ if number(cell).is_some() => Kind::Number,
                _ if boolean(cell).is_some() => Kind::Boolean,
                _ => Kind::Text,
            };
            if !self.columns.contains_key(name) {
                self.columns.insert(name.clone(), Column::new(name, kind));
            }
            let Some(column) = self.columns.get_mut(name).filter(|column| !column.is_fixed) else {
                continue;
            };
            let example = || (line, quoted(cell));
            column.kind = if column.kind == kind { kind } else { Kind::Text };
            column.cells += 1;
            if kind != Kind::Number {
                column.not_a_number.get_or_insert_with(example);
                column.amounts += u64::from(looks_like_amount(cell));
                self.has_decimal_commas |= has_decimal_comma(cell);
            } else {
                column.amounts += 1;
                if cell.split_once('.').is_some_and(|(whole, rest)| {
                    whole != "0" && whole.len() <= 3 && rest.len() == 3
                }) {
                    column.may_be_thousands.get_or_insert_with(example);
                }
            }
        }
    }

    /// Once all rows are observed. Returns a warning for each column of amounts that stays text.
    pub fn settle(&mut self) -> Vec<String> {
        let has_decimal_commas = self.has_decimal_commas;
        let warning = |(name, column): (&String, &mut Column)| {
            let ((line, cell), problem) = match (&column.not_a_number, &column.may_be_thousands) {
                (Some(cell), _) if column.amounts * 2 > column.cells => {
                    (cell, "is not a plain number")
                }
                (None, Some(cell)) if has_decimal_commas => {
                    (cell, "may be thousands, as other cells have decimal commas")
                }
                _ => return None,
            };
            column.kind = Kind::Text;
            Some(format!(
                "column {} is kept as text: {cell} in line {line} {problem}. Write numbers like 1250.5",
                quoted(name)
            ))
        };
        self.columns.iter_mut().filter_map(warning).collect()
    }

    pub fn convert(&self, cells: &mut Attributes) {
        for (name, value) in cells {
            let Some(cell) = value.as_str().map(str::trim) else { continue };
            let converted = match self.columns.get(name).map(|column| column.kind) {
                Some(Kind::List) => Some(split(cell).into()),
                Some(Kind::Number) => number(cell).map(Value::from),
                Some(Kind::Boolean) => boolean(cell).map(Value::from),
                _ => None,
            };
            *value = converted.unwrap_or_else(|| cell.into());
        }
    }
}

impl Column {
    fn new(name: &str, first: Kind) -> Self {
        let names = || [name].into_iter();
        let fixed = match usual_name(&LIST_NAMES, names()) {
            Some(_) => Some(Kind::List),
            None => TextFields::default().among(names()).first().map(|_| Kind::Text),
        };
        let (kind, is_fixed) = (fixed.unwrap_or(first), fixed.is_some());
        Self { kind, is_fixed, cells: 0, amounts: 0, not_a_number: None, may_be_thousands: None }
    }
}

/// A cell that holds a list: as JSON, or with the strongest separator that it has.
pub fn split(cell: &str) -> Vec<Value> {
    let is_plain = |value: &Value| value.is_string() || value.is_number() || value.is_boolean();
    let listed =
        (cell.len() < 1 << 16).then(|| serde_json::from_str::<Vec<Value>>(cell).ok()).flatten();
    listed.filter(|list| list.iter().all(is_plain)).unwrap_or_else(|| {
        let separator =
            ['|', ';'].into_iter().find(|&separator| cell.contains(separator)).unwrap_or(',');
        let parts = cell.split(separator).map(str::trim).filter(|part| !part.is_empty());
        // One too many is enough for the item to be refused.
        parts.take(crate::catalog::item::MAX_ITEM_VALUES + 1).map(Value::from).collect()
    })
}

/// A leading zero, a plus sign or a bare `E`, as in 12E4, marks a code.
fn number(cell: &str) -> Option<Number> {
    let unsigned = cell.strip_prefix('-').unwrap_or(cell);
    let (whole, fraction) =
        unsigned.split_once('.').map_or((unsigned, None), |(w, f)| (w, Some(f)));
    let is_padded = whole.len() > 1 && whole.starts_with('0');
    if !whole.bytes().all(|byte| byte.is_ascii_digit()) || whole.len() > MOST_DIGITS || is_padded {
        return None;
    }
    match fraction {
        None => cell.parse::<i64>().ok().map(Number::from),
        Some(rest) if rest.starts_with(|c: char| c.is_ascii_digit()) => {
            Number::from_f64(cell.parse().ok()?)
        }
        Some(_) => None,
    }
}

/// Such as `$19.99`, `1 250,5` or `4.50 USD`, but not a code or a date.
fn looks_like_amount(cell: &str) -> bool {
    let figure = cell.trim_matches(|c: char| !c.is_numeric());
    let is_separator = |c: char| c == '.' || c == ',' || c.is_whitespace();
    figure.contains(is_separator)
        && figure.chars().all(|c| c.is_numeric() || is_separator(c))
        && figure.matches('.').count() <= 1
        && cell.len() - figure.len() <= 5
}

fn has_decimal_comma(cell: &str) -> bool {
    looks_like_amount(cell)
        && cell.rsplit_once(',').is_some_and(|(_, rest)| !rest.contains('.') && rest.len() != 3)
}

fn boolean(cell: &str) -> Option<bool> {
    [(false, "false"), (true, "true")]
        .into_iter()
        .find_map(|(value, word)| cell.eq_ignore_ascii_case(word).then_some(value))
}
