//! A response's id holds all that an event needs to be credited to it, so responses are not stored.
//!
//! docs/reference/formats.md has the layout.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::experiment_users::ArmId;
use super::sums::{CountKey, today};
use crate::catalog::user_hash::UserKey;

/// An event that names a response counts if it arrives within so many days.
pub const DAYS_TO_CLICK: u32 = 30;
const HEAD_DIGITS: usize = 32;
const FIELD: u128 = 0xff_ffff;
/// With 16 bits set for each, the Bloom filter takes one other item in 100,000 for its own.
const BYTES_AN_ITEM: usize = 3;
const BITS_SET: u64 = 16;
const MOST_FILTER_BYTES: usize = 1001 * BYTES_AN_ITEM;

#[derive(Debug, PartialEq)]
pub struct ResponseId {
    pub key: CountKey,
    /// 48 random bits. They salt the rest, so that two ids of one user have nothing in common.
    nonce: u64,
    /// 0 if the request named no user.
    user_tag: u32,
    pub arm: Option<ArmId>,
    /// A Bloom filter. The ids that format 1 gave out have none.
    items: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Mark {
    Shown,
    Explored,
}

impl ResponseId {
    /// Each item comes with whether exploring chose it.
    pub fn new(
        key: CountKey,
        user: Option<UserKey>,
        arm: Option<ArmId>,
        items: &[(&str, bool)],
    ) -> Self {
        let explored = items.iter().filter(|(_, is_explored)| *is_explored);
        let marks = (items.iter().map(|&(item, _)| (item, Mark::Shown)))
            .chain(explored.map(|&(item, _)| (item, Mark::Explored)));
        let bytes = ((marks.clone().count() + 1) * BYTES_AN_ITEM).min(MOST_FILTER_BYTES);
        let nonce = rand::random::<u64>() >> 16;
        let mut id = Self { key, nonce, user_tag: 0, arm, items: vec![0; bytes] };
        id.user_tag = user.map_or(0, |user| id.tag(user));
        for (item, mark) in marks {
            id.bits(item, mark).for_each(|bit| id.items[bit / 8] |= 1 << (bit % 8));
        }
        id
    }

    pub fn write(&self, installation: &str) -> String {
        let ArmId { experiment, arm } = self.arm.unwrap_or_default();
        let tail =
            [&self.user_tag.to_le_bytes()[..], &experiment.to_le_bytes(), &[arm], &self.items];
        let tail = BASE64_URL_SAFE_NO_PAD.encode(tail.concat());
        let CountKey { day, code, generation } = self.key;
        let fields = (day as u128) << 48 | (code as u128) << 24 | generation as u128 & FIELD;
        let body = fields << 48 | u128::from(self.nonce);
        format!("{:032x}{tail}", body << 16 | check(body, &tail, installation))
    }

    /// `None` unless it was served within so many days.
    pub fn read_recent(text: &str, installation: &str, days: u32) -> Option<Self> {
        // Another machine's clock may be a little ahead.
        let days = today() - i64::from(days)..=today() + 1;
        Self::read(text, installation).filter(|id| days.contains(&id.key.day))
    }

    /// `None` unless this installation wrote it so.
    fn read(text: &str, installation: &str) -> Option<Self> {
        let (head, tail) = text.split_at_checked(HEAD_DIGITS)?;
        let number = u128::from_str_radix(head, 16).ok()?;
        if format!("{number:032x}") != head
            || number & 0xffff != check(number >> 16, tail, installation)
        {
            return None;
        }
        let field = |shift: u32| (number >> shift & FIELD) as i64;
        let key = CountKey { day: field(112), code: field(88), generation: field(64) };
        let nonce = (number as u64) >> 16;
        if tail.is_empty() {
            return Some(Self { key, nonce, user_tag: 0, arm: None, items: Vec::new() });
        }
        let tail = BASE64_URL_SAFE_NO_PAD.decode(tail).ok()?;
        let (&user_tag, rest) = tail.split_first_chunk()?;
        let (&experiment, rest) = rest.split_first_chunk()?;
        let (&arm, items) = rest.split_first()?;
        let arm = Some(ArmId { experiment: u32::from_le_bytes(experiment), arm });
        let (user_tag, arm) = (u32::from_le_bytes(user_tag), arm.filter(|id| id.experiment != 0));
        Some(Self { key, nonce, user_tag, arm, items: items.to_vec() })
    }

    /// The part of a valid id that tells responses apart. It sorts by day, and says nothing of the user.
    pub fn head(text: &str) -> &str {
        text.get(..HEAD_DIGITS).unwrap_or(text)
    }

    pub fn has_user(&self) -> bool {
        self.user_tag != 0
    }

    pub fn is_for(&self, user: UserKey) -> bool {
        self.user_tag == self.tag(user)
    }

    pub fn showed(&self, item: &str) -> bool {
        self.items.is_empty() || self.has(item, Mark::Shown)
    }

    pub fn explored(&self, item: &str) -> bool {
        !self.items.is_empty() && self.has(item, Mark::Explored)
    }

    fn has(&self, item: &str, mark: Mark) -> bool {
        self.bits(item, mark).all(|bit| self.items[bit / 8] >> (bit % 8) & 1 == 1)
    }

    fn bits(&self, item: &str, mark: Mark) -> impl Iterator<Item = usize> + use<> {
        let hash = xxh3_64_with_seed(item.as_bytes(), self.nonce << 1 | mark as u64).to_le_bytes();
        let bits = self.items.len() as u128 * 8;
        (0..BITS_SET)
            .map(move |seed| ((u128::from(xxh3_64_with_seed(&hash, seed)) * bits) >> 64) as usize)
    }

    fn tag(&self, user: UserKey) -> u32 {
        xxh3_64_with_seed(&user.to_le_bytes(), self.nonce) as u32 | 1
    }
}

/// It rules out the ids of other installations, and those that were cut short.
fn check(body: u128, tail: &str, installation: &str) -> u128 {
    let text = [&body.to_le_bytes(), tail.as_bytes()].concat();
    u128::from(xxh3_64_with_seed(&text, xxh3_64(installation.as_bytes())) as u16)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::events::MAX_RESPONSE_ID_BYTES;

    const KEY: CountKey = CountKey { day: 20_813, code: 0xff_fffe, generation: 70_000 };

    #[test]
    fn an_id_is_read_only_by_its_own_installation_and_only_as_it_was_written() {
        let arm = Some(ArmId { experiment: u32::MAX, arm: 7 });
        let ids =
            [(); 8].map(|()| ResponseId::new(KEY, Some(5), arm, &[("a", false), ("b", true)]));
        for id in &ids {
            assert_eq!(ResponseId::read(&id.write("ours"), "ours").as_ref(), Some(id));
            assert!(id.is_for(5) && !id.is_for(6) && id.showed("a") && id.explored("b"));
        }
        let is_refused = |change: fn(String) -> String, installation| {
            ids.iter().any(|id| ResponseId::read(&change(id.write("ours")), installation).is_none())
        };
        assert!(is_refused(|id| id, "theirs") && is_refused(|id| id.to_uppercase(), "ours"));
        assert!(is_refused(|id| id[..32].into(), "ours") && is_refused(|_| "é".repeat(20), "ours"));
    }

    #[test]
    fn an_id_knows_its_items_from_others_at_any_size() {
        for size in [1, 10, 1000] {
            let names = Vec::from_iter((0..size).map(|n| n.to_string()));
            let items = Vec::from_iter(names.iter().map(|name| (name.as_str(), false)));
            let id = ResponseId::new(KEY, None, None, &items);
            assert!(names.iter().all(|name| id.showed(name)) && !id.has_user());
            let mistaken = (size..size + 20_000).filter(|n| id.showed(&n.to_string())).count();
            assert!(mistaken <= 8, "{mistaken} among {size}");
            assert!(id.write("ours").len() <= MAX_RESPONSE_ID_BYTES);
        }
    }

    #[test]
    fn an_id_of_format_1_counts_for_any_item() {
        let body = (20_813_u128 << 48 | 0xff_fffe << 24 | 70_000) << 48 | 0x1234;
        let sum = xxh3_64_with_seed(&body.to_le_bytes(), xxh3_64(b"ours")) as u16;
        let id = ResponseId::read(&format!("{body:028x}{sum:04x}"), "ours").unwrap();
        assert!(id.key == KEY && id.showed("any") && !id.explored("any") && id.arm.is_none());
    }
}
