//! Chooses the field that holds the id, by the names and the values of a file's first rows.

use std::collections::HashSet;

use anyhow::{Result, bail};
use indexmap::IndexSet;
use serde_json::Value;

use crate::catalog::item::ID;
use crate::catalog::{Attributes, usual_name, words_of_name};
use crate::error::quoted;
use crate::import::spelling::whole_number;

const USUAL_NAMES: [&str; 18] = [
    ID,
    "itemid",
    "productid",
    "movieid",
    "bookid",
    "articleid",
    "newsid",
    "handle",
    "urlhandle",
    "parentasin",
    "asin",
    "sku",
    "stockcode",
    "objectid",
    "idproduct",
    "entityid",
    "idoid",
    "guid",
];
/// Those after `id` that say whose id they are.
const ITEM_ID_NAMES: std::ops::Range<usize> = 1..7;
/// The id of one of these is not the item's.
const OTHER_THINGS: [&str; 14] = [
    "user", "customer", "visitor", "order", "session", "event", "category", "brand", "parent",
    "group", "seller", "store", "image", "row",
];
const MOST_LISTED: usize = 30;
const MOST_ADVISED: usize = 5;

/// Whether a row with these names may be a table's header.
pub fn may_be_among(names: &[&str]) -> bool {
    usual_name(&USUAL_NAMES, names.iter().copied()).is_some()
        || names.len() > 1 && names.iter().any(|name| says_id(name))
}

pub fn choose(rows: &[&Attributes], given: Option<&str>) -> Result<String> {
    let names =
        IndexSet::<&str>::from_iter(rows.iter().flat_map(|row| row.keys()).map(String::as_str));
    if let Some(given) = given.filter(|given| names.contains(given)) {
        return Ok(given.into());
    }
    let filled = rows.iter().flat_map(|row| row.iter()).filter(|(_, value)| !value.is_null());
    let filled = HashSet::<&str>::from_iter(filled.map(|(name, _)| name.as_str()));
    let usual = rows.iter().find_map(|row| {
        let names = row.keys().map(String::as_str).filter(|name| filled.contains(name));
        names.clone().find(|&name| name == ID).or_else(|| usual_name(&USUAL_NAMES, names))
    });
    let keys = || names.iter().copied().filter(|name| keys_in(rows, name).is_some());
    let wanted = match (given, usual) {
        (Some(given), _) => quoted(given),
        (None, Some(usual)) => return unless_index(rows, usual),
        (None, None) => match Vec::from_iter(keys().filter(|name| says_id(name)))[..] {
            [only] => return Ok(only.into()),
            [] => "an id".into(),
            ref several => {
                bail!("more than one field may be the id. Choose with {}", flags(several))
            }
        },
    };
    let found = Vec::from_iter(names.iter().copied().take(MOST_LISTED).map(quoted)).join(", ");
    let advice = match Vec::from_iter(keys())[..] {
        [] => {
            "No field has a code that tells the rows apart. Add one, as reset_index() does for a \
               data frame, or name one that an item's rows share with --id-field"
                .into()
        }
        ref keys => format!("Name the id, as with {}", flags(keys)),
    };
    bail!(
        "{wanted} is not among the fields {found}. {advice}. If these are the values of a table's \
         first row, name its columns with --columns"
    )
}

/// An `id` that counts from 0 beside an `item_id` may be no more than the index of a data frame.
fn unless_index(rows: &[&Attributes], usual: &str) -> Result<String> {
    let names = rows.iter().take(1).flat_map(|row| row.keys()).map(String::as_str);
    if usual.eq_ignore_ascii_case(ID)
        && let Some(other) = usual_name(&USUAL_NAMES[ITEM_ID_NAMES], names)
        && let Some((ids, others)) = keys_in(rows, usual).zip(keys_in(rows, other))
        && ids != others
        && ids.iter().zip(0..).all(|(id, number)| *id == number.to_string())
    {
        bail!(
            "{} counts the rows from 0, so {} may be the id instead. Choose with {}",
            quoted(usual),
            quoted(other),
            flags(&[other, usual])
        );
    }
    Ok(usual.into())
}

/// Such as `track_id` or `idArticle`.
fn says_id(name: &str) -> bool {
    let words = words_of_name(name);
    words.len() <= 3
        && words.iter().any(|word| word == ID)
        && !words.iter().any(|word| OTHER_THINGS.contains(&word.as_str()))
}

/// The field's values, if every row has a code there that no other row has.
fn keys_in(rows: &[&Attributes], name: &str) -> Option<Vec<String>> {
    let key = |row: &&Attributes| match row.get(name)? {
        Value::Number(number) => Some(number.to_string()),
        Value::String(text) if !text.contains(char::is_whitespace) => Some(text.clone()),
        _ => None,
    };
    let whole = |key: String| match whole_number(&key) {
        Some(digits) => Some(digits.into_owned()),
        None => (!key.contains(['.', ',']) || key.contains(char::is_alphabetic)).then_some(key),
    };
    let keys: Vec<String> = rows.iter().map(|row| whole(key(row)?)).collect::<Option<_>>()?;
    (HashSet::<&String>::from_iter(&keys).len() == keys.len()).then_some(keys)
}

fn flags(names: &[&str]) -> String {
    let flags = names.iter().take(MOST_ADVISED).map(|name| format!("--id-field {}", quoted(name)));
    Vec::from_iter(flags).join(" or ")
}
