//! The lines of a spool that are applied in one transaction, for which other writers wait.

use std::io::BufRead;

use anyhow::Result;

use super::events;
use crate::catalog::{
    Added, EventWeights, Events, Item, NumberedEvent, StoredItem, Written, delete_within,
    put_within,
};
use crate::store::Transaction;

const MOST_ITEMS: usize = 2000;
/// A deletion takes as long as so many items.
const ITEMS_PER_DELETION: usize = 4;
const MOST_EVENTS: usize = 5000;
const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct SpoolBatch {
    items: Vec<StoredItem>,
    /// The ids of items to delete, which the spool has as JSON strings.
    deletions: Vec<String>,
    events: Vec<NumberedEvent>,
}

#[derive(Clone, Copy, Default)]
pub struct Applied {
    pub items: Written,
    pub events: Added,
}

impl SpoolBatch {
    /// Empty at the end of the spool.
    pub fn lines(spool: &mut impl BufRead, holds_events: bool) -> Result<String> {
        let (mut lines, mut work) = (String::new(), 0);
        while work < if holds_events { MOST_EVENTS } else { MOST_ITEMS } && lines.len() < MOST_BYTES
        {
            let start = lines.len();
            if spool.read_line(&mut lines)? == 0 {
                break;
            }
            work += if lines[start..].starts_with('"') { ITEMS_PER_DELETION } else { 1 };
        }
        Ok(lines)
    }

    pub fn parse(lines: &str, holds_events: bool) -> Result<Self> {
        let mut batch = Self::default();
        for json in lines.lines() {
            if holds_events {
                batch.events.push(events::parse_line(json)?);
            } else if json.starts_with('"') {
                batch.deletions.push(serde_json::from_str(json)?);
            } else {
                batch
                    .items
                    .push(StoredItem { id: Item::from_stored(json)?.id, json: json.to_owned() });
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
            applied.events += events.add_rows_within(transaction, self.events, weights).await?;
        }
        Ok(())
    }
}
