//! The lines of a spool that are applied in one transaction, for which other writers wait.

use std::io::BufRead;

use anyhow::Result;

use super::event_line::{self, SAME_BASKET};
use crate::catalog::{
    Added, EventWeights, Events, ImportedEvent, Item, StoredItem, Written, delete_within,
    put_within,
};
use crate::store::Transaction;

const MOST_ITEMS: usize = 2000;
/// A deletion takes as long as so many items.
const ITEMS_PER_DELETION: usize = 4;
const MOST_EVENTS: usize = 5000;
const MOST_BYTES: usize = 1 << 20;
/// A full batch may grow by this much to hold the rest of its last basket.
const BASKET_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum SpoolKind {
    Items,
    Events,
}

pub struct BatchText {
    pub lines: String,
    /// Where in the spool the batch ends, and the spool's size, in bytes.
    pub end: i64,
    pub size: i64,
}

#[derive(Default)]
pub struct SpoolBatch {
    items: Vec<StoredItem>,
    /// The ids of items to delete, which the spool has as JSON strings.
    deletions: Vec<String>,
    events: Vec<ImportedEvent>,
}

#[derive(Clone, Copy, Default)]
pub struct Applied {
    pub items: Written,
    pub events: Added,
}

impl SpoolKind {
    /// By the extension of a spool's name.
    pub(super) fn of(name: &str) -> Self {
        if name.ends_with(Self::Events.extension()) { Self::Events } else { Self::Items }
    }

    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Items => "jsonl",
            Self::Events => "events",
        }
    }

    /// Empty at the end of the spool.
    pub(super) fn read_batch(self, spool: &mut impl BufRead) -> Result<String> {
        let most = if self == Self::Events { MOST_EVENTS } else { MOST_ITEMS };
        let (mut lines, mut work) = (String::new(), 0);
        while work < most && lines.len() < MOST_BYTES {
            let start = lines.len();
            if spool.read_line(&mut lines)? == 0 {
                break;
            }
            work += if lines[start..].starts_with('"') { ITEMS_PER_DELETION } else { 1 };
        }
        let most_bytes = lines.len() + BASKET_BYTES;
        while lines.len() < most_bytes && spool.fill_buf()?.starts_with(SAME_BASKET.as_bytes()) {
            spool.read_line(&mut lines)?;
        }
        Ok(lines)
    }
}

impl SpoolBatch {
    pub fn parse(lines: &str, kind: SpoolKind) -> Result<Self> {
        let mut batch = Self::default();
        for line in lines.lines() {
            if kind == SpoolKind::Events {
                batch.events.push(event_line::parse(line)?);
            } else if line.starts_with('"') {
                batch.deletions.push(serde_json::from_str(line)?);
            } else {
                let id = Item::from_stored(line)?.id;
                batch.items.push(StoredItem { id, json: line.to_owned() });
            }
        }
        Ok(batch)
    }

    pub async fn apply(
        self,
        transaction: &mut Transaction,
        events: &Events,
        weights: &EventWeights,
        applied: &mut Applied,
    ) -> Result<()> {
        applied.items += put_within(transaction, &self.items).await?;
        for id in &self.deletions {
            applied.items.deleted += u64::from(delete_within(transaction, id).await?);
        }
        if !self.events.is_empty() {
            applied.events += events.add_imported(transaction, self.events, weights).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_does_not_end_within_a_basket() {
        let batch = format!("{}{SAME_BASKET}[]\n", "[]\n".repeat(MOST_EVENTS));
        let spool = format!("{batch}[]\n");
        assert_eq!(SpoolKind::Events.read_batch(&mut spool.as_bytes()).unwrap(), batch);
    }
}
