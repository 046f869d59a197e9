//! Finds the rows in a file that is one JSON object, under keys that are not known.

use anyhow::{Result, bail};

use super::json_keys::{ENVELOPE_KEYS, LIST_KEYS, MOST_DEPTH, after, entries, is_among};
use super::source::Source;
use crate::error::quoted;

/// What an item lists about itself.
const DETAILS: &str = "variants variations skus offers options attributes customattributes fields \
    metafields metadata images media categories collections tags genres authors reviews cast crew";

type IsHeader<'a> = &'a dyn Fn(&[&str]) -> bool;

/// An array of objects.
struct List {
    path: Vec<String>,
    has_ids: bool,
    /// Whether an object around it has an id, and so may be the item.
    is_in_item: bool,
}

impl List {
    fn has_usual_name(&self) -> bool {
        self.path.last().is_some_and(|key| is_among(LIST_KEYS, key))
    }

    fn is_detail(&self) -> bool {
        self.path.iter().any(|key| is_among(DETAILS, key))
    }
}

/// `None` if the object is itself the row.
pub fn path(text: &[u8], source: Source, is_header: IsHeader) -> Result<Option<Vec<String>>> {
    let mut lists = Vec::new();
    find(text, &[], false, is_header, &mut lists);
    // A folder may well have a file for each item.
    let is_own = |list: &List| list.is_detail() || source.parts > 1 && !list.has_usual_name();
    lists.retain(|list| !(list.is_in_item && is_own(list)));
    let has_ids = lists.iter().any(|list| list.has_ids);
    lists.retain(|list| list.has_ids || !has_ids && (!list.is_in_item || list.has_usual_name()));
    let names = Vec::from_iter(lists.iter().map(|list| list.path.join(".")));
    let advice = source.advice(&Vec::from_iter(names.iter().map(String::as_str)));
    match &lists[..] {
        [] => Ok(None),
        [only] if !only.is_in_item && !only.is_detail() => Ok(Some(only.path.clone())),
        [_, _, ..] if !lists.iter().any(|list| list.is_in_item) => {
            bail!("it has several lists of objects. {advice}")
        }
        _ => bail!(
            "it may be one item, or hold the items in a list such as {}. {advice}, or put the \
             whole object in [ ] if it is one item",
            quoted(&names[0])
        ),
    }
}

/// A key may have dots of its own, and the list may start beyond `text`.
pub fn path_named(text: &[u8], name: &str) -> Vec<String> {
    let mut lists = Vec::new();
    find(text, &[], false, &|_| false, &mut lists);
    let mut paths = lists.into_iter().map(|list| list.path);
    paths.find(|path| path.join(".") == name).unwrap_or(name.split('.').map(String::from).collect())
}

fn find(text: &[u8], path: &[String], in_item: bool, is_header: IsHeader, lists: &mut Vec<List>) {
    const MOST_LISTS: usize = 100;
    let Some(object) = after(text, b'{').filter(|_| path.len() < MOST_DEPTH) else { return };
    let is_in_item = in_item || has_id(object, is_header);
    let nested = entries(object).filter(|(key, _)| !is_among(ENVELOPE_KEYS, key));
    for (key, value) in nested {
        let path = [path, &[key]].concat();
        match after(value, b'[').and_then(|list| after(list, b'{')) {
            _ if lists.len() >= MOST_LISTS => return,
            Some(first) => lists.push(List { path, has_ids: has_id(first, is_header), is_in_item }),
            None => find(value, &path, is_in_item, is_header, lists),
        }
    }
}

/// By the names that it would have as a row, to one level within.
fn has_id(object: &[u8], is_header: IsHeader) -> bool {
    let mut names = Vec::new();
    for (key, value) in entries(object).filter(|(key, _)| !is_among(ENVELOPE_KEYS, key)) {
        let within = after(value, b'{').into_iter().flat_map(entries).take(100);
        let prefix = String::from_iter(key.chars().take(100));
        names.extend(within.map(|(inner, _)| format!("{prefix}.{inner}")));
        names.push(key);
    }
    is_header(&Vec::from_iter(names.iter().map(String::as_str)))
}
