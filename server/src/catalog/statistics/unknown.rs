//! How many events name an item that the catalogue lacks.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::catalog::events::{EventDelta, Events};
use crate::catalog::items::Catalog;

const LATEST_EVENTS: i64 = 1000;
const MOST_EXAMPLES: usize = 5;

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct UnknownShare {
    pub events: u64,
    /// Those of them whose item the catalogue lacks.
    pub of_unknown_items: u64,
    /// Up to five of those items.
    pub examples: Vec<String>,
}

impl UnknownShare {
    pub(super) fn count(&mut self, item: &str, is_known: bool) {
        self.events += 1;
        if !is_known {
            self.of_unknown_items += 1;
            if self.examples.len() < MOST_EXAMPLES && self.examples.iter().all(|id| id != item) {
                self.examples.push(item.to_owned());
            }
        }
    }
}

impl Events {
    /// Among the last thousand that were stored. With no catalogue, no item is unknown.
    pub async fn unknown_among_latest(&self) -> Result<UnknownShare> {
        let catalog = Catalog::new(&self.database);
        let (state, mut share) = (catalog.state().await?, UnknownShare::default());
        let mut offset = (state.event_offset - LATEST_EVENTS).max(0);
        while offset < state.event_offset {
            let deltas;
            (deltas, offset) = self.event_log_after(offset, state.event_offset).await?;
            let items = deltas.iter().map(|EventDelta(item, ..)| item);
            let names = Vec::from_iter(BTreeSet::from_iter(items.clone().cloned()));
            if !names.is_empty() {
                let known = catalog.known_among(&names).await?;
                items.for_each(|item| {
                    share.count(item, state.revision == 0 || known.contains(item))
                });
            }
        }
        Ok(share)
    }
}
