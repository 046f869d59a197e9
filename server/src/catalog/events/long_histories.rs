//! Tells whoever has read all of a user's events what has changed since. The database's triggers
//! keep the record, so it covers every write of every process.

use anyhow::Result;

use super::table::{Events, HISTORY_COLUMNS, HistoryRow, PAGE_EVENTS};
use super::write::take_arrivals;
use crate::store::sql;

const MARK: &str = "SELECT version,
        (SELECT COALESCE(MAX(number), 0) FROM long_history_additions WHERE user_id = $1)
    FROM long_histories WHERE user_id = $1";

/// How far a user's history had come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HistoryMark {
    version: i64,
    addition: i64,
}

impl Events {
    /// Starts the record, if need be. `None` if the user has no events.
    pub async fn mark_history(&self, user: &str) -> Result<Option<HistoryMark>> {
        let mut mark = sql(MARK).bind(user).optional(&self.database).await?;
        if mark.is_none() {
            let mut transaction = self.database.write().await?;
            let version = take_arrivals(&mut transaction, 1).await?;
            // Without the condition, the id of a user who was erased meanwhile would stay.
            let start = sql("INSERT INTO long_histories (user_id, version) SELECT $1, $2
                WHERE EXISTS (SELECT 1 FROM events WHERE user_id = $1) ON CONFLICT DO NOTHING");
            start.bind(user).bind(version).execute(&mut transaction).await?;
            mark = sql(MARK).bind(user).optional(&mut transaction).await?;
            transaction.commit().await?;
        }
        Ok(mark.map(|(version, addition)| HistoryMark { version, addition }))
    }

    /// A page of the events that were stored after the mark, and the mark after them. `None` if any
    /// of the user's events has been changed or deleted since.
    pub async fn added_after(
        &self,
        user: &str,
        mark: HistoryMark,
    ) -> Result<Option<(Vec<HistoryRow>, HistoryMark)>> {
        let added = sql(format!(
            "SELECT {}, COALESCE(MAX(number), $3),
                EXISTS (SELECT 1 FROM long_histories WHERE user_id = $1 AND version = $2)
            FROM (SELECT * FROM long_history_additions WHERE user_id = $1 AND number > $3
                ORDER BY number LIMIT {PAGE_EVENTS}) AS page
            JOIN events USING (user_id, moment, arrival)",
            self.database.rows_as_json(HISTORY_COLUMNS)
        ));
        let added = added.bind(user).bind(mark.version).bind(mark.addition);
        let (json, addition, holds): (String, i64, bool) = added.one(&self.database).await?;
        Ok(holds.then_some((serde_json::from_str(&json)?, HistoryMark { addition, ..mark })))
    }
}
