//! Erases a user, or merges one into another.

use anyhow::Result;

use super::tombstones;
use crate::catalog::events::{baskets, event_log, write};
use crate::catalog::{EventPosition, Events, PAGE_EVENTS, StoredEvent};

/// Why events are taken from their user.
#[derive(Clone, Copy)]
pub(super) enum Removal<'a> {
    Erased,
    /// The event log is then cleared by time, which is quicker.
    Expired,
    MergedInto(&'a str),
}

impl Events {
    /// Takes all events from a user, and gives them to `merged_into` or else erases them. It goes a
    /// page at a time, so after a failure a second call completes it.
    pub async fn take_from(&self, user: &str, merged_into: Option<&str>) -> Result<u64> {
        let mut transaction = self.database.write().await?;
        tombstones::add(&mut transaction, user, merged_into).await?;
        transaction.commit().await?;
        let mut taken = 0;
        loop {
            let page = self.of_user_after(user, EventPosition::START, PAGE_EVENTS).await?;
            if page.is_empty() {
                if merged_into.is_none() {
                    self.database.scrub().await?;
                }
                return Ok(taken);
            }
            taken += self
                .take_page(page, merged_into.map_or(Removal::Erased, Removal::MergedInto))
                .await?;
        }
    }

    pub(super) async fn take_page(
        &self,
        page: Vec<StoredEvent>,
        removal: Removal<'_>,
    ) -> Result<u64> {
        let mut transaction = self.database.write().await?;
        let page = Vec::from_iter(page.into_iter().map(|stored| (stored.event, stored.place)));
        let mut rows = write::delete(&mut transaction, page).await?;
        let taken = rows.len() as u64;
        if let Removal::MergedInto(user) = removal {
            let merge_number = Some(write::take_arrivals(&mut transaction, 1).await?);
            for row in &mut rows {
                (row.event.user, row.merge_number) = (user.to_owned(), merge_number);
            }
            let matched = baskets::take_imported(&mut transaction, &mut rows).await?;
            // Their rows are gone, so a later erasure could not find them in the log.
            event_log::remove(&mut transaction, &matched).await?;
            write::number_as_new(&mut transaction, &mut rows).await?;
            write::insert(&mut transaction, &rows).await?;
        } else if let Removal::Erased = removal {
            event_log::remove(&mut transaction, &rows).await?;
        }
        transaction.commit().await?;
        self.database.give_way().await;
        Ok(taken)
    }
}
