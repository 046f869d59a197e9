//! The ids in a cell that lists its items, or describes them.

use std::borrow::Cow;

use crate::import::events::table::{Column, Name};
use crate::import::spelling::whole_number;

const KEYS: [&str; 3] = ["productid", "sku productsku", "itemid"];
const SEPARATORS: [char; 4] = ['|', ',', '{', '}'];

/// PostgreSQL prints a list in braces, and Python a set or a tuple. But one id may stand in them too.
pub fn brackets_of(column: &Column) -> [char; 2] {
    let is_used = |[open, close]: &[char; 2]| {
        let is_list = |text: &String| {
            text.contains(',') || text.trim_matches([*open, *close]).parse::<u64>().is_ok()
        };
        column.sample.iter().all(|text| text.starts_with(*open))
            && column.sample.iter().any(is_list)
    };
    [['{', '}'], ['(', ')']].into_iter().find(is_used).unwrap_or(['[', ']'])
}

/// Such as `["1","2"]`, `['1' '2']`, `{1,2}`, `(1,)`, `[1. 2.]` or `[np.int64(1)]`.
pub fn printed(text: &str, [open, close]: [char; 2]) -> Option<Vec<Cow<'_, str>>> {
    let inner =
        text.strip_prefix(open)?.strip_suffix(close).filter(|inner| !inner.contains('{'))?;
    let bare = match inner.chars().next() {
        Some(quote @ ('"' | '\'')) if open != '{' => {
            return Some(inner.split(quote).skip(1).step_by(2).map(Cow::from).collect());
        }
        _ if open == '{' || inner.contains(',') => Vec::from_iter(inner.split(',')),
        _ => Vec::from_iter(inner.split_whitespace()),
    };
    Some(bare.into_iter().map(str::trim).filter(|id| !id.is_empty()).map(element).collect())
}

fn element(text: &str) -> Cow<'_, str> {
    let call = text.strip_prefix("np.").and_then(|call| call.strip_suffix(')')?.split_once('('));
    let id = call.map_or(text, |(_, argument)| argument);
    let whole = id.strip_suffix('.').filter(|digits| digits.parse::<u64>().is_ok());
    whole_number(id).unwrap_or(whole.unwrap_or(id).trim_matches(['"', '\'']).into())
}

/// The keys under which most cells of a column name items, the best first.
pub fn keys_of(column: &Column) -> impl Iterator<Item = &'static str> {
    let has = |key, text: &str| text.contains(SEPARATORS) && values_of(key, text).next().is_some();
    KEYS.into_iter().filter(move |key| column.share(|text| has(key, text)) > 0.5)
}

/// In `Product ID: 1, Product Qty: 2|Product ID: 3`, or in JSON.
pub fn values_of<'t>(key: &str, text: &'t str) -> impl Iterator<Item = &'t str> {
    let pairs = text.split(SEPARATORS).filter_map(|pair| pair.split_once(':'));
    let values = pairs.filter(|(name, _)| Name::new(name).is(key));
    values.map(|(_, value)| value.trim_matches([' ', '"', '\'']))
}
