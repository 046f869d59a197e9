//! Keeps clean-up from the objects of a generation that is being fetched.

use std::time::Duration;

use anyhow::Result;

use crate::error::api_bail;
use crate::store::{Database, sql};

const PIN_MILLIS: i64 = 60_000;
const RENEW_PIN_EVERY: Duration = Duration::from_secs(5);

/// A pin is taken under the write lock, so either before its generation is forgotten or never.
pub async fn during(
    database: &Database,
    id: i64,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let (mut transaction, pin) =
        (database.write().await?, format!("{:032x}", rand::random::<u128>()));
    let taking = sql(
        "INSERT INTO pins (id, generation, until) SELECT $1, id, now + $3 FROM generations, clock WHERE id = $2",
    );
    if taking.bind(&pin).bind(id).bind(PIN_MILLIS).execute(&mut transaction).await? == 0 {
        api_bail!(NotFound, "it is no longer kept");
    }
    transaction.commit().await?;
    let renewing = async {
        loop {
            tokio::time::sleep(RENEW_PIN_EVERY).await;
            let renewal = sql("UPDATE pins SET until = (SELECT now FROM clock) + $2 WHERE id = $1");
            // While the database is away, nothing cleans up either.
            _ = renewal.bind(&pin).bind(PIN_MILLIS).execute(database).await;
        }
    };
    let outcome = tokio::select! { outcome = work => outcome, never = renewing => never };
    _ = sql("DELETE FROM pins WHERE id = $1").bind(&pin).execute(database).await;
    outcome
}
