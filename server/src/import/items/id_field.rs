//! Chooses the field that holds the id, by the names and the values of a file's first rows.

use std::collections::HashSet;

use anyhow::{Result, bail};
use indexmap::IndexSet;
use serde_json::Value;

use crate::catalog::item::ID;
use crate::catalog::{Attributes, usual_name, words_of_name};
use crate::error::quoted;
use crate::import::spelling::{IdColumn, whole_number};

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
/// From `handle` on, they name what an item may well lack.
const OPTIONAL_NAMES: std::ops::RangeFrom<usize> = 7..;
/// A shop's own codes, which its platform's id goes before.
const CODE_NAMES: [&str; 2] = ["sku", "stockcode"];
const ALGOLIA_ID: &str = "objectID";
/// A message about an item has one of these fields, with one of those words in it.
const ACTION_NAMES: [&str; 6] = ["event", "eventtype", "topic", "action", "op", "type"];
const ACTIONS: [&str; 9] =
    ["create", "created", "update", "updated", "delete", "deleted", "changed", "insert", "upsert"];
/// The id of one of these is not the item's.
const OTHER_THINGS: [&str; 15] = [
    "user", "customer", "visitor", "order", "session", "event", "category", "brand", "parent",
    "group", "seller", "store", "image", "row", "supplier",
];
const MOST_LISTED: usize = 30;
const MOST_ADVISED: usize = 5;

/// Whether a row with these names may be a table's header.
pub fn may_be_among(names: &[&str]) -> bool {
    usual_name(&USUAL_NAMES, names.iter().copied()).is_some()
        || names.len() > 1 && names.iter().any(|name| says_id(name))
}

/// Whether the catalogue has most of these ids.
pub type AreStored<'a> = &'a dyn Fn(&[String]) -> Result<bool>;

/// `rows` are without those that only continue an item. The choice may come with a warning.
pub fn choose(
    rows: &[&Attributes],
    names: &IndexSet<&str>,
    given: Option<&str>,
    are_stored: AreStored,
) -> Result<(String, Option<String>)> {
    if let Some(given) = given.filter(|given| names.contains(given)) {
        return Ok((given.into(), None));
    }
    let filled = rows.iter().flat_map(|row| row.iter()).filter(|(_, value)| !value.is_null());
    let filled = HashSet::<&str>::from_iter(filled.map(|(name, _)| name.as_str()));
    let usual = rows.iter().find_map(|row| {
        let names = row.keys().map(String::as_str).filter(|name| filled.contains(name));
        let usual = names.clone().find(|&name| name == ID);
        let usual = usual.or_else(|| usual_name(&USUAL_NAMES, names.clone()));
        usual.or_else(|| remarked(names))
    });
    let keys = || names.iter().copied().filter(|name| keys_in(rows, name).is_some());
    let wanted = match (given, usual) {
        (Some(given), _) => quoted(given),
        (None, Some(usual)) => return unless_rivalled(rows, usual, are_stored),
        (None, None) => match Vec::from_iter(keys().filter(|name| says_id(name)))[..] {
            [only] => return Ok((only.into(), None)),
            [] => "an id".into(),
            ref several => {
                bail!("more than one field may be the id. Choose with {}", flags(several))
            }
        },
    };
    let found = Vec::from_iter(names.iter().copied().take(MOST_LISTED).map(quoted)).join(", ");
    let advice = match Vec::from_iter(keys())[..] {
        // Any value of a single row tells it apart.
        _ if rows.len() == 1 => "Name the id with --id-field".into(),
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

/// The fields other than `id` that are named as an id and filled in every row, the likeliest first.
pub fn others<'a>(rows: &[&'a Attributes], id: &str) -> Vec<&'a str> {
    let [first, _, ..] = rows else { return Vec::new() };
    let is_filled = |name: &&str| *name != id && rows.iter().all(|row| has_id(row, name));
    let names = first.keys().map(String::as_str).filter(is_filled);
    let rank = |name: &str| {
        let usual = USUAL_NAMES.iter().position(|usual| is_named(name, &[usual]));
        usual.or_else(|| {
            (says_id(name) && keys_in(rows, name).is_some()).then_some(USUAL_NAMES.len())
        })
    };
    let mut ranked = Vec::from_iter(names.filter_map(|name| Some((rank(name)?, name))));
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, name)| name).collect()
}

/// The field with the most usual name is the id, unless the values speak for another.
fn unless_rivalled(
    rows: &[&Attributes],
    usual: &str,
    are_stored: AreStored,
) -> Result<(String, Option<String>)> {
    let (doubt, rival) = (doubt(rows, usual), better(rows, usual));
    let Some(other) = doubt.map(|(other, _)| other).or(rival) else {
        return Ok((usual.into(), None));
    };
    // Another id would double the items of an earlier import.
    let is_stored = |name: &str| {
        let ids = Vec::from_iter(rows.iter().filter_map(|row| key_in(row, name)));
        if ids.is_empty() { Ok(false) } else { are_stored(&ids) }
    };
    if is_stored(usual)? && !is_stored(other)? {
        return Ok((usual.into(), None));
    }
    let (shown, flags) = (quoted(usual), flags(&[other, usual]));
    if let Some((_, reason)) = doubt {
        bail!("{shown} {reason}, so {} may be the id instead. Choose with {flags}", quoted(other));
    }
    let warning = rows.iter().any(|row| !has_id(row, usual)).then(|| {
        let other = quoted(other);
        format!("some rows have no {shown}, so the id is {other}; --id-field {other} keeps it so")
    });
    Ok((other.into(), warning))
}

/// Beside an `item_id`, an `id` may be no more than that of the row or the message.
fn doubt<'a>(rows: &[&'a Attributes], usual: &str) -> Option<(&'a str, &'static str)> {
    let names = rows.first()?.keys().map(String::as_str);
    let ids = keys_in(rows, usual).filter(|_| usual.eq_ignore_ascii_case(ID))?;
    let other = usual_name(&USUAL_NAMES[ITEM_ID_NAMES], names.clone())?;
    let names_action = |row: &&Attributes, name: &str| {
        let words = words_of_name(row.get(name).and_then(Value::as_str).unwrap_or_default());
        words.iter().any(|word| ACTIONS.contains(&word.as_str()))
    };
    let mut actions = names.filter(|name| is_named(name, &ACTION_NAMES));
    if actions.any(|name| rows.iter().all(|row| names_action(row, name))) {
        return Some((other, "may be that of a message"));
    }
    let counts_from = |start: u64| ids.iter().zip(start..).all(|(id, at)| *id == at.to_string());
    // Variants share their product's id.
    let is_other = keys_in(rows, other)? != ids;
    (is_other && (counts_from(0) || ids.len() > 1 && counts_from(1)))
        .then_some((other, "counts the rows"))
}

/// Algolia's or Squarespace's id beside a SKU, or the one field that has no gaps where `usual` has some.
fn better<'a>(rows: &[&'a Attributes], usual: &str) -> Option<&'a str> {
    let mut names = rows.first()?.keys().map(String::as_str);
    let own = remarked(names.clone()).or_else(|| names.find(|&name| name == ALGOLIA_ID));
    let own = own.filter(|&own| own != usual && rows.iter().all(|row| has_id(row, own)));
    if own.is_some() && is_named(usual, &CODE_NAMES) {
        return own;
    }
    let has_gaps = !rows.iter().all(|row| has_id(row, usual));
    match others(rows, usual)[..] {
        [only] if has_gaps && is_named(usual, &USUAL_NAMES[OPTIONAL_NAMES]) => Some(only),
        _ => None,
    }
}

/// The field with the most usual name, if that has a remark, as in `Product ID [Non Editable]`.
fn remarked<'a>(mut names: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    let bare = |name: &'a str| name.split_once(" [").map_or(name, |(bare, _)| bare);
    let found = usual_name(&USUAL_NAMES, names.clone().map(bare))?;
    names.find(|&name| bare(name) == found).filter(|&name| name != found)
}

fn is_named(name: &str, spellings: &[&str]) -> bool {
    usual_name(spellings, [name].into_iter()).is_some()
}

fn has_id(row: &Attributes, name: &str) -> bool {
    row.get(name)
        .is_some_and(|id| !id.is_null() && !id.as_str().is_some_and(IdColumn::is_placeholder))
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
    let keys: Vec<String> = rows.iter().map(|row| key_in(row, name)).collect::<Option<_>>()?;
    (HashSet::<&String>::from_iter(&keys).len() == keys.len()).then_some(keys)
}

fn key_in(row: &Attributes, name: &str) -> Option<String> {
    let key = match row.get(name)? {
        Value::Number(number) => number.to_string(),
        Value::String(text) if !text.contains(char::is_whitespace) => text.clone(),
        _ => return None,
    };
    match whole_number(&key) {
        Some(digits) => Some(digits.into_owned()),
        None => (!key.contains(['.', ',']) || key.contains(char::is_alphabetic)).then_some(key),
    }
}

pub fn flags(names: &[impl AsRef<str>]) -> String {
    let names = names.iter().take(MOST_ADVISED).map(|name| quoted(name.as_ref()));
    Vec::from_iter(names.map(|name| format!("--id-field {name}"))).join(" or ")
}
