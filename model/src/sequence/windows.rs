//! Cuts histories into windows that the model can read, and shuffles them.

use std::path::Path;

use rand::prelude::*;

use super::dataset::Dataset;
use super::weights::{HISTORY, Random};
use crate::Result;
use crate::mapping::Scratch;

/// So many likes before a window still count as seen.
pub const MOST_SEEN: usize = 1000;

/// Each of `likes` but the first is predicted from those before it.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub earlier: &'a [u32],
    pub likes: &'a [u32],
}

pub struct Windows<'a> {
    data: &'a dyn Dataset,
    /// Each one's user, and its first and last like.
    spans: Scratch<[usize; 3]>,
    count: usize,
}

impl<'a> Window<'a> {
    pub fn inputs(self) -> &'a [u32] {
        &self.likes[..self.likes.len() - 1]
    }

    pub fn targets(self) -> &'a [u32] {
        &self.likes[1..]
    }
}

impl<'a> Windows<'a> {
    pub fn new(data: &'a dyn Dataset, folder: &Path) -> Result<Self> {
        let most = (0..data.users()).map(|user| match data.likes(user).len().saturating_sub(1) {
            events @ ..=HISTORY => events.min(1),
            events => events.div_ceil(HISTORY) + 1,
        });
        Ok(Self { data, spans: Scratch::zeros(folder, most.sum())?, count: 0 })
    }

    /// A long history is cut in new places each time.
    pub fn shuffle(&mut self, random: &mut Random) {
        self.count = 0;
        for user in 0..self.data.users() {
            let last = self.data.likes(user).len().saturating_sub(1);
            let first_length = if last > HISTORY { random.random_range(1..=HISTORY) } else { last };
            let (mut start, mut end) = (0, first_length);
            while start < last {
                self.spans[self.count] = [user, start, end];
                self.count += 1;
                (start, end) = (end, last.min(end + HISTORY));
            }
        }
        self.spans[..self.count].shuffle(random);
    }

    pub fn iter(&self) -> impl Iterator<Item = Window<'a>> {
        self.spans[..self.count].iter().map(|&[user, start, end]| {
            let likes = self.data.likes(user);
            let earlier = &likes[start.saturating_sub(MOST_SEEN)..start];
            Window { earlier, likes: &likes[start..=end] }
        })
    }
}
