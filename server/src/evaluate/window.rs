//! A baseline: the items with the most likes in the last hour or day.

use std::path::Path;

use anyhow::Result;
use nextup_index::mapped::MappedMut;

use crate::behavior::TimedLike;

pub struct MostLiked<'a> {
    /// In milliseconds.
    span: i64,
    /// From the oldest one that still counts.
    likes: &'a [TimedLike],
    counted: usize,
    /// Each row with its count, the highest first.
    order: MappedMut<[u32; 2]>,
    /// By row, where it is in `order`.
    places: MappedMut<u32>,
}

impl<'a> MostLiked<'a> {
    pub fn new(folder: &Path, rows: u32, span: i64, likes: &'a [TimedLike]) -> Result<Self> {
        let mut order = MappedMut::scratch(folder, rows as usize)?;
        let mut places = MappedMut::scratch(folder, rows as usize)?;
        for row in 0..rows {
            (order[row as usize], places[row as usize]) = ([row, 0], row);
        }
        Ok(Self { span, likes, counted: 0, order, places })
    }

    /// Drops the likes that are too old by the time of the next.
    pub fn expire(&mut self) {
        let Some(now) = self.likes.get(self.counted).map(|next| next.time) else { return };
        while self.likes[0].time <= now - self.span {
            let (row, count) = (self.likes[0].row, self.count(self.likes[0].row));
            self.set(row, self.order.partition_point(|&[_, other]| other >= count) - 1, count - 1);
            (self.likes, self.counted) = (&self.likes[1..], self.counted - 1);
        }
    }

    pub fn count_next(&mut self) {
        let Some(&TimedLike { row, .. }) = self.likes.get(self.counted) else { return };
        let count = self.count(row);
        self.set(row, self.order.partition_point(|&[_, other]| other > count), count + 1);
        self.counted += 1;
    }

    /// The best first.
    pub fn rows(&self) -> impl Iterator<Item = u32> {
        self.order.iter().take_while(|&&[_, count]| count > 0).map(|&[row, _]| row)
    }

    fn count(&self, row: u32) -> u32 {
        self.order[self.places[row as usize] as usize][1]
    }

    /// Swaps the row with the one at `place`, which is at an end of those with its old count.
    fn set(&mut self, row: u32, place: usize, count: u32) {
        let (old, other) = (self.places[row as usize], self.order[place]);
        (self.order[old as usize], self.places[other[0] as usize]) = (other, old);
        (self.order[place], self.places[row as usize]) = ([row, count], place as u32);
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use rand::prelude::*;

    use super::*;

    #[test]
    fn it_agrees_with_counting_the_window_afresh() {
        let (mut rng, folder) = (StdRng::seed_from_u64(1), tempfile::tempdir().unwrap());
        let mut likes = [TimedLike::zeroed(); 300];
        for (at, like) in (0..).zip(&mut likes) {
            (like.time, like.row) = (at / 2 + at / 100 * 50, rng.random_range(0..8));
        }
        let mut list = MostLiked::new(folder.path(), 8, 10, &likes).unwrap();
        for (at, next) in likes.iter().enumerate() {
            list.expire();
            let window =
                Vec::from_iter(likes[..at].iter().filter(|like| like.time > next.time - 10));
            let counts =
                list.rows().map(|row| window.iter().filter(|like| like.row == row).count());
            let counts = Vec::from_iter(counts);
            assert!(counts.is_sorted_by(|a, b| a >= b) && !counts.contains(&0));
            assert_eq!(counts.iter().sum::<usize>(), window.len());
            list.count_next();
        }
    }
}
