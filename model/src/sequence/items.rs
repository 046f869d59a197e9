//! The items that have events: their own rows of weights, and drawing them as negatives.

use std::path::Path;

use rand::prelude::*;

use super::dataset::Dataset;
use super::weights::{Random, WIDTH, fill_uniformly};
use crate::mapping::Scratch;
use crate::{Error, Result};

/// How many items tell the usual length of a content vector.
const LENGTH_SAMPLE: usize = 1000;
/// The length of a new own row, if the item has no content to start from.
const START_LENGTH: f32 = 0.1;

/// An item with events has a *slot*, which is its position among those items.
pub struct Items<'a> {
    pub data: &'a dyn Dataset,
    /// By row: the slot plus 1, or 0.
    slots: Scratch<u32>,
    /// By slot.
    pub rows: Scratch<u32>,
    /// By slot: the sum of the roots of the counts, up to and with it.
    cumulative: Scratch<f64>,
    /// The likes that follow another, and so can be predicted.
    pub events: u64,
}

/// The trained part of the items, by slot.
pub struct OwnRows {
    pub vectors: Scratch<[f32; WIDTH]>,
    /// The sum of the squares of all of a row's gradients so far.
    pub squares: Scratch<f32>,
}

/// An item of a sample, and the logarithm of how many items it stands for.
#[derive(Clone, Copy)]
pub struct Negative {
    pub row: u32,
    pub log_weight: f32,
}

impl<'a> Items<'a> {
    pub fn count(data: &'a dyn Dataset, folder: &Path) -> Result<Self> {
        let (mut counts, mut events) = (Scratch::<u32>::zeros(folder, data.items() as usize)?, 0);
        for likes in (0..data.users()).map(|user| data.likes(user)) {
            // A single like teaches nothing but would push its item down as a negative.
            for &row in likes.iter().filter(|_| likes.len() > 1) {
                let count = counts.get_mut(row as usize).ok_or_else(|| no_such_row(data, row))?;
                *count = count.saturating_add(1);
            }
            events += likes.len().saturating_sub(1) as u64;
        }
        let liked = counts.iter().filter(|&&count| count > 0).count();
        let (mut rows, mut cumulative) =
            (Scratch::zeros(folder, liked)?, Scratch::zeros(folder, liked)?);
        let (mut slots, mut total) = (counts, 0.0);
        let counted = (0..).zip(slots.iter_mut()).filter(|(_, count)| **count > 0);
        for (slot, (row, count)) in counted.enumerate() {
            total += f64::from(*count).sqrt();
            (rows[slot], cumulative[slot], *count) = (row, total, slot as u32 + 1);
        }
        let items = Self { data, slots, rows, cumulative, events };
        items.rows.iter().try_for_each(|&row| items.check(row))?;
        Ok(items)
    }

    /// Whether the row exists, and its content has the right width.
    pub fn check(&self, row: u32) -> Result<()> {
        if row >= self.data.items() {
            return Err(no_such_row(self.data, row));
        }
        let width = self.data.content_width();
        match self.content(row).map(<[f32]>::len) {
            Some(found) if found != width => Err(Error::Request(format!(
                "the content vector of row {row} has width {found}, not {width}"
            ))),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub fn slot(&self, row: u32) -> Option<usize> {
        (*self.slots.get(row as usize)? as usize).checked_sub(1)
    }

    pub fn content(&self, row: u32) -> Option<&'a [f32]> {
        self.data.content(row).filter(|_| self.data.content_width() > 0)
    }

    pub fn has_vector(&self, row: u32) -> bool {
        self.slot(row).is_some() || self.content(row).is_some()
    }

    /// The root mean square of the content vectors' lengths, or 1 if there are none.
    pub fn content_length(&self) -> f32 {
        let spread = self.rows.iter().step_by(self.rows.len() / LENGTH_SAMPLE + 1);
        let (mut squares, mut count) = (0.0, 0.0);
        for content in spread.filter_map(|&row| self.content(row)) {
            squares += content.iter().map(|x| x * x).sum::<f32>();
            count += 1.0;
        }
        Some((squares / count).sqrt()).filter(|length| length.is_normal()).unwrap_or(1.0)
    }

    /// The root of the number of the item's events.
    pub fn root_of_count(&self, slot: usize) -> f64 {
        self.cumulative[slot] - slot.checked_sub(1).map_or(0.0, |before| self.cumulative[before])
    }

    /// At most `draws` items, each once and in the order of their rows. If there are more, they are
    /// drawn by the root of their counts, one from each of `draws` equal parts of the total.
    pub fn sample(&self, draws: usize, random: &mut Random, sample: &mut Vec<Negative>) {
        sample.clear();
        if self.rows.len() <= draws {
            return sample.extend(self.rows.iter().map(|&row| Negative { row, log_weight: 0.0 }));
        }
        let (part, mut slot) = (self.cumulative[self.rows.len() - 1] / draws as f64, 0);
        for draw in 0..draws {
            let point = (draw as f64 + random.random::<f64>()) * part;
            slot += self.cumulative[slot..self.rows.len() - 1].partition_point(|&sum| sum <= point);
            let (row, weight) = (self.rows[slot], (part / self.root_of_count(slot)) as f32);
            match sample.last_mut().filter(|last| last.row == row) {
                Some(last) => last.log_weight = (last.log_weight.exp() + weight).ln(),
                None => sample.push(Negative { row, log_weight: weight.ln() }),
            }
        }
    }
}

impl OwnRows {
    pub fn zeros(items: &Items, folder: &Path) -> Result<Self> {
        let count = items.rows.len();
        Ok(Self {
            vectors: Scratch::zeros(folder, count)?,
            squares: Scratch::zeros(folder, count)?,
        })
    }

    /// An item with content starts from that alone. The others need a direction.
    pub fn start(&mut self, items: &Items, random: &mut Random) {
        for (vector, &row) in self.vectors.iter_mut().zip(items.rows.iter()) {
            if items.content(row).is_none() {
                fill_uniformly(vector, START_LENGTH * (3.0 / WIDTH as f32).sqrt(), random);
            }
        }
    }
}

fn no_such_row(data: &dyn Dataset, row: u32) -> Error {
    Error::Request(format!("an event has row {row}, but there are {} items", data.items()))
}
