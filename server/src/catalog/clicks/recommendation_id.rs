//! A recommendation's id holds its day, placement and generation, so responses need not be stored.

use std::collections::BTreeMap;

use anyhow::Result;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::catalog::events::write::ROWS_PER_STATEMENT;
use crate::store::{Transaction, now_millis, sql};

/// A response counts as clicked if that happens within so many days.
pub(super) const DAYS_TO_CLICK: i64 = 30;
const FIELD: u128 = 0xff_ffff;

/// What served and clicked responses are counted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CountKey {
    pub day: i64,
    /// A 24-bit hash of the placement's name.
    pub code: i64,
    pub generation: i64,
}

impl CountKey {
    /// 32 hexadecimal digits: 4 of the day, 6 each of the code and the generation, 12 at random and
    /// 4 of a checksum, which rules out the ids of other installations.
    pub fn new_id(self, installation: &str) -> String {
        let fields =
            (self.day as u128) << 48 | (self.code as u128) << 24 | self.generation as u128 & FIELD;
        let body = fields << 48 | u128::from(rand::random::<u64>() >> 16);
        format!("{:032x}", body << 16 | check(body, installation))
    }

    fn of_id(id: &str, installation: &str) -> Option<Self> {
        let number =
            u128::from_str_radix(id, 16).ok().filter(|number| format!("{number:032x}") == id)?;
        let field = |shift: u32| (number >> shift & FIELD) as i64;
        (number & 0xffff == check(number >> 16, installation)).then(|| Self {
            day: field(112),
            code: field(88),
            generation: field(64),
        })
    }

    pub async fn add(self, transaction: &mut Transaction, served: i64, clicked: i64) -> Result<()> {
        let sum = sql("INSERT INTO placement_counts (day, code, generation, served, clicked)
            VALUES ($1, $2, $3, $4, $5) ON CONFLICT (day, code, generation) DO UPDATE
            SET served = placement_counts.served + $4, clicked = placement_counts.clicked + $5");
        let sum = sum.bind(self.day).bind(self.code).bind(self.generation);
        sum.bind(served).bind(clicked).execute(transaction).await.map(drop)
    }
}

fn check(body: u128, installation: &str) -> u128 {
    u128::from(xxh3_64_with_seed(&body.to_le_bytes(), xxh3_64(installation.as_bytes())) as u16)
}

pub(super) fn today() -> i64 {
    now_millis() / 86_400_000
}

/// Counts each response once, however many events name it.
pub(in crate::catalog) async fn credit(
    transaction: &mut Transaction,
    installation: &str,
    ids: &[&str],
) -> Result<()> {
    // Another machine's clock may be a little ahead.
    let days = today() - DAYS_TO_CLICK..=today() + 1;
    let key = |id: &str| CountKey::of_id(id, installation).filter(|key| days.contains(&key.day));
    let ours = Vec::from_iter(ids.iter().copied().filter(|id| key(id).is_some()));
    let mut clicked = BTreeMap::<CountKey, i64>::new();
    for ids in ours.chunks(ROWS_PER_STATEMENT) {
        let new = sql("INSERT INTO clicks (recommendation_id) VALUES")
            .rows(ids.iter().map(|&id| [id.into()]));
        let new =
            new.push(" ON CONFLICT DO NOTHING RETURNING recommendation_id").kept_if(ids.len() == 1);
        for key in new.values::<String>(&mut *transaction).await?.iter().filter_map(|id| key(id)) {
            *clicked.entry(key).or_default() += 1;
        }
    }
    for (key, count) in clicked {
        key.add(transaction, 0, count).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_gives_its_key_back_only_to_its_own_installation_and_only_as_it_was_written() {
        let key = CountKey { day: 20_813, code: 0xff_fffe, generation: 70_000 };
        let ids = [(); 8].map(|()| key.new_id("ours"));
        assert!(ids.iter().all(|id| CountKey::of_id(id, "ours") == Some(key)));
        assert!(ids.iter().any(|id| CountKey::of_id(id, "theirs").is_none()));
        for other in [ids[0].to_uppercase(), format!("+{}", ids[0]), ids[0][1..].into(), "é".into()]
        {
            assert_eq!(CountKey::of_id(&other, "ours"), None);
        }
    }
}
