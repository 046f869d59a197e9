//! Reads the tantivy index. It takes no lock and writes no file.

use std::cell::LazyCell;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use tantivy::postings::TermInfo;
use tantivy::schema::{Field, IndexRecordOption::Basic};
use tantivy::{DocSet, Index, InvertedIndexReader, SegmentReader};

use super::document::Pattern;
use crate::store::RowSet;
use crate::store::files::{self, AtPath};

/// It holds the segments, as the folders `0`, `1` and so on. Each has the rows after the last's.
pub(super) const FOLDER: &str = "terms";
/// The only one. A term's first character says what kind it is.
pub(super) const FIELD: Field = Field::from_field_id(0);
pub(super) const TITLE: char = 't';
pub(super) const OTHER: char = 'o';
/// A word of the title without its first letters.
pub(super) const ENDING: char = 'e';
pub(super) const TITLE_HASH: char = 'h';
/// It follows a whole word.
pub(super) const END_OF_WORD: char = ' ';

/// Reading so many postings is as quick as seeking one.
const POSTINGS_PER_SEEK: usize = 100;
const FEW_POSTINGS: usize = 4096;

pub struct WordIndex {
    segments: Vec<Segment>,
}

struct Segment {
    first_row: u32,
    rows: u32,
    reader: Arc<InvertedIndexReader>,
}

impl WordIndex {
    pub fn open(folder: &Path) -> Result<Self> {
        let (folder, mut segments, mut first_row) = (folder.join(FOLDER), Vec::new(), 0u32);
        for number in 0..files::children(&folder)?.len() {
            let path = folder.join(number.to_string());
            for segment in Index::open_in_dir(&path).at(&path)?.searchable_segments().at(&path)? {
                let reader = SegmentReader::open(&segment).at(&path)?;
                let (rows, reader) = (reader.max_doc(), reader.inverted_index(FIELD).at(&path)?);
                segments.push(Segment { first_row, rows, reader });
                first_row = first_row.saturating_add(rows);
            }
        }
        Ok(Self { segments })
    }

    pub fn rows(&self) -> u32 {
        self.segments.last().map_or(0, |last| last.first_row.saturating_add(last.rows))
    }

    /// Those of `among` that match any of the patterns.
    pub fn find(&self, patterns: &[Pattern], among: &RowSet) -> Result<RowSet> {
        let (mut found, wanted) = (RowSet::default(), LazyCell::new(|| among.count()));
        for pattern in patterns {
            let (terms, start) = terms_of(pattern);
            // The last first, so that the set grows only once.
            for segment in self.segments.iter().rev() {
                let mut add = |term: &TermInfo| {
                    let postings = term.doc_freq as usize;
                    if postings > FEW_POSTINGS && postings / POSTINGS_PER_SEEK > *wanted {
                        segment.seek(term, among, &mut found)
                    } else {
                        segment.read(term, &mut found)
                    }
                };
                for term in &terms {
                    segment.reader.terms().get(term)?.iter().try_for_each(&mut add)?;
                }
                if let Some(start) = &start {
                    let end = [start.as_bytes(), &[u8::MAX]].concat();
                    let mut range =
                        segment.reader.terms().range().ge(start).lt(end).into_stream()?;
                    while range.advance() {
                        add(range.value())?;
                    }
                }
            }
        }
        Ok(found.and(among))
    }
}

impl Segment {
    fn read(&self, term: &TermInfo, found: &mut RowSet) -> Result<()> {
        let mut blocks = self.reader.read_block_postings_from_terminfo(term, Basic)?;
        found.grow(self.first_row + self.rows);
        while !blocks.docs().is_empty() {
            for &doc in blocks.docs() {
                if doc < self.rows {
                    found.insert(self.first_row + doc);
                }
            }
            blocks.advance();
        }
        Ok(())
    }

    fn seek(&self, term: &TermInfo, among: &RowSet, found: &mut RowSet) -> Result<()> {
        let mut postings = self.reader.read_postings_from_terminfo(term, Basic)?;
        let docs = among.iter().filter_map(|row| row.checked_sub(self.first_row));
        for doc in docs.take_while(|&doc| doc < self.rows) {
            if postings.doc() <= doc && postings.seek(doc) == doc {
                found.insert(self.first_row + doc);
            }
        }
        Ok(())
    }
}

/// The terms to look up, and the start of those to go through. Every prefix is a term of its own,
/// so that one letter costs no more than a word. Only endings are gone through, and they are made of
/// letters, so a language has few that start alike.
fn terms_of(pattern: &Pattern) -> (Vec<String>, Option<String>) {
    let word = |kind, word| format!("{kind}{word}{END_OF_WORD}");
    match pattern {
        Pattern::TitleWord(text) => (vec![word(TITLE, text)], None),
        Pattern::TitlePrefix(text) => (vec![format!("{TITLE}{text}")], None),
        Pattern::OtherWord(text) => (vec![word(OTHER, text)], None),
        Pattern::OtherPrefix(text) => (vec![format!("{OTHER}{text}")], None),
        Pattern::TitleHash(hash) => (vec![format!("{TITLE_HASH}{hash}")], None),
        Pattern::InTitle(text) => {
            (vec![word(TITLE, text), format!("{TITLE}{text}")], Some(format!("{ENDING}{text}")))
        }
    }
}
