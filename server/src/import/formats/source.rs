//! Where one file's rows are wanted from, and how to advise a choice among its lists.

use std::collections::BTreeSet;

use crate::catalog::words_of_name;
use crate::error::quoted;

/// What a shop exports beside its items, often under the same columns.
const OTHER_TABLES: &str = "categories brands manufacturers vendors suppliers collections tags \
    genres authors users customers stores kategorien marken hersteller categorias marques";
const MOST_LISTED: usize = 10;

#[derive(Clone, Copy, Default)]
pub struct Source<'a> {
    /// The list of JSON or XML that `--part` names.
    pub list: Option<&'a str>,
    /// How many files its folder or zip has, or 0.
    pub parts: usize,
    /// Whether the import itself opens the lists within a row.
    pub opens_lists: bool,
    /// The file is only looked into. A table then ends with its `Header`.
    pub is_probe: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the header is enough")]
pub struct Header(pub BTreeSet<String>);

impl Source<'_> {
    /// Within a folder or a zip, `--part` names a file.
    pub fn advice(&self, lists: &[&str]) -> String {
        let how = if self.parts == 0 { "Choose" } else { "Import this file by itself, unzipped," };
        format!("{how} with {}", part_flags(lists))
    }
}

pub fn part_flags(names: &[impl AsRef<str>]) -> String {
    let names = names.iter().take(MOST_LISTED);
    Vec::from_iter(names.map(|name| format!("--part {}", quoted(name.as_ref())))).join(" or ")
}

/// What a file or an element lists, if its name says that it is not items, as `shop_brands` does.
pub fn other_table(name: &str) -> Option<String> {
    words_of_name(name).pop().filter(|word| OTHER_TABLES.split(' ').any(|other| other == word))
}
