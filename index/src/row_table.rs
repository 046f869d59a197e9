//! A hash table of row numbers in a caller's slice, which may be a mapped file.
//!
//! Keys stay with the caller, who supplies their hash and says whether a row holds the key. The
//! layout is part of stored formats: linear probing from `hash * slots >> 64`, with `row + 1` in a
//! used slot and zero in a free one.

/// The number of slots for up to `rows` rows.
pub fn slots_for(rows: usize) -> usize {
    rows * 2 + 1
}

pub fn find(slots: &[u32], hash: u64, holds_key: impl FnMut(u32) -> bool) -> Option<u32> {
    slots[probe(slots, hash, holds_key)?].checked_sub(1)
}

/// Stores `row`, unless a row with the same key is stored already: then it returns that one.
pub fn insert(
    slots: &mut [u32],
    hash: u64,
    row: u32,
    holds_key: impl FnMut(u32) -> bool,
) -> Option<u32> {
    let slot = probe(slots, hash, holds_key).expect("`slots_for` leaves a free slot");
    let stored = slots[slot].checked_sub(1);
    if stored.is_none() {
        slots[slot] = row + 1;
    }
    stored
}

/// Every stored row, in the order of the hashes, give or take collisions.
pub fn rows(slots: &[u32]) -> impl Iterator<Item = u32> {
    slots.iter().filter_map(|slot| slot.checked_sub(1))
}

fn probe(slots: &[u32], hash: u64, mut holds_key: impl FnMut(u32) -> bool) -> Option<usize> {
    let start = ((u128::from(hash) * slots.len() as u128) >> 64) as usize;
    (start..slots.len()).chain(0..start).find(|&at| slots[at] == 0 || holds_key(slots[at] - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colliding_keys_wrap_around_and_stay_apart() {
        let keys = ["a", "b", "a", "c"];
        let mut slots = vec![0; slots_for(keys.len())];
        let holds = |key| move |row: u32| keys[row as usize] == key;

        let earlier: Vec<_> = (0..)
            .zip(keys)
            .map(|(row, key)| insert(&mut slots, u64::MAX, row, holds(key)))
            .collect();

        assert_eq!(earlier, [None, None, Some(0), None]);
        assert_eq!(find(&slots, u64::MAX, holds("c")), Some(3));
        assert_eq!(find(&slots, u64::MAX, holds("d")), None);
        assert_eq!(find(&[], 1, holds("a")), None);
    }
}
