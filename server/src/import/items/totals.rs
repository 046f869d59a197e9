//! Knows the row of totals below a table.

use serde_json::Value;

use crate::catalog::Attributes;
use crate::import::spelling::amount;

const WORDS: [&str; 12] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "totale",
    "totaal",
    "total général",
    "total general",
];

/// The column with a word such as `Total:` or `Total (3 items)`, if no other cell has words.
pub fn label_column(row: &Attributes) -> Option<&str> {
    let is_figure = |value: &Value| {
        value.is_null()
            || value.as_str().is_some_and(|cell| {
                !cell.starts_with(char::is_alphabetic) || amount(cell).is_some()
            })
    };
    let mut words = row.iter().filter(|(_, value)| !is_figure(value));
    let (name, value) = words.next()?;
    (is_label(value.as_str()?) && row.len() > 1 && words.next().is_none()).then_some(name)
}

/// The word stands in place of the id, or there is no id. Beside an id, it is a title.
pub fn is_totals(row: &Attributes, id_field: &str, text_fields: &[String]) -> bool {
    let cell = |name: &str| row.get(name).and_then(Value::as_str);
    let label = || match cell(id_field) {
        Some(id) if !is_label(id) => {
            // A data frame sums its ids too, and has the word in its index.
            let (index, word) = row.iter().next()?;
            is_label(word.as_str()?).then(|| amount(id))??;
            (!text_fields.is_empty() && !text_fields.contains(index)).then_some(index.as_str())
        }
        Some(_) if !text_fields.is_empty() => Some(id_field),
        _ => label_column(row),
    };
    // "3 items" is a count, and "2001: A Space Odyssey" is not.
    let is_count = |text: &str| {
        text.split(' ').count() <= 2 && text.split(' ').next().and_then(amount).is_some()
    };
    label().is_some_and(|label| {
        text_fields.iter().filter(|name| *name != label).filter_map(|name| cell(name)).all(is_count)
    })
}

fn is_label(cell: &str) -> bool {
    let word = cell.split([':', '(']).next().unwrap_or(cell).trim();
    let rest = cell.trim_start().strip_prefix(word).unwrap_or_default().trim();
    WORDS.iter().any(|known| word.eq_ignore_ascii_case(known))
        && (rest.len() <= 1 || rest.starts_with('(') || rest.starts_with(": "))
}
