//! The files with every row's sketch, and with the rows whose sketches have each term.
//!
//! Terms are counted and listed by the last bits of their hashes, which are their *bucket*.

use std::path::{Path, PathBuf};

use anyhow::Result;
use nextup_index::mapped::{Mapped, MappedMut};

use super::parts::ItemParts;
use super::sketch::{Sketch, Term};
use crate::store::ArrayWriter;

const SKETCHES: &str = "sketches";
const FREQUENCIES: &str = "frequencies.u32";
const POSTINGS: &str = "postings.u32";
const POSTING_ENDS: &str = "postings.ends";
const UNWEIGHTED: &str = "unweighted";
const MOST_BUCKETS: usize = 1 << 22;

pub struct Sketches {
    sketches: Mapped<Sketch>,
    /// By bucket: how many items have such a term, in their sketches or not.
    frequencies: Mapped<u32>,
    postings: Mapped<u32>,
    /// By bucket.
    ends: Mapped<u64>,
}

/// A power of two. A small catalogue has many more terms for each item than a large one.
fn buckets_for(rows: usize) -> usize {
    (rows * 8).max((rows * 256).min(1 << 16)).next_power_of_two().min(MOST_BUCKETS)
}

fn bucket<T>(hash: u32, buckets: &[T]) -> usize {
    hash as usize & (buckets.len() - 1)
}

impl Sketches {
    pub fn open(folder: &Path, rows: u32) -> Result<Self> {
        let buckets = buckets_for(rows as usize);
        Ok(Self {
            sketches: Mapped::open(&folder.join(SKETCHES), rows as usize)?,
            frequencies: Mapped::open(&folder.join(FREQUENCIES), buckets)?,
            postings: Mapped::open_any_length(&folder.join(POSTINGS))?,
            ends: Mapped::open(&folder.join(POSTING_ENDS), buckets)?,
        })
    }

    pub fn read_page_by_page(&self, is_wanted: bool) {
        self.sketches.read_page_by_page(is_wanted);
        self.postings.read_page_by_page(is_wanted);
        self.ends.read_page_by_page(is_wanted);
    }

    /// Whether no item has a word to be compared by.
    pub fn is_empty(&self) -> bool {
        self.postings.is_empty()
    }

    pub fn get(&self, row: u32) -> Option<&Sketch> {
        self.sketches.get(row as usize)
    }

    /// For an item that is newer than the files.
    pub fn sketch_of(&self, parts: &ItemParts) -> Sketch {
        let frequency = |hash| self.frequencies[bucket(hash, &self.frequencies)];
        Sketch::new(&Term::all_of(parts), self.sketches.len() as u32, frequency)
    }

    /// The rows whose sketches have the hash, and a few that have another of its bucket.
    pub fn rows_with(&self, hash: u32) -> &[u32] {
        let at = bucket(hash, &self.ends);
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.postings.get(start as usize..self.ends[at] as usize).unwrap_or_default()
    }
}

pub struct SketchesWriter {
    folder: PathBuf,
    rows: usize,
    frequencies: MappedMut<u32>,
    /// For each row, the number of its terms and then the terms. They wait for the frequencies.
    unweighted: ArrayWriter<u32>,
}

impl SketchesWriter {
    pub fn create(folder: &Path, rows: usize) -> Result<Self> {
        Ok(Self {
            folder: folder.to_owned(),
            rows,
            frequencies: MappedMut::create(&folder.join(FREQUENCIES), buckets_for(rows))?,
            unweighted: ArrayWriter::create(&folder.join(UNWEIGHTED))?,
        })
    }

    pub fn push(&mut self, parts: &ItemParts) -> Result<()> {
        let (terms, frequencies) = (Term::all_of(parts), &mut *self.frequencies);
        for term in &terms {
            let frequency = &mut frequencies[bucket(term.hash, frequencies)];
            *frequency = frequency.saturating_add(1);
        }
        self.unweighted.push(terms.len() as u32)?;
        self.unweighted.extend(bytemuck::cast_slice(&terms))
    }

    pub fn finish(self) -> Result<()> {
        let (unweighted, frequencies) = (self.unweighted.finish()?, &*self.frequencies);
        fs_err::remove_file(self.folder.join(UNWEIGHTED))?;
        let (mut writer, mut rest) =
            (ArrayWriter::create(&self.folder.join(SKETCHES))?, &*unweighted);
        while let Some((&count, later)) = rest.split_first() {
            let terms;
            (terms, rest) = later.split_at(2 * count as usize);
            let frequency = |hash| frequencies[bucket(hash, frequencies)];
            writer.push(Sketch::new(bytemuck::cast_slice(terms), self.rows as u32, frequency))?;
        }
        write_postings(&self.folder, &writer.finish()?)
    }
}

fn write_postings(folder: &Path, sketches: &[Sketch]) -> Result<()> {
    let ends =
        &mut *MappedMut::<u64>::create(&folder.join(POSTING_ENDS), buckets_for(sketches.len()))?;
    for hash in sketches.iter().flat_map(Sketch::hashes) {
        ends[bucket(hash, ends)] += 1;
    }
    // Each starts where its bucket does, and filling moves it on to the bucket's end.
    let count = ends.iter_mut().fold(0, |start, slot| start + std::mem::replace(slot, start));
    let postings = &mut *MappedMut::create(&folder.join(POSTINGS), count as usize)?;
    for (row, sketch) in (0u32..).zip(sketches) {
        for hash in sketch.hashes() {
            let end = &mut ends[bucket(hash, ends)];
            postings[*end as usize] = row;
            *end += 1;
        }
    }
    Ok(())
}
