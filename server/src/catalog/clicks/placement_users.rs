//! The days on which each user was served by a placement, and bought from it. The sums by day are
//! kept in step, so a report reads no user.

use std::collections::BTreeMap;

use anyhow::Result;

use super::sums::first_day_on_record;
use crate::catalog::events::write::ROWS_PER_STATEMENT;
use crate::catalog::user_hash::UserKey;
use crate::store::{Param, Transaction, sql};

/// A user, and a placement's code.
pub type Key = (UserKey, i64);

/// Bit n stands for n days before `last`.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Days {
    last: i64,
    served: u128,
    bought: u128,
}

/// Some rows, as they were read and as they are to be.
pub struct PlacementUsers(BTreeMap<Key, [Days; 2]>);

type StoredRow = (UserKey, i64, i64, Vec<u8>, Vec<u8>);
/// By day and code: the users, those whose last day it is, and the same of the buyers.
type DailySums = BTreeMap<(i64, i64), [i64; 4]>;

impl Days {
    /// A purchase counts once its user is known to have been served on that day.
    pub fn on(day: i64, is_served: bool, has_bought: bool) -> Self {
        Self { last: day, served: is_served.into(), bought: has_bought.into() }
    }

    fn union(self, other: Self) -> Self {
        let last = self.last.max(other.last);
        let [a, b] = [self, other].map(|days| {
            [days.served, days.bought].map(|bits| bits.unbounded_shl((last - days.last) as u32))
        });
        Self { last, served: a[0] | b[0], bought: a[1] | b[1] }
    }

    fn add_to(self, sums: &mut DailySums, code: i64, sign: i64) {
        for (column, bits) in [(0, self.served), (2, self.bought & self.served)] {
            let days = (0..u128::BITS - bits.leading_zeros()).filter(|n| bits >> n & 1 == 1);
            for (at, n) in days.enumerate() {
                let sum = sums.entry((self.last - i64::from(n), code)).or_default();
                sum[column] += sign;
                sum[column + 1] += sign * i64::from(at == 0);
            }
        }
    }
}

impl PlacementUsers {
    /// Only these rows can then be changed.
    pub async fn read(
        transaction: &mut Transaction,
        keys: impl IntoIterator<Item = Key>,
    ) -> Result<Self> {
        let mut rows = BTreeMap::from_iter(keys.into_iter().map(|key| (key, [Days::default(); 2])));
        for keys in Vec::from_iter(rows.keys().copied()).chunks(ROWS_PER_STATEMENT) {
            let stored = sql("SELECT user_key, code, last_day, served, bought FROM (VALUES")
                .rows(keys.iter().map(|&(user, code)| [user.into(), code.into()]))
                .push(") AS wanted CROSS JOIN placement_users")
                .push(" WHERE user_key = column1 AND code = column2")
                .kept_if([1, ROWS_PER_STATEMENT].contains(&keys.len()));
            let stored: Vec<StoredRow> = stored.all(&mut *transaction).await?;
            for (user, code, last, served, bought) in stored {
                let days = Days { last, served: bits_of(&served), bought: bits_of(&bought) };
                rows.insert((user, code), [days; 2]);
            }
        }
        Ok(Self(rows))
    }

    pub fn has(&self, key: Key) -> bool {
        self.0.get(&key).is_some_and(|[_, days]| *days != Days::default())
    }

    pub fn add(&mut self, key: Key, more: Days) {
        self.0.entry(key).and_modify(|[_, days]| *days = days.union(more));
    }

    pub fn take(&mut self, key: Key) -> Days {
        self.0.get_mut(&key).map(|[_, days]| std::mem::take(days)).unwrap_or_default()
    }

    pub async fn write(mut self, transaction: &mut Transaction) -> Result<()> {
        self.0.retain(|_, [before, after]| before != after);
        let mut sums = DailySums::new();
        for (&(_, code), [before, after]) in &self.0 {
            before.add_to(&mut sums, code, -1);
            after.add_to(&mut sums, code, 1);
        }
        let (gone, kept): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|(_, [_, days])| *days == Days::default());
        for (&(user, code), _) in gone {
            let delete = sql("DELETE FROM placement_users WHERE user_key = $1 AND code = $2");
            delete.bind(user).bind(code).execute(&mut *transaction).await?;
        }
        for rows in kept.chunks(ROWS_PER_STATEMENT) {
            let values =
                rows.iter().map(|&(&(user, code), &[_, Days { last, served, bought }])| {
                    [
                        Param::from(user),
                        code.into(),
                        last.into(),
                        bytes_of(served).into(),
                        bytes_of(bought).into(),
                    ]
                });
            (sql("INSERT INTO placement_users (user_key, code, last_day, served, bought) VALUES").rows(values))
                .push(" ON CONFLICT (user_key, code) DO UPDATE")
                .push(" SET last_day = excluded.last_day, served = excluded.served, bought = excluded.bought")
                .kept_if([1, ROWS_PER_STATEMENT].contains(&rows.len()))
                .execute(&mut *transaction)
                .await?;
        }
        sums.retain(|&(day, _), sum| *sum != [0; 4] && day >= first_day_on_record());
        for ((day, code), sum) in sums {
            let upsert = sql("INSERT INTO placement_user_counts AS sums
                (day, code, users, last_users, buyers, last_buyers) VALUES ($1, $2, $3, $4, $5, $6)
                ON CONFLICT (day, code) DO UPDATE
                SET users = sums.users + $3, last_users = sums.last_users + $4,
                    buyers = sums.buyers + $5, last_buyers = sums.last_buyers + $6");
            let upsert = sum.into_iter().fold(upsert.bind(day).bind(code), |sql, n| sql.bind(n));
            upsert.execute(&mut *transaction).await?;
        }
        Ok(())
    }
}

fn bits_of(bytes: &[u8]) -> u128 {
    u128::from_le_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)))
}

/// Most users come on a few days, so the zeros at the end are left off.
fn bytes_of(bits: u128) -> Vec<u8> {
    bits.to_le_bytes()[..(u128::BITS - bits.leading_zeros()).div_ceil(8) as usize].to_vec()
}
