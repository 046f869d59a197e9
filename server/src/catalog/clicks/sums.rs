//! The sums of responses, clicks and purchases by day, placement and generation.

use std::collections::BTreeMap;

use anyhow::Result;
use xxhash_rust::xxh3::xxh3_64;

use crate::store::{Transaction, now_millis, sql};

pub const DAYS_ON_RECORD: u32 = 90;
pub const DAY_MILLIS: i64 = 86_400_000;
/// The code and the name of the requests that name no placement.
pub const UNNAMED: (i64, &str) = (0, "(none)");
/// The same for the names past the limit.
pub const OVERFLOW: (i64, &str) = (1, "(other)");

/// Whatever comes of a response counts on the day that it was served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CountKey {
    pub day: i64,
    /// A 24-bit hash of the placement's name.
    pub code: i64,
    pub generation: i64,
}

#[derive(Default)]
pub struct Sums {
    pub served: i64,
    pub clicked: i64,
    pub purchases: i64,
    pub revenue: f64,
}

pub fn code_of(placement: &str) -> i64 {
    (xxh3_64(placement.as_bytes()) >> 40).max(2) as i64
}

pub fn today() -> i64 {
    now_millis() / DAY_MILLIS
}

pub fn first_day_on_record() -> i64 {
    today() - i64::from(DAYS_ON_RECORD) + 1
}

pub async fn add(transaction: &mut Transaction, more: BTreeMap<CountKey, Sums>) -> Result<()> {
    for (key, Sums { served, clicked, purchases, revenue }) in more {
        let sum = sql("INSERT INTO placement_counts AS sums
            (day, code, generation, served, clicked, purchases, revenue)
            VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (day, code, generation) DO UPDATE
            SET served = sums.served + $4, clicked = sums.clicked + $5,
                purchases = sums.purchases + $6, revenue = sums.revenue + $7");
        let sum = sum.bind(key.day).bind(key.code).bind(key.generation).bind(served).bind(clicked);
        sum.bind(purchases).bind(revenue).execute(&mut *transaction).await?;
    }
    Ok(())
}
