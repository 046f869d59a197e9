//! Ids as data frames and spreadsheets spell them: `7.0` for `7`, and `="0100"` for `0100`.
//!
//! The readers of formats leave cells as they are, since earlier imports stored them so.

use std::borrow::Cow;

use serde_json::Value;

/// Above this, a float has lost digits.
const LARGEST_EXACT: f64 = (1u64 << 53) as f64;
/// What data frames, databases and spreadsheets write where an id or an alias is missing.
const MISSING: [&str; 16] = [
    "",
    "nan",
    "NaN",
    "NaT",
    "NULL",
    "null",
    "\\N",
    "None",
    "NA",
    "<NA>",
    "N/A",
    "n/a",
    "#N/A",
    "-",
    "=\"\"",
    "undefined",
];

/// Whether a column has only whole numbers. Beside `7.1` or `A7`, the id `7.0` is meant as it stands.
#[derive(Clone, Copy, Default)]
pub struct IdColumn {
    has_others: bool,
}

impl IdColumn {
    /// Whether the cell stands for no id, as a spreadsheet's error such as `#REF!` also does.
    pub fn is_placeholder(cell: &str) -> bool {
        MISSING.contains(&cell) || cell.starts_with('#') && cell.ends_with(['!', '?'])
    }

    pub fn observe(&mut self, cell: &str) {
        self.has_others = self.has_others
            || !(is_digits(cell.strip_prefix('-').unwrap_or(cell))
                || Self::is_placeholder(cell)
                || whole_number(cell).is_some());
    }

    /// The id that a cell stands for, once the whole column is observed.
    pub fn id<'a>(&self, cell: &'a str) -> Cow<'a, str> {
        let number = (!self.has_others).then(|| whole_number(cell)).flatten();
        number.unwrap_or_else(|| without_formula(cell).unwrap_or(cell).into())
    }
}

/// `="0100"` keeps a spreadsheet from dropping the zeros. `=""` gives the empty text.
pub fn without_formula(cell: &str) -> Option<&str> {
    cell.strip_prefix("=\"")?.strip_suffix('"').filter(|text| !text.contains('"'))
}

/// The digits of a whole number that is written as a float: `7.0`, `7,0`, Java's `1.2345678E7`
/// or R's `1e+05`.
pub fn whole_number(cell: &str) -> Option<Cow<'_, str>> {
    // R writes only round numbers so. One with more digits may have been rounded.
    if let [b'1'..=b'9', fraction @ .., b'e', b'+', _, _] = cell.as_bytes()
        && matches!(fraction, [] | [b'.', _] | [b'.', _, _])
    {
        return exact(cell.parse().ok()?).map(|number| number.to_string().into());
    }
    let (whole, fraction) = cell.split_once(['.', ','])?;
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    if !is_digits(digits) || digits.len() > 1 && digits.starts_with('0') {
        return None;
    }
    match fraction.split_once('E') {
        // `1.000` may be a thousand.
        None => matches!(fraction, "0" | "00").then_some(whole.into()),
        // A spreadsheet's `4.00638E+12` has a sign, and has been rounded.
        Some((_, exponent)) if digits.len() == 1 && is_digits(exponent) => {
            exact(cell.parse().ok()?).map(|number| number.to_string().into())
        }
        Some(_) => None,
    }
}

/// JSON's number `7.0` as `7`. Any other value stays as it is.
pub fn without_fraction(value: &Value) -> Cow<'_, Value> {
    let whole = value.as_f64().filter(|_| value.is_f64()).and_then(exact);
    whole.map_or(Cow::Borrowed(value), |number| Cow::Owned(number.into()))
}

fn exact(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() < LARGEST_EXACT).then_some(number as i64)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ids<const N: usize>(cells: [&str; N]) -> [Cow<'_, str>; N] {
        let mut column = IdColumn::default();
        cells.iter().for_each(|cell| column.observe(cell));
        cells.map(|cell| column.id(cell))
    }

    #[test]
    fn a_float_is_an_integer_only_among_whole_numbers() {
        assert_eq!(ids(["7.0", "8", "nan", "1.2345678E7"]), ["7", "8", "nan", "12345678"]);
        assert_eq!(ids(["1e+05", "1.2e+07", "NA"]), ["100000", "12000000", "NA"]);
        for other in ["7.1", "A7", "07.0", "1.000", "4.00638E+12", "4.00638e+12", "1e+16"] {
            assert_eq!(ids(["7.0", other]), ["7.0", other]);
        }
        assert_eq!(*without_fraction(&json!(7.0)), json!(7));
        assert_eq!(*without_fraction(&json!(1e17)), json!(1e17));
    }

    #[test]
    fn a_formula_that_is_one_text_is_that_text() {
        let sum = r#"="a"&"b""#;
        assert_eq!(ids([r#"="0100""#, r#"="""#, sum]), ["0100", "", sum]);
    }
}
