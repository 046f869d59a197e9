//! The lexical index: finds items by their words, and compares them by the terms that they share.
//!
//! A tantivy index of each item's [`Document`] answers searches and `text`. The blend needs less
//! and has no time to spare, so it reads only each item's [`Sketch`], from flat files.

mod document;
mod fold;
mod index;
mod index_writer;
mod parts;
mod sketch;
mod sketches;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::Result;
pub use document::{Document, Pattern, PatternKind, QueryWord};
pub use index::WordIndex;
pub use index_writer::LEAST_WRITER_BYTES;
use index_writer::{MOST_WRITER_BYTES, WordIndexWriter, number_segments};
pub use parts::ItemParts;
use rayon::prelude::*;
pub use sketch::{Sketch, SketchQuery};
pub use sketches::Sketches;
use sketches::SketchesWriter;

use crate::catalog::{Item, TextFields};

/// For estimates: a row's sketch, its postings, and its part of the tables of terms.
pub const SKETCH_BYTES: u64 = size_of::<Sketch>() as u64 + 160;
/// For estimates: what the index takes for each byte of the items' JSON.
pub const INDEX_BYTES_PER_BYTE: u64 = 1;

/// Each writer leaves segments of its own, and a search takes longer for each.
const LEAST_ROWS_PER_WRITER: u32 = 50_000;

/// Writes the index and the sketches of so many rows into an empty folder, with at most `bytes` of
/// memory. Each row is read twice.
pub fn write(
    folder: &Path,
    rows: u32,
    item_of: &(dyn Fn(u32) -> Result<Item> + Sync),
    fields: &TextFields,
    bytes: u64,
) -> Result<()> {
    let with_room = (bytes / MOST_WRITER_BYTES).min(rayon::current_num_threads() as u64) as u32;
    let writers = with_room.min(rows / LEAST_ROWS_PER_WRITER).max(1);
    let index_share = |number: u32| {
        let mut index = WordIndexWriter::create(folder, number, bytes.min(MOST_WRITER_BYTES))?;
        let share = rows.div_ceil(writers);
        for row in number * share..rows.min((number + 1) * share) {
            index.push(&Document::of(&ItemParts::of(&item_of(row)?, fields)))?;
        }
        index.finish()
    };
    let segments = (0..writers).into_par_iter().map(index_share).collect::<Result<Vec<_>>>()?;
    number_segments(folder, &segments.concat())?;
    let mut sketches = SketchesWriter::create(folder, rows as usize)?;
    (0..rows).try_for_each(|row| sketches.push(&ItemParts::of(&item_of(row)?, fields)))?;
    sketches.finish()
}

/// Writes the index alone, in the least memory, and maps its files.
pub fn index_only(
    folder: &Path,
    items: impl Iterator<Item = Result<Item>>,
    fields: &TextFields,
) -> Result<WordIndex> {
    let mut index = WordIndexWriter::create(folder, 0, LEAST_WRITER_BYTES)?;
    for item in items {
        index.push(&Document::of(&ItemParts::of(&item?, fields)))?;
    }
    number_segments(folder, &index.finish()?)?;
    WordIndex::open(folder)
}
