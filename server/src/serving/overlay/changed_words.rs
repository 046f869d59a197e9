//! The words of every item that was written since the generation.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use super::slices::{SliceStore, Span};
use crate::catalog::Item;
use crate::generation::Generation;
use crate::store::{PagedArray, RowMap, RowSet, Scratch};
use crate::words::{Document, ItemParts, Pattern, Sketch};

const BUCKETS: usize = 1 << 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ChangedItem {
    sketch: Sketch,
    document: Span,
}

/// A row whose sketch has gained a term. It stays when the term goes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Posting {
    hash: u32,
    row: u32,
    /// The one before it in its bucket, counted from 1.
    earlier: u32,
}

#[derive(Clone)]
pub struct ChangedWords {
    items: RowMap<ChangedItem>,
    documents: SliceStore<u8>,
    /// By bucket: its latest posting, counted from 1.
    latest: PagedArray<u32>,
    postings: PagedArray<Posting>,
    posted: u32,
}

impl ChangedWords {
    pub fn new(scratch: &Scratch) -> Self {
        Self {
            items: RowMap::new(scratch),
            documents: SliceStore::new(scratch),
            latest: PagedArray::new(scratch),
            postings: PagedArray::new(scratch),
            posted: 0,
        }
    }

    pub fn put(&mut self, generation: &Generation, row: u32, item: &Item) -> Result<()> {
        let parts = ItemParts::of(item, &generation.manifest.settings.text_fields);
        let sketches = generation.words.sketches.as_ref();
        let sketch = sketches.map_or_else(Sketch::zeroed, |sketches| sketches.sketch_of(&parts));
        let earlier = self.sketch(generation, row).copied();
        let is_new = |hash: &u32| earlier.is_none_or(|old| old.hashes().all(|old| old != *hash));
        for hash in sketch.hashes().filter(is_new) {
            let latest = self.latest.get_mut(hash as usize % BUCKETS)?;
            *self.postings.get_mut(self.posted as usize)? = Posting { hash, row, earlier: *latest };
            self.posted += 1;
            *latest = self.posted;
        }
        let span = self.items.get(row).map(|item| item.document).unwrap_or_default();
        let document = self.documents.replace(span, Document::of(&parts).as_str().as_bytes())?;
        self.items.insert(row, ChangedItem { sketch, document })
    }

    /// The row's current one.
    #[inline]
    pub fn sketch<'a>(&'a self, generation: &'a Generation, row: u32) -> Option<&'a Sketch> {
        let built = || generation.words.sketches.as_ref()?.get(row);
        self.items.get(row).map(|item| &item.sketch).or_else(built)
    }

    /// The rows that have gained the hash since the generation, the latest first.
    pub fn rows_with(&self, hash: u32) -> impl Iterator<Item = u32> {
        let posting = |number: u32| self.postings.get_ref(number.checked_sub(1)? as usize);
        let latest = posting(self.latest.get(hash as usize % BUCKETS));
        let bucket = std::iter::successors(latest, move |later| posting(later.earlier));
        bucket.filter(move |posting| posting.hash == hash).map(|posting| posting.row)
    }

    /// Those of `among` whose current words match any of the patterns. The index answers for the
    /// rows that have not changed, and the others are tested one by one.
    pub fn find(
        &self,
        generation: &Generation,
        patterns: &[Pattern],
        among: &RowSet,
    ) -> Result<RowSet> {
        let mut found = generation.words.index()?.find(patterns, among)?;
        let tests = Vec::from_iter(patterns.iter().map(Pattern::test));
        for (row, item) in self.items.iter().filter(|&(row, _)| among.contains(row)) {
            let document = self.documents.text(item.document)?;
            found.set(row, tests.iter().any(|test| test(&document)));
        }
        Ok(found)
    }
}
