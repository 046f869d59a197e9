//! The words of every item that was written since the generation.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use super::slices::{SliceStore, Span};
use crate::catalog::Item;
use crate::generation::Generation;
use crate::store::{Array, RowSet, Scratch};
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

pub struct ChangedWords {
    scratch: Scratch,
    rows: RowSet,
    /// By row: its index in `items`, if it is in `rows`.
    index_of: Array<u32>,
    items: Array<ChangedItem>,
    count: usize,
    documents: SliceStore<u8>,
    /// By bucket: its latest posting, counted from 1.
    latest: Array<u32>,
    postings: Array<Posting>,
    posted: usize,
}

/// An item's words, for which room has been made.
pub struct StagedWords {
    row: u32,
    item: ChangedItem,
    document: Document,
    gained: Vec<u32>,
}

impl ChangedWords {
    pub fn new(scratch: &Scratch) -> Result<Self> {
        Ok(Self {
            scratch: scratch.clone(),
            rows: RowSet::default(),
            index_of: scratch.array(0)?,
            items: scratch.array(0)?,
            count: 0,
            documents: SliceStore::new(scratch),
            latest: scratch.array(0)?,
            postings: scratch.array(0)?,
            posted: 0,
        })
    }

    /// Does what can fail of a write. Nothing shows until [`Self::commit`].
    pub fn stage(&mut self, generation: &Generation, row: u32, item: &Item) -> Result<StagedWords> {
        let parts = ItemParts::of(item, &generation.manifest.settings.text_fields);
        let (document, sketches) = (Document::of(&parts), generation.words.sketches.as_ref());
        let sketch = sketches.map_or_else(Sketch::zeroed, |sketches| sketches.sketch_of(&parts));
        let earlier = self.sketch(generation, row);
        let is_new = |hash: &u32| earlier.is_none_or(|old| old.hashes().all(|old| old != *hash));
        let gained = Vec::from_iter(sketch.hashes().filter(is_new));

        self.scratch.grow(&mut self.index_of, row as usize + 1)?;
        self.scratch.grow(&mut self.items, self.count + 1)?;
        self.scratch.grow(&mut self.postings, self.posted + gained.len())?;
        self.scratch.grow(&mut self.latest, if gained.is_empty() { 0 } else { BUCKETS })?;
        let room = self.get(row).map(|item| item.document).unwrap_or_default();
        let span = self.documents.allocate(document.as_str().len(), room)?;
        Ok(StagedWords { row, item: ChangedItem { sketch, document: span }, document, gained })
    }

    pub fn commit(&mut self, StagedWords { row, item, document, gained }: StagedWords) {
        if !self.rows.contains(row) {
            self.rows.insert(row);
            self.index_of[row as usize] = self.count as u32;
            self.count += 1;
        }
        self.items[self.index_of[row as usize] as usize] = item;
        self.documents.write(item.document, document.as_str().as_bytes());
        for hash in gained {
            let latest = &mut self.latest[hash as usize % BUCKETS];
            self.postings[self.posted] = Posting { hash, row, earlier: *latest };
            self.posted += 1;
            *latest = self.posted as u32;
        }
    }

    /// The row's current one.
    #[inline]
    pub fn sketch<'a>(&'a self, generation: &'a Generation, row: u32) -> Option<&'a Sketch> {
        let built = || generation.words.sketches.as_ref()?.get(row);
        self.get(row).map(|item| &item.sketch).or_else(built)
    }

    /// The rows that have gained the hash since the generation, the latest first.
    pub fn rows_with(&self, hash: u32) -> impl Iterator<Item = u32> {
        let posting = |number: u32| self.postings.get(number.checked_sub(1)? as usize);
        let latest = self.latest.get(hash as usize % BUCKETS).copied().and_then(posting);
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
        for row in self.rows.iter().filter(|&row| among.contains(row)) {
            let span = self.items[self.index_of[row as usize] as usize].document;
            let document = str::from_utf8(self.documents.read(span))?;
            found.set(row, tests.iter().any(|test| test(document)));
        }
        Ok(found)
    }

    #[inline]
    fn get(&self, row: u32) -> Option<&ChangedItem> {
        self.rows.contains(row).then(|| &self.items[self.index_of[row as usize] as usize])
    }
}
