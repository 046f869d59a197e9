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
use index_writer::WordIndexWriter;
pub use index_writer::{LEAST_WRITER_BYTES, MOST_WRITER_BYTES};
pub use parts::ItemParts;
pub use sketch::{Sketch, SketchQuery};
pub use sketches::Sketches;
use sketches::SketchesWriter;

use crate::catalog::{Item, TextFields};

/// For estimates: a row's sketch, its postings, and its part of the tables of terms.
pub const SKETCH_BYTES: u64 = size_of::<Sketch>() as u64 + 160;
/// For estimates: what the index takes for each byte of the items' JSON.
pub const INDEX_BYTES_PER_BYTE: u64 = 1;

/// Writes the index and the sketches into an empty folder, with at most `bytes` of memory.
pub fn write(
    folder: &Path,
    items: impl ExactSizeIterator<Item = Result<Item>>,
    fields: &TextFields,
    bytes: u64,
) -> Result<()> {
    let mut index = WordIndexWriter::create(folder, bytes)?;
    let mut sketches = SketchesWriter::create(folder, items.len())?;
    for item in items {
        let item = item?;
        let parts = ItemParts::of(&item, fields);
        index.push(&Document::of(&parts))?;
        sketches.push(&parts)?;
    }
    index.finish()?;
    sketches.finish()
}

/// Writes the index alone, in the least memory, and maps its files.
pub fn index_only(
    folder: &Path,
    items: impl Iterator<Item = Result<Item>>,
    fields: &TextFields,
) -> Result<WordIndex> {
    let mut index = WordIndexWriter::create(folder, LEAST_WRITER_BYTES)?;
    for item in items {
        index.push(&Document::of(&ItemParts::of(&item?, fields)))?;
    }
    index.finish()?;
    WordIndex::open(folder)
}
