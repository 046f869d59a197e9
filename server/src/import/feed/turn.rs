//! One server at a time refreshes the feed, under a lease. All of them show its problem.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::store::{Database, sql};

/// Once a refresh is overdue by so many milliseconds, no server follows the feed any more.
const ABANDONED_AFTER: i64 = 60_000;

pub struct Turn<'a> {
    database: &'a Database,
    holder: String,
    lease: Duration,
}

pub async fn feed_problem(database: &Database) -> Result<Option<String>> {
    let problem =
        sql("SELECT problem FROM feed, clock WHERE problem IS NOT NULL AND due_at > now - $1");
    Ok(problem.bind(ABANDONED_AFTER).values(database).await?.pop())
}

impl<'a> Turn<'a> {
    /// `None` while another server has the turn, or if it is not due and not `at_once`.
    pub async fn take(
        database: &'a Database,
        holder: String,
        lease: Duration,
        at_once: bool,
    ) -> Result<Option<Self>> {
        const IS_FREE: &str =
            "due_at <= (SELECT now FROM clock) OR $1 AND COALESCE(holder, $2) = $2";
        // A read holds up no writer.
        let free = sql(format!("SELECT COUNT(*) FROM feed WHERE {IS_FREE}"));
        if free.bind(at_once).bind(&holder).value::<i64>(database).await? == 0 {
            return Ok(None);
        }
        let taking = sql(format!(
            "UPDATE feed SET holder = $2, due_at = (SELECT now FROM clock) + $3 WHERE {IS_FREE}"
        ));
        let taken =
            taking.bind(at_once).bind(&holder).bind(millis(lease)).execute(database).await?;
        Ok((taken > 0).then_some(Self { database, holder, lease }))
    }

    /// Runs for ever. A turn that is lost shows at its next write.
    pub async fn keep<T>(&self) -> T {
        loop {
            tokio::time::sleep(self.lease / 3).await;
            let renewal =
                sql("UPDATE feed SET due_at = (SELECT now FROM clock) + $2 WHERE holder = $1");
            _ = renewal.bind(&self.holder).bind(millis(self.lease)).execute(self.database).await;
        }
    }

    pub async fn imported(&self) -> Result<Option<String>> {
        sql("SELECT imported FROM feed").value(self.database).await
    }

    /// Fails if the turn is lost, and then has the next refresh import whatever it finds: this
    /// server may have stored an older version over a newer one.
    pub async fn set_imported(&self, version: Option<String>) -> Result<()> {
        let update =
            sql("UPDATE feed SET imported = CASE WHEN holder = $1 THEN $2 END RETURNING holder");
        let mut transaction = self.database.write().await?;
        let holder: Option<String> =
            update.bind(&self.holder).bind(version).value(&mut transaction).await?;
        transaction.commit().await?;
        ensure!(holder.as_ref() == Some(&self.holder), "another server has taken over the refresh");
        Ok(())
    }

    pub async fn end(self, problem: Option<&str>, pause: Duration) -> Result<()> {
        let end = sql(
            "UPDATE feed SET holder = NULL, problem = $2, due_at = (SELECT now FROM clock) + $3
            WHERE holder = $1",
        );
        end.bind(&self.holder)
            .bind(problem)
            .bind(millis(pause))
            .execute(self.database)
            .await
            .map(drop)
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().min(1 << 60) as i64
}
