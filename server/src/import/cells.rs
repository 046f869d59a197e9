//! Gives cells their types. A column is of one type, so `1984` stays text among titles.

use std::collections::HashMap;

use serde_json::{Number, Value};

use crate::catalog::item::ALIASES;
use crate::catalog::{Attributes, TextFields, usual_name};

const LIST_NAMES: [&str; 7] =
    ["tags", "categories", "genres", "keywords", "labels", "collections", ALIASES];
/// Longer runs of digits are codes, and a 64-bit float could not hold them.
const MOST_DIGITS: usize = 15;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Boolean,
    Text,
}

#[derive(Default)]
pub struct Columns(HashMap<String, Kind>);

impl Columns {
    pub fn observe(&mut self, cells: &Attributes) {
        for (name, cell) in cells {
            let kind = match cell.as_str().map(str::trim) {
                Some(cell) if number(cell).is_some() => Kind::Number,
                Some(cell) if boolean(cell).is_some() => Kind::Boolean,
                _ => Kind::Text,
            };
            match self.0.get_mut(name) {
                Some(known) if *known != kind => *known = Kind::Text,
                Some(_) => {}
                None => {
                    let is_prose =
                        !TextFields::default().among([name.as_str()].into_iter()).is_empty();
                    self.0.insert(name.clone(), if is_prose { Kind::Text } else { kind });
                }
            }
        }
    }

    pub fn convert(&self, cells: &mut Attributes) {
        for (name, value) in cells {
            let Some(cell) = value.as_str().map(str::trim) else { continue };
            let converted = match self.0.get(name) {
                _ if usual_name(&LIST_NAMES, [name.as_str()].into_iter()).is_some() => {
                    Some(split(cell).into())
                }
                Some(Kind::Number) => number(cell).map(Value::from),
                Some(Kind::Boolean) => boolean(cell).map(Value::from),
                _ => None,
            };
            *value = converted.unwrap_or_else(|| cell.into());
        }
    }
}

/// A cell that holds a list: as JSON, or with the strongest separator that it has.
pub fn split(cell: &str) -> Vec<String> {
    serde_json::from_str(cell).unwrap_or_else(|_| {
        let separator =
            ['|', ';'].into_iter().find(|&separator| cell.contains(separator)).unwrap_or(',');
        cell.split(separator)
            .map(str::trim)
            .filter(|part| !part.is_empty())
            .map(String::from)
            .collect()
    })
}

/// Plain decimals only: a leading zero, a plus sign or an `E` marks a code.
fn number(cell: &str) -> Option<Number> {
    let unsigned = cell.strip_prefix('-').unwrap_or(cell);
    let (whole, fraction) =
        unsigned.split_once('.').map_or((unsigned, None), |(w, f)| (w, Some(f)));
    let are_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    if !are_digits(whole)
        || whole.len() > MOST_DIGITS
        || (whole.len() > 1 && whole.starts_with('0'))
    {
        return None;
    }
    match fraction {
        None => cell.parse::<i64>().ok().map(Number::from),
        Some(digits) if !digits.is_empty() && are_digits(digits) => {
            Number::from_f64(cell.parse().ok()?)
        }
        Some(_) => None,
    }
}

fn boolean(cell: &str) -> Option<bool> {
    [false, true]
        .into_iter()
        .zip(["false", "true"])
        .find(|(_, word)| cell.eq_ignore_ascii_case(word))
        .map(|found| found.0)
}
