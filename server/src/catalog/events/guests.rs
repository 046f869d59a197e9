//! Finds the buyer of an order that was sent as a guest's.

use std::collections::BTreeMap;

use anyhow::Result;

use super::write::{ROWS_PER_STATEMENT, take_arrivals};
use super::{EventRow, guest_key, is_guest_key};
use crate::store::{Transaction, sql};

/// An order may be sent live as a guest's, and later be imported with its buyer. This gives the live
/// events to the buyer, whose imported lines then match them.
pub async fn give_to_buyers(transaction: &mut Transaction, rows: &[EventRow]) -> Result<()> {
    let named =
        rows.iter().filter(|row| row.is_live == Some(false) && !is_guest_key(&row.event.user));
    let buyers = BTreeMap::from_iter(named.filter_map(|EventRow { event, .. }| {
        Some((guest_key(event.basket.as_ref()?), &event.user))
    }));
    for keys in Vec::from_iter(buyers.keys()).chunks(ROWS_PER_STATEMENT) {
        let live = sql("SELECT DISTINCT user_id FROM events WHERE is_live AND user_id IN");
        let live = live.list(keys.iter().copied()).kept_if(keys.len() == ROWS_PER_STATEMENT);
        for key in live.values::<String>(&mut *transaction).await? {
            let merge_number = take_arrivals(transaction, 1).await?;
            let update = sql("UPDATE events SET user_id = $2, merge_number = $3
                WHERE user_id = $1 AND is_live AND NOT EXISTS (SELECT 1 FROM events AS own
                    WHERE own.user_id = $2 AND own.digest = events.digest AND own.occurrence = events.occurrence)");
            update
                .bind(&key)
                .bind(buyers[&key])
                .bind(merge_number)
                .execute(&mut *transaction)
                .await?;
        }
    }
    Ok(())
}
