//! Tells an imported refund from its purchase.
//!
//! A digest leaves out the value, so that a later import can fill it in or correct it. A refund that
//! carries its order's date thus has its purchase's digest, and needs an occurrence of its own.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::EventRow;
use super::write::ROWS_PER_STATEMENT;
use crate::store::{Param, Transaction, sql};

/// Where a digest has both, renumbers its rows: the first refund is the first stored refund, and so
/// on. The same goes for the purchases.
pub async fn number_apart(
    transaction: &mut Transaction,
    rows: impl Iterator<Item = &mut EventRow>,
) -> Result<()> {
    let mut rows = Vec::from_iter(rows.filter(|row| row.event.value.is_some()));
    let key = |row: &EventRow| (row.digest, row.occurrence, is_refund(row));
    rows.sort_unstable_by(|a, b| (&a.event.user, key(a)).cmp(&(&b.event.user, key(b))));
    let mut groups = Vec::from_iter(
        rows.chunk_by_mut(|a, b| (a.digest, &a.event.user) == (b.digest, &b.event.user)),
    );
    for groups in groups.chunks_mut(ROWS_PER_STATEMENT) {
        let wanted = (0u32..).zip(&*groups).map(|(at, rows)| {
            let refund = i64::from(is_refund(rows[0]));
            [Param::from(&rows[0].event.user), rows[0].digest.into(), refund.into(), at.into()]
        });
        let opposed = (sql("SELECT column4 FROM (VALUES").rows(wanted))
            .push(") AS wanted WHERE EXISTS (SELECT 1 FROM events WHERE user_id = column1")
            .push(" AND digest = column2 AND (value < 0) <> (column3 = 1))")
            .kept_if(groups.len() == ROWS_PER_STATEMENT);
        let opposed = BTreeSet::<i64>::from_iter(opposed.values(&mut *transaction).await?);
        for (at, rows) in (0..).zip(groups) {
            if opposed.contains(&at) || rows.iter().any(|row| is_refund(row) != is_refund(rows[0]))
            {
                renumber(transaction, rows).await?;
            }
        }
    }
    Ok(())
}

/// The rows have one user and one digest.
async fn renumber(transaction: &mut Transaction, rows: &mut [&mut EventRow]) -> Result<()> {
    let mut numbers = BTreeMap::new();
    for refund in [false, true] {
        let stored = sql("SELECT occurrence FROM events WHERE user_id = $1 AND digest = $2
            AND (value < 0) = ($3 = 1) ORDER BY occurrence LIMIT $4");
        let stored = stored.bind(&rows[0].event.user).bind(rows[0].digest);
        let stored = stored.bind(i64::from(refund)).bind(rows.len() as i64);
        let stored: Vec<i64> = stored.values(&mut *transaction).await?;
        let alike = rows.iter().filter(|row| is_refund(row) == refund);
        let given = BTreeSet::from_iter(alike.map(|row| (row.occurrence, refund)));
        numbers.extend(given.into_iter().zip(stored));
    }
    // The rest are new, or are stored events that have no value yet.
    let after = sql("SELECT COALESCE(MAX(occurrence) + 1, 0) FROM events
        WHERE user_id = $1 AND digest = $2 AND value IS NOT NULL");
    let mut next: i64 =
        after.bind(&rows[0].event.user).bind(rows[0].digest).value(transaction).await?;
    for row in rows {
        row.occurrence = *numbers.entry((row.occurrence, is_refund(row))).or_insert_with(|| {
            next += 1;
            next - 1
        });
    }
    Ok(())
}

pub fn is_refund_value(value: Option<f64>) -> bool {
    value.is_some_and(|value| value < 0.0)
}

fn is_refund(row: &EventRow) -> bool {
    is_refund_value(row.event.value)
}
