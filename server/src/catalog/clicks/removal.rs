//! Takes users out of the counts: at an erasure, at a merge, and when their time is up.

use anyhow::Result;
use jiff::Timestamp;

use super::experiment_users::{ExperimentUsers, Outcome, Split};
use super::placement_users::PlacementUsers;
use super::recommendation_id::DAYS_TO_CLICK;
use super::sums::{DAY_MILLIS, first_day_on_record, today};
use crate::catalog::user_hash::UserHash;
use crate::store::{Database, Transaction, sql};

/// Other writers wait for one transaction.
const ROWS_AT_ONCE: i64 = 2000;

/// Gives all that is counted of a user to `heir`, or else removes it.
pub async fn take_user(
    transaction: &mut Transaction,
    user: &str,
    heir: Option<&str>,
) -> Result<()> {
    let (user, heir) = (UserHash::of(user).key(), heir.map(|heir| UserHash::of(heir).key()));
    let both = Vec::from_iter(heir.into_iter().chain([user]));

    let codes = sql("SELECT code FROM placement_users WHERE user_key = $1").bind(user);
    let codes: Vec<i64> = codes.values(&mut *transaction).await?;
    let keys =
        Vec::from_iter(both.iter().flat_map(|&user| codes.iter().map(move |&code| (user, code))));
    let mut users = PlacementUsers::read(transaction, keys).await?;
    for code in codes {
        let days = users.take((user, code));
        heir.into_iter().for_each(|heir| users.add((heir, code), days));
    }
    users.write(transaction).await?;

    let running = Split::of_running(transaction).await?;
    let keys = running.iter().flat_map(|split| both.iter().map(|&user| (split.experiment, user)));
    let mut users = ExperimentUsers::read(transaction, Vec::from_iter(keys)).await?;
    for split in running {
        // A visitor with no row may have been served a moment ago, by another replica.
        let (arm, outcome) =
            users.take((split.experiment, user)).unwrap_or((split.draw(user), Outcome::default()));
        heir.into_iter().for_each(|heir| users.add((split.experiment, heir), arm, outcome));
    }
    users.write(transaction).await?;

    let stopped = sql("SELECT id FROM experiments WHERE has_users AND stopped_at IS NOT NULL");
    for id in stopped.values::<i64>(&mut *transaction).await? {
        let delete = sql("DELETE FROM experiment_users WHERE experiment = $1 AND user_key = $2");
        delete.bind(id).bind(user).execute(&mut *transaction).await?;
    }
    Ok(())
}

/// Removes the users whose last day with a placement ended before `cutoff`.
pub async fn expire_users(database: &Database, cutoff: Timestamp) -> Result<()> {
    while forget_users_before(database, cutoff.as_millisecond().div_euclid(DAY_MILLIS)).await? {
        database.give_way().await;
    }
    Ok(())
}

/// Removes some of what is past its time. True if more may be left.
pub async fn forget_old(database: &Database) -> Result<bool> {
    let has_more_users = forget_users_before(database, first_day_on_record()).await?;
    Ok(has_more_users | forget_counts(database).await? | forget_users_of_stopped(database).await?)
}

async fn forget_users_before(database: &Database, day: i64) -> Result<bool> {
    let old =
        || sql("SELECT user_key, code FROM placement_users WHERE last_day < $1 LIMIT $2").bind(day);
    if old().bind(1_i64).all::<(i64, i64)>(database).await?.is_empty() {
        return Ok(false);
    }
    let mut transaction = database.write().await?;
    let keys: Vec<(i64, i64)> = old().bind(ROWS_AT_ONCE).all(&mut transaction).await?;
    let mut users = PlacementUsers::read(&mut transaction, keys.clone()).await?;
    keys.into_iter().for_each(|key| _ = users.take(key));
    users.write(&mut transaction).await?;
    transaction.commit().await.map(|()| true)
}

async fn forget_counts(database: &Database) -> Result<bool> {
    let (day, first_click) =
        (first_day_on_record(), format!("{:04x}", today() - i64::from(DAYS_TO_CLICK) - 1));
    let has_old = sql("SELECT EXISTS (SELECT 1 FROM placement_counts WHERE day < $1)
        OR EXISTS (SELECT 1 FROM clicks WHERE recommendation_id < $2)");
    if !has_old.bind(day).bind(&first_click).value::<bool>(database).await? {
        return Ok(false);
    }
    let mut transaction = database.write().await?;
    for old in [
        "DELETE FROM placement_counts WHERE day < $1",
        "DELETE FROM placement_user_counts WHERE day < $1",
        "DELETE FROM placements WHERE last_day < $1",
    ] {
        sql(old).bind(day).execute(&mut transaction).await?;
    }
    let clicks = sql("DELETE FROM clicks WHERE recommendation_id IN
        (SELECT recommendation_id FROM clicks WHERE recommendation_id < $1 LIMIT $2)");
    clicks.bind(&first_click).bind(ROWS_AT_ONCE).execute(&mut transaction).await?;
    transaction.commit().await.map(|()| true)
}

/// The sums of an experiment that has stopped stay, until it is deleted.
async fn forget_users_of_stopped(database: &Database) -> Result<bool> {
    let stopped = sql("SELECT id FROM experiments
        WHERE stopped_at IS NOT NULL AND (has_users OR name IS NULL) LIMIT 1");
    let Some((id,)): Option<(i64,)> = stopped.optional(database).await? else { return Ok(false) };
    let mut transaction = database.write().await?;
    // With `IN`, PostgreSQL may read all of the experiment's users for each batch.
    let users = sql("DELETE FROM experiment_users WHERE experiment = $1 AND user_key <= (
        SELECT MAX(user_key) FROM (SELECT user_key FROM experiment_users
            WHERE experiment = $1 ORDER BY user_key LIMIT $2) AS first)");
    if users.bind(id).bind(ROWS_AT_ONCE).execute(&mut transaction).await? == 0 {
        for last_step in [
            "UPDATE experiments SET has_users = FALSE WHERE id = $1",
            "DELETE FROM experiment_arms
                WHERE experiment IN (SELECT id FROM experiments WHERE id = $1 AND name IS NULL)",
            "DELETE FROM experiments WHERE id = $1 AND name IS NULL",
        ] {
            sql(last_step).bind(id).execute(&mut transaction).await?;
        }
    }
    transaction.commit().await.map(|()| true)
}
