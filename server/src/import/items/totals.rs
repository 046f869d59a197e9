//! Knows the rows of totals and the footers in a table.

use serde_json::Value;

use crate::catalog::Attributes;
use crate::import::spelling::amount;

const WORDS: [&str; 15] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "gesamtergebnis",
    "ergebnis",
    "zwischensumme",
    "totale",
    "totaal",
    "total général",
    "total general",
];

/// What the ids of the rows with text are like, or those of all rows if the table has no text.
#[derive(Default)]
pub struct Totals {
    ids: u64,
    some_have_spaces: bool,
    some_lack_digits: bool,
}

impl Totals {
    pub fn of(rows: &[&Attributes], id_field: &str, text_fields: &[String]) -> Self {
        let mut totals = Self::default();
        rows.iter().for_each(|row| totals.observe(row, id_field, text_fields));
        totals
    }

    pub fn observe(&mut self, row: &Attributes, id_field: &str, text_fields: &[String]) {
        if let Some(id) = row.get(id_field).and_then(Value::as_str)
            && (text_fields.is_empty() || has_text(row, text_fields))
            && !has_word(id)
        {
            self.ids += 1;
            self.some_have_spaces |= id.contains(' ');
            self.some_lack_digits |= lacks_digits(id);
        }
    }

    /// Whether the row is labelled as totals, or has only figures beside an id that is unlike the others.
    pub fn includes(&self, row: &Attributes, id_field: &str, text_fields: &[String]) -> bool {
        if is_labelled(row, id_field, text_fields) {
            return true;
        }
        let mut worded = row.iter().filter(|(name, value)| *name != id_field && !is_figure(value));
        let Some(id) = row.get(id_field).and_then(Value::as_str) else {
            // Such as `Kitchen Total`.
            let last_word = worded.next().and_then(|(_, label)| label.as_str()?.rsplit(' ').next());
            return last_word.is_some_and(is_label) && worded.next().is_none();
        };
        let is_unlike = self.ids > 1
            && (id.contains(' ') && !self.some_have_spaces
                || lacks_digits(id) && !self.some_lack_digits);
        match worded.take(2).count() {
            0 if text_fields.is_empty() => is_unlike && has_word(id),
            0 => !has_text(row, text_fields) && (is_unlike || has_word(id)),
            1 => is_unlike && is_label(id),
            _ => false,
        }
    }
}

/// Anything but words.
pub fn is_figure(value: &Value) -> bool {
    let is_figure = |cell: &str| !cell.starts_with(char::is_alphabetic) || amount(cell).is_some();
    value.is_null() || value.as_str().is_some_and(is_figure)
}

fn has_text(row: &Attributes, text_fields: &[String]) -> bool {
    text_fields.iter().any(|name| row.get(name).is_some_and(|text| !text.is_null()))
}

fn lacks_digits(id: &str) -> bool {
    !id.contains(|c: char| c.is_ascii_digit())
}

fn has_word(label: &str) -> bool {
    label.split(' ').any(is_label)
}

/// The column with a word such as `Total:` or `Total (3 items)`, if no other cell has words.
pub fn label_column(row: &Attributes) -> Option<&str> {
    let mut words = row.iter().filter(|(_, value)| !is_figure(value));
    let (name, value) = words.next()?;
    (is_label(value.as_str()?) && row.len() > 1 && words.next().is_none()).then_some(name)
}

/// The word stands in place of the id, or there is no id. Beside an id, it is a title.
fn is_labelled(row: &Attributes, id_field: &str, text_fields: &[String]) -> bool {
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
