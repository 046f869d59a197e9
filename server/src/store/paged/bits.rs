//! A set of rows, at one bit a row.

use anyhow::Result;

use super::array::PagedArray;
use crate::store::row_set::RowSet;
use crate::store::scratch::Scratch;

#[derive(Clone)]
pub struct PagedBits(PagedArray<usize>);

impl PagedBits {
    pub fn new(scratch: &Scratch) -> Self {
        Self(PagedArray::new(scratch))
    }

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        self.0.get((row / usize::BITS) as usize) >> (row % usize::BITS) & 1 == 1
    }

    pub fn set(&mut self, row: u32, is_member: bool) -> Result<()> {
        if self.contains(row) != is_member {
            *self.0.get_mut((row / usize::BITS) as usize)? ^= 1 << (row % usize::BITS);
        }
        Ok(())
    }

    /// The rows under `rows` that are not in the set.
    pub fn complement(&self, rows: u32) -> RowSet {
        let parts = self.0.parts(0..rows.div_ceil(usize::BITS) as usize);
        parts.fold(RowSet::first(rows), |others, (first, blocks)| {
            others.without_blocks(first, blocks)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_complement_has_all_other_rows_also_past_pages_that_were_never_written() {
        let folder = tempfile::tempdir().unwrap();
        let mut bits = PagedBits::new(&Scratch::new(folder.path(), 0));
        [3, 64, 70_000, 70_001, 70_003].iter().for_each(|&row| bits.set(row, true).unwrap());
        bits.set(70_000, false).unwrap();
        let expected = (0..70_003).filter(|row| ![3, 64, 70_001].contains(row));
        assert!(bits.complement(70_003).iter().eq(expected));
    }
}
