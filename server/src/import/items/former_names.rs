//! Names that were stored as a file spells them, such as `101.0` for the id `101`. Such a name
//! lives on as an alias, so that the events which have it still find their item.

use std::collections::HashMap;

use anyhow::Result;

use crate::import::spelling::{whole_number, without_formula};
use crate::store::{Database, sql};

const NAMES_PER_QUERY: usize = 250;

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
}

/// What a name that a file spelt as a float or a formula stands for.
pub fn plain_spelling(name: &str) -> Option<String> {
    whole_number(name).map(String::from).or_else(|| without_formula(name).map(String::from))
}

impl<'a> FormerNames<'a> {
    pub fn new(database: &'a Database) -> Self {
        Self { database, are_in_events: None }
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

    async fn are_in_events(&mut self) -> Result<bool> {
        if let Some(known) = self.are_in_events {
            return Ok(known);
        }
        let any = sql("SELECT EXISTS (SELECT 1 FROM events WHERE item LIKE '%.0' OR item LIKE '%.00'
            OR item LIKE '%,0' OR item LIKE '%,00' OR item LIKE '_.%E_' OR item LIKE '_.%E1_' OR item LIKE '=%')");
        Ok(*self.are_in_events.insert(any.value(self.database).await?))
    }
}
