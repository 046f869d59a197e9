//! Splits a cell that holds a list.

use std::sync::LazyLock;

use html5gum::{Token, Tokenizer};
use regex::Regex;
use serde_json::Value;

use crate::catalog::item::MAX_ITEM_VALUES;

/// What may separate values. The earlier a mark is, the less often it stands within a value.
pub const MARKS: [char; 3] = ['|', ';', ','];
const LONGEST_ENTITY: usize = 10;
const QUOTES: [char; 2] = ['\'', '"'];
/// How Python, NumPy, R and PostgreSQL open and close a list that they print.
const BRACKETS: [(&str, char); 5] =
    [("[", ']'), ("array([", ')'), ("(", ')'), ("{", '}'), ("c(", ')')];
/// One too many is enough for the item to be refused.
const MOST_VALUES: usize = MAX_ITEM_VALUES + 1;

/// For a cell that is known to be a list, and that has no column to show its separator.
pub fn split(cell: &str) -> Vec<Value> {
    split_at(cell, None)
}

/// What is not printed as a list is split at `separator`, or else at the first of `MARKS` that it has.
pub fn split_at(cell: &str, separator: Option<char>) -> Vec<Value> {
    if let Some(list) = printed(cell).or_else(|| names_of_objects(cell)).or_else(|| nested(cell)) {
        return list;
    }
    // As Spark and PostgreSQL print a list, and RecBole writes one.
    let bare = [('[', ']'), ('{', '}')].into_iter().find_map(|(open, close)| {
        cell.strip_prefix(open)?.strip_suffix(close).filter(|inner| !inner.contains([open, close]))
    });
    let is_quoted = bare.is_some() || cell.starts_with(QUOTES) && cell.ends_with(QUOTES);
    let cell = bare.unwrap_or(cell);
    let own = || MARKS.into_iter().find(|&mark| has_mark(cell, mark));
    let separator = if is_quoted { ',' } else { separator.or_else(own).unwrap_or(',') };
    let (mut previous, mut open, mut at) = (',', None, 0);
    let parts = cell.split(|c: char| {
        open = match open {
            None if is_quoted && previous == ',' && QUOTES.contains(&c) => Some(c),
            open => open.filter(|&quote| quote != c),
        };
        previous = if c == ' ' && previous == ',' { previous } else { c };
        at += c.len_utf8();
        c == separator && open.is_none() && separates(cell, at - 1)
    });
    let parts = parts.map(|part| part.trim().trim_matches(|c| is_quoted && QUOTES.contains(&c)));
    let parts = parts.filter(|part| !part.is_empty()).take(MOST_VALUES);
    parts.map(|part| part.replace("\\,", ",").replace("&amp;", "&").into()).collect()
}

/// Whether the mark may separate values in the cell. In a printed list, none does.
pub fn has_mark(cell: &str, mark: char) -> bool {
    cell.match_indices(mark).any(|(at, _)| separates(cell, at)) && printed(cell).is_none()
}

/// WooCommerce escapes a comma, and the semicolon that ends an entity belongs to that.
fn separates(cell: &str, at: usize) -> bool {
    let last = &cell[cell.floor_char_boundary(at.saturating_sub(LONGEST_ENTITY))..=at];
    let name = last.strip_suffix(';').and_then(|text| text.rsplit_once('&'));
    let is_entity = name.is_some_and(|(_, name)| {
        let entity = format!("&{name};");
        let decoded = Tokenizer::new(&entity).flatten().last();
        matches!(decoded, Some(Token::String(text)) if !text.ends_with(b";"))
    });
    !is_entity && !cell[..at].ends_with('\\')
}

/// The values in a printed list of lists, such as `[['a', 'b'], ['c']]`. An empty set has none.
fn nested(cell: &str) -> Option<Vec<Value>> {
    const FRAME: [char; 8] = ['[', ']', '(', ')', ',', ' ', '\r', '\n'];
    if ["set()", "()", "character(0)"].contains(&cell) {
        return Some(Vec::new());
    }
    cell.strip_prefix(['[', '('])?.trim_start().strip_prefix(['[', '('])?;
    let (mut list, mut rest) = (Vec::new(), cell.trim_start_matches(FRAME));
    while !rest.is_empty() && list.len() < MOST_VALUES {
        let (value, after) = first_value(rest)?;
        list.extend(Some(value).filter(|value| !value.is_null()));
        rest = after.trim_start_matches(FRAME);
    }
    Some(list)
}

/// A list of quoted texts or of numbers, such as `['a', 'b']` or NumPy's `['a' 'b']`. Nothing else
/// looks like that, so it is a list under any name.
pub fn printed(cell: &str) -> Option<Vec<Value>> {
    let (open, inner) = BRACKETS
        .iter()
        .find_map(|&(open, close)| Some((open, cell.strip_prefix(open)?.strip_suffix(close)?)))?;
    let mut rest = if open == "array([" { inner.rsplit_once(']')?.0 } else { inner }.trim();
    // `(1995)` is a year, `(5, 7)` a point, and `{}` an object.
    if !open.ends_with('[') && !rest.starts_with(QUOTES) && !rest.starts_with("np.") {
        return None;
    }
    let mut list = Vec::new();
    while !rest.is_empty() && list.len() < MOST_VALUES {
        let (value, after) = first_value(rest)?;
        list.extend(Some(value).filter(|value| !value.is_null()));
        let next = after.trim_start();
        rest = next.strip_prefix(',').map_or(next, str::trim_start);
        if rest.len() == after.len() && !rest.is_empty() {
            return None;
        }
    }
    Some(list)
}

/// The value that the text starts with, and the text after it.
fn first_value(text: &str) -> Option<(Value, &str)> {
    // NumPy names the type of each, as in `np.str_('a')`.
    if let Some((_, wrapped)) = text.strip_prefix("np.").and_then(|typed| typed.split_once('(')) {
        let (value, rest) = literal(wrapped)?;
        return Some((value, rest.strip_prefix(')')?));
    }
    literal(text)
}

fn literal(text: &str) -> Option<(Value, &str)> {
    if let Some(quote) = text.chars().next().filter(|c| QUOTES.contains(c)) {
        let (body, mut is_escaped) = (&text[1..], false);
        let end = body.find(|c| {
            let is_end = c == quote && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            is_end
        })?;
        return Some((unescaped(&body[..end]).into(), &body[end + 1..]));
    }
    let (word, rest) =
        text.split_at(text.find([',', ' ', '\r', '\n', ')', ']']).unwrap_or(text.len()));
    let value = match word {
        "None" | "nan" | "null" => Value::Null,
        "True" | "true" => true.into(),
        "False" | "false" => false.into(),
        // NumPy prints 2.0 as `2.`.
        _ => Value::Number(word.trim_end_matches('.').parse().ok()?),
    };
    Some((value, rest))
}

/// By JSON's rules, to which Python adds `\'` and `\xa0`.
fn unescaped(body: &str) -> String {
    if !body.contains('\\') {
        return body.into();
    }
    let as_json = |part: &str| {
        part.replace("\\'", "'").replace("\\\"", "\"").replace('"', "\\\"").replace("\\x", "\\u00")
    };
    let json = Vec::from_iter(body.split("\\\\").map(as_json)).join("\\\\");
    serde_json::from_str(&format!("\"{json}\"")).unwrap_or_else(|_| body.into())
}

/// Such as `[{"id": 7, "name": "Drama"}]`, in JSON or Python.
fn names_of_objects(cell: &str) -> Option<Vec<Value>> {
    static NAME: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"[{,] *["']name["'] *: *"#).ok());
    cell.strip_prefix('[')?.trim_start().strip_prefix('{')?;
    let cell = cell.replace(['\r', '\n', '\t'], " ");
    let names = NAME.as_ref()?.find_iter(&cell).take(MOST_VALUES);
    let names =
        names.map(|key| Some(literal(&cell[key.end()..])?.0).filter(|name| !name.is_null()));
    names.collect::<Option<Vec<_>>>().filter(|names| !names.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_is_read_as_each_program_prints_it() {
        for cell in [
            r#"["it's", "b, c"]"#,
            r#"["it's" 'b, c']"#,
            "['it\\'s'\n 'b, c' None]",
            r#"("it's", 'b,\x20c',)"#,
            r#"{"it's","b, c"}"#,
            r#"c("it's", "b, c")"#,
            r#"array(["it's", 'b, c'], dtype=object)"#,
            r#"[np.str_("it's"), np.str_('b, c')]"#,
        ] {
            assert_eq!(json!(printed(cell)), json!(["it's", "b, c"]), "{cell}");
        }
        for cell in [r#"{it's,"b, c"}"#, r#"[{'id': 1, 'name': "it's"}, {'name': 'b, c'}]"#] {
            assert_eq!((printed(cell), json!(split(cell))), (None, json!(["it's", "b, c"])));
        }
        assert_eq!(json!(printed("[1.  2.5]")), json!([1, 2.5]));
        assert_eq!(split("[tea, dark blue]"), ["tea", "dark blue"]);
        assert_eq!(split("[new] mugs, tea [2]"), ["[new] mugs", "tea [2]"]);
        assert_eq!(json!(split("[['a', 'b, c'], [], ('d', 1)]")), json!(["a", "b, c", "d", 1]));
        assert_eq!(split("Men&#039;s &eacute;, R&amp;D"), ["Men&#039;s &eacute;", "R&D"]);
        assert_eq!(split("R&D;Tea&notes;Sale"), ["R&D", "Tea&notes", "Sale"]);
        assert!(split("set()").is_empty());
        for text in ["[REC]", "(1995)", "['a'b']", r#"{"a": 1}"#, "[[1], [2]]"] {
            assert_eq!(printed(text), None, "{text}");
        }
    }
}
