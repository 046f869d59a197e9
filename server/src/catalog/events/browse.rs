//! Lists users and their latest events, for a person who looks through them.

use anyhow::Result;

use super::event::is_guest_key;
use super::table::{EventPosition, Events, StoredEvent, read, select};
use crate::store::sql;

/// The least text that sorts after every guest's key.
const AFTER_GUESTS: &str = "\u{1}\u{2}\u{2}";

impl Events {
    /// Newest first.
    pub async fn latest_of_user(
        &self,
        user: &str,
        before: EventPosition,
        limit: u32,
    ) -> Result<Vec<StoredEvent>> {
        let earlier =
            "user_id = $1 AND (moment, arrival) < ($2, $3) ORDER BY moment DESC, arrival DESC";
        let earlier = select(earlier, limit).kept_if(false).bind(user);
        read(earlier.bind(before.moment).bind(before.arrival), &self.database).await
    }

    /// In the order of their ids. It seeks once for each, however many events they have.
    pub async fn users_with_prefix(
        &self,
        prefix: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<String>> {
        let mut users = Vec::<String>::new();
        // No id has a NUL, so the next one is at least this.
        let successor = |id: &str| format!("{id}\u{1}");
        let mut from = successor(after).max(prefix.to_owned());
        while users.len() < limit {
            let next = sql("SELECT MIN(user_id) FROM events WHERE user_id >= $1").bind(&from);
            match next.value::<Option<String>>(&self.database).await? {
                Some(key) if is_guest_key(&key) => from = AFTER_GUESTS.into(),
                Some(user) if user.starts_with(prefix) => {
                    from = successor(&user);
                    users.push(user);
                }
                _ => break,
            }
        }
        Ok(users)
    }
}
