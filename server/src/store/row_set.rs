//! A set of rows, at one bit a row.

#[derive(Clone, Debug, Default)]
pub struct RowSet {
    /// Rows past the last word are not in the set.
    words: Vec<u64>,
}

impl RowSet {
    /// The rows from 0 up to `rows`.
    pub fn first(rows: u32) -> Self {
        let mut words = vec![u64::MAX; rows.div_ceil(64) as usize];
        if let Some(last) = words.last_mut() {
            *last >>= (64 - rows % 64) % 64;
        }
        Self { words }
    }

    /// The rows of the lists that are under `rows`.
    pub fn among<'a>(rows: u32, lists: impl Iterator<Item = &'a [u32]>) -> Self {
        let mut words = vec![0u64; rows.div_ceil(64) as usize];
        for list in lists {
            for &row in list.iter().filter(|&&row| row < rows) {
                words[row as usize / 64] |= 1 << (row % 64);
            }
        }
        Self { words }
    }

    /// The most that a set of so many rows takes.
    pub fn bytes_for(rows: u32) -> u64 {
        u64::from(rows) / 8 + 64
    }

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        self.words.get(row as usize / 64).is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    #[inline]
    pub fn insert(&mut self, row: u32) {
        let at = row as usize / 64;
        if at >= self.words.len() {
            self.words.resize(at + 1, 0);
        }
        self.words[at] |= 1 << (row % 64);
    }

    #[inline]
    pub fn remove(&mut self, row: u32) {
        if let Some(word) = self.words.get_mut(row as usize / 64) {
            *word &= !(1 << (row % 64));
        }
    }

    pub fn set(&mut self, row: u32, member: bool) {
        if member { self.insert(row) } else { self.remove(row) }
    }

    pub fn count(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn and(mut self, other: &Self) -> Self {
        self.words.truncate(other.words.len());
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= other);
        self
    }

    pub fn or(mut self, other: &Self) -> Self {
        self.words.resize(self.words.len().max(other.words.len()), 0);
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word |= other);
        self
    }

    pub fn without(mut self, other: &Self) -> Self {
        self.words.iter_mut().zip(&other.words).for_each(|(word, other)| *word &= !other);
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.words).flat_map(|(at, &word): (u32, _)| {
            let rest = std::iter::successors(Some(word), |&word| Some(word & word.wrapping_sub(1)));
            rest.take_while(|&word| word != 0).map(move |word| at * 64 + word.trailing_zeros())
        })
    }
}

impl FromIterator<u32> for RowSet {
    fn from_iter<I: IntoIterator<Item = u32>>(rows: I) -> Self {
        let mut set = Self::default();
        rows.into_iter().for_each(|row| set.insert(row));
        set
    }
}
