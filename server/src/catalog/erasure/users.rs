//! Erases a user, or merges one into another.

use anyhow::Result;

use super::tombstones;
use crate::catalog::clicks::{self, Attribution};
use crate::catalog::events::{baskets, event_log, write};
use crate::catalog::{EventPosition, EventWeights, Events, PAGE_EVENTS, StoredEvent};

/// Why events are taken from their user.
#[derive(Clone, Copy)]
pub(super) enum Removal<'a> {
    Erased,
    /// The event log is then cleared by time, which is quicker.
    Expired,
    /// The weights say which of the events are clicks and purchases.
    MergedInto(&'a str, &'a EventWeights),
}

impl Events {
    /// Returns how many events the user had.
    pub async fn erase(&self, user: &str) -> Result<u64> {
        let erased = self.take_from(user, Removal::Erased).await?;
        self.database.scrub().await.map(|()| erased)
    }

    /// Gives all of a visitor's events to a user, and returns how many.
    pub async fn merge(&self, visitor: &str, user: &str, weights: &EventWeights) -> Result<u64> {
        self.take_from(visitor, Removal::MergedInto(user, weights)).await
    }

    /// It goes a page at a time, so after a failure a second call completes it.
    async fn take_from(&self, user: &str, removal: Removal<'_>) -> Result<u64> {
        let merged_into =
            if let Removal::MergedInto(heir, _) = removal { Some(heir) } else { None };
        let mut transaction = self.database.write().await?;
        tombstones::add(&mut transaction, user, merged_into).await?;
        clicks::take_user(&mut transaction, user, merged_into).await?;
        transaction.commit().await?;
        let mut taken = 0;
        loop {
            let page = self.of_user_after(user, EventPosition::START, PAGE_EVENTS).await?;
            if page.is_empty() {
                return Ok(taken);
            }
            taken += self.take_page(page, removal).await?;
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
        if let Removal::MergedInto(user, weights) = removal {
            let merge_number = Some(write::take_arrivals(&mut transaction, 1).await?);
            for row in &mut rows {
                (row.event.user, row.merge_number) = (user.to_owned(), merge_number);
            }
            let matched = baskets::take_known(&mut transaction, &mut rows).await?;
            // Their rows are gone, so a later erasure could not find them in the log.
            event_log::remove(&mut transaction, &matched).await?;
            write::number_as_new(&mut transaction, &mut rows).await?;
            let moved = write::insert(&mut transaction, &rows).await?;
            // The visitor's clicks may have led to the user's purchases, or the other way round.
            let mut attribution = Attribution::new(&self.database, weights);
            attribution.of_moved(&moved);
            attribution.of_matched(&matched);
            attribution.credit(&mut transaction).await?;
        } else if let Removal::Erased = removal {
            event_log::remove(&mut transaction, &rows).await?;
        }
        transaction.commit().await?;
        self.database.give_way().await;
        Ok(taken)
    }
}
