//! Names that were stored as a file spells them, such as `101.0` for the id `101`. Such a name
//! lives on as an alias, so that the events which have it still find their item.

use std::collections::HashMap;

use anyhow::Result;

use crate::import::spelling::{whole_number, without_formula};
use crate::store::{Database, sql};

const NAMES_PER_QUERY: usize = 250;
/// They match all that `plain_spelling` knows.
const PATTERNS: [&str; 8] = ["%.0", "%.00", "%,0", "%,00", "_.%E_", "_.%E1_", "%e+__", "=%"];

#[derive(Clone, Copy, PartialEq)]
pub enum Stored {
    AsId,
    /// Or in events, perhaps.
    AsAlias,
}

pub struct FormerNames<'a> {
    database: &'a Database,
    /// Whether any event names its item in such a way. Asked once, since no index has the answer.
    are_in_events: Option<bool>,
    are_in_aliases: Option<bool>,
}

/// What a name that a file spelt as a float or a formula stands for.
pub fn plain_spelling(name: &str) -> Option<String> {
    whole_number(name).map(String::from).or_else(|| without_formula(name).map(String::from))
}

impl<'a> FormerNames<'a> {
    pub fn new(database: &'a Database) -> Self {
        Self { database, are_in_events: None, are_in_aliases: None }
    }

    /// Those of `names` that are still needed.
    pub async fn stored_among(&mut self, names: &[&String]) -> Result<HashMap<String, Stored>> {
        let mut stored = HashMap::new();
        let mut respelt = names.iter().filter(|name| plain_spelling(name).is_some()).peekable();
        if respelt.peek().is_some() && self.are_in_events().await? {
            stored.extend(respelt.map(|&name| (name.clone(), Stored::AsAlias)));
        }
        for names in names.chunks(NAMES_PER_QUERY) {
            for (query, how) in [
                ("SELECT alias FROM aliases WHERE alias IN", Stored::AsAlias),
                ("SELECT id FROM items WHERE digest IS NOT NULL AND id IN", Stored::AsId),
            ] {
                let found: Vec<String> =
                    sql(query).list(names.iter().copied()).values(self.database).await?;
                stored.extend(found.into_iter().map(|name| (name, how)));
            }
        }
        Ok(stored)
    }

    /// The aliases in such a spelling that these items have, while events may need them. A later
    /// file may well have only the plain spelling.
    pub async fn kept_by(&mut self, ids: &[&String]) -> Result<HashMap<String, Vec<String>>> {
        let mut kept = HashMap::<_, Vec<_>>::new();
        if !any_in(self.database, "aliases", "alias", &mut self.are_in_aliases).await?
            || !self.are_in_events().await?
        {
            return Ok(kept);
        }
        let query =
            format!("SELECT item, alias FROM aliases WHERE ({}) AND item IN", matches("alias"));
        for ids in ids.chunks(NAMES_PER_QUERY) {
            let found = sql(query.clone()).list(ids.iter().copied()).push(" ORDER BY alias");
            for (item, alias) in found.all::<(String, String)>(self.database).await? {
                kept.entry(item).or_default().push(alias);
            }
        }
        Ok(kept)
    }

    async fn are_in_events(&mut self) -> Result<bool> {
        any_in(self.database, "events", "item", &mut self.are_in_events).await
    }
}

async fn any_in(
    database: &Database,
    table: &str,
    column: &str,
    known: &mut Option<bool>,
) -> Result<bool> {
    if let Some(known) = *known {
        return Ok(known);
    }
    let any = sql(format!("SELECT EXISTS (SELECT 1 FROM {table} WHERE {})", matches(column)));
    Ok(*known.insert(any.value(database).await?))
}

fn matches(column: &str) -> String {
    PATTERNS.map(|pattern| format!("{column} LIKE '{pattern}'")).join(" OR ")
}

/// Whether most of the first of these are ids of the catalogue.
pub async fn are_stored(database: &Database, ids: &[String]) -> Result<bool> {
    let ids = &ids[..ids.len().min(NAMES_PER_QUERY)];
    let count = sql("SELECT COUNT(*) FROM items WHERE digest IS NOT NULL AND id IN").list(ids);
    Ok(count.value::<i64>(database).await? as usize * 2 > ids.len())
}
