//! A set of rows, at one bit a row. It grows as rows are inserted.

use fixedbitset::FixedBitSet;
use nextup_index::RowFilter;

#[derive(Clone, Debug, Default)]
pub struct RowSet(FixedBitSet);

impl RowSet {
    /// The rows from 0 up to `rows`.
    pub fn first(rows: u32) -> Self {
        // `insert_range` alone takes ten times as long.
        let (rows, block) = (rows as usize, usize::BITS as usize);
        let full_blocks = std::iter::repeat_n(usize::MAX, rows / block);
        let mut bits = FixedBitSet::with_capacity_and_blocks(rows, full_blocks);
        bits.insert_range(rows / block * block..);
        Self(bits)
    }

    /// The rows of the lists that are under `rows`.
    pub fn among<'a>(rows: u32, lists: impl Iterator<Item = &'a [u32]>) -> Self {
        let mut bits = FixedBitSet::with_capacity(rows as usize);
        lists.flatten().filter(|&&row| row < rows).for_each(|&row| bits.insert(row as usize));
        Self(bits)
    }

    /// The most that a set of so many rows takes.
    pub fn bytes_for(rows: u32) -> u64 {
        u64::from(rows) / 8 + 64
    }

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        self.0.contains(row as usize)
    }

    #[inline]
    pub fn insert(&mut self, row: u32) {
        self.0.grow_and_insert(row as usize);
    }

    /// Makes room for the rows under `rows`, so that inserting them copies nothing.
    pub fn grow(&mut self, rows: u32) {
        self.0.grow(rows as usize);
    }

    #[inline]
    pub fn remove(&mut self, row: u32) {
        if self.contains(row) {
            self.0.remove(row as usize);
        }
    }

    pub fn set(&mut self, row: u32, member: bool) {
        if member { self.insert(row) } else { self.remove(row) }
    }

    pub fn count(&self) -> usize {
        // `count_ones` masks every block, and takes four times as long.
        self.0.as_slice().iter().map(|block| block.count_ones() as usize).sum()
    }

    pub fn and(mut self, other: &Self) -> Self {
        self.0.intersect_with(&other.0);
        self
    }

    pub fn or(mut self, other: &Self) -> Self {
        self.0.union_with(&other.0);
        self
    }

    pub fn without(mut self, other: &Self) -> Self {
        self.0.difference_with(&other.0);
        self
    }

    /// Without the rows of these blocks of bits. `first` is the number of the first block.
    pub(super) fn without_blocks(mut self, first: usize, blocks: &[usize]) -> Self {
        let own = self.0.as_mut_slice().iter_mut().skip(first);
        own.zip(blocks).for_each(|(own, other)| *own &= !other);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u32> {
        self.0.ones().map(|row| row as u32)
    }
}

impl RowFilter for &RowSet {
    #[inline]
    fn passes(&self, row: u32) -> bool {
        self.contains(row)
    }

    fn share(&self, rows: u32) -> f64 {
        (self.count() as f64 / f64::from(rows)).min(1.0)
    }

    #[inline]
    fn may_pass(&self, start: u32, _: u32) -> usize {
        self.0.as_slice().get((start / usize::BITS) as usize).copied().unwrap_or(0)
    }
}

impl FromIterator<u32> for RowSet {
    fn from_iter<I: IntoIterator<Item = u32>>(rows: I) -> Self {
        let mut set = Self::default();
        rows.into_iter().for_each(|row| set.insert(row));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_of_different_lengths_combine_and_growing_adds_no_row() {
        let (mut first, far) = (RowSet::first(3), RowSet::from_iter([1, 700]));
        let rows = |set: RowSet| Vec::from_iter(set.iter());
        assert_eq!(rows(first.clone().or(&far)), [0, 1, 2, 700]);
        assert_eq!(rows(far.clone().and(&first)), [1]);
        assert_eq!(rows(far.without(&first)), [700]);
        assert!([0, 64, 65].iter().all(|&rows| RowSet::first(rows).iter().eq(0..rows)));
        first.remove(900);
        first.insert(40);
        assert_eq!((first.count(), rows(first)), (4, vec![0, 1, 2, 40]));
    }
}
