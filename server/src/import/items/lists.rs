//! Splits a cell that holds a list.

use serde_json::Value;

use crate::catalog::item::MAX_ITEM_VALUES;

const QUOTES: [char; 2] = ['\'', '"'];

/// It may be written as in JSON or Python. Otherwise it is split at `|`, else `;`, else `,`.
pub fn split(cell: &str) -> Vec<Value> {
    let is_plain = |value: &Value| value.is_string() || value.is_number() || value.is_boolean();
    let named = |value: Value| Some(value.get("name").cloned().unwrap_or(value)).filter(is_plain);
    let listed =
        (cell.len() < 1 << 16).then(|| serde_json::from_str::<Vec<Value>>(cell).ok()).flatten();
    if let Some(list) = listed.and_then(|list| list.into_iter().map(named).collect()) {
        return list;
    }
    let inner = cell.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(cell);
    let is_quoted = inner.starts_with(QUOTES) && inner.ends_with(QUOTES);
    // The semicolon of an entity is no separator, and nor is WooCommerce's escaped comma.
    let cell = (if is_quoted { inner } else { cell }).replace("&amp;", "&");
    let separator =
        ['|', ';'].into_iter().find(|&mark| !is_quoted && cell.contains(mark)).unwrap_or(',');
    let (mut previous, mut open) = (' ', None);
    let parts = cell.split(|c| {
        open = match open {
            None if is_quoted && QUOTES.contains(&c) => Some(c),
            open => open.filter(|&quote| quote != c),
        };
        std::mem::replace(&mut previous, c) != '\\' && c == separator && open.is_none()
    });
    let parts = parts.map(|part| part.trim().trim_matches(|c| is_quoted && QUOTES.contains(&c)));
    // One too many is enough for the item to be refused.
    parts
        .filter(|part| !part.is_empty())
        .take(MAX_ITEM_VALUES + 1)
        .map(|part| part.replace("\\,", ",").into())
        .collect()
}
