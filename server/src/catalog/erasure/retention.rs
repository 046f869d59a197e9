//! Removes the events that are older than the retention allows.

use anyhow::Result;
use jiff::Timestamp;

use super::users::Removal;
use crate::catalog::clicks;
use crate::catalog::events::table::{read, select};
use crate::catalog::{Events, PAGE_EVENTS};
use crate::store::sql;

/// How many events one query scans for old ones.
const EXPIRY_WINDOW: i64 = 100_000;

impl Events {
    /// Removes the events that have a time before `cutoff`.
    pub async fn expire(&self, cutoff: Timestamp) -> Result<u64> {
        let (mut after, mut expired) = (String::new(), 0);
        loop {
            let last = sql("SELECT MAX(user_id) FROM
                (SELECT user_id FROM events WHERE user_id > $1 ORDER BY user_id LIMIT $2) AS next");
            let last: Option<String> =
                last.bind(&after).bind(EXPIRY_WINDOW).value(&self.database).await?;
            let Some(last) = last else { break };
            loop {
                let old = select("user_id > $1 AND user_id <= $2 AND time < $3", PAGE_EVENTS);
                let old = old.bind(&after).bind(&last).bind(cutoff.as_millisecond());
                match read(old, &self.database).await? {
                    page if page.is_empty() => break,
                    page => expired += self.take_page(page, Removal::Expired).await?,
                }
            }
            after = last;
        }
        self.expire_event_log(cutoff.as_millisecond()).await?;
        self.forget_merges(cutoff).await?;
        clicks::expire_users(&self.database, cutoff).await?;
        Ok(expired)
    }
}
