//! Writes the tantivy index on the calling thread, within a number of bytes.
//!
//! Documents go into a part until that has used its memory. Parts are then merged into a segment,
//! as many at once as the same memory allows.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bytesize::MIB;
use tantivy::directory::MmapDirectory;
use tantivy::indexer::{SingleSegmentIndexWriter, merge_indices};
use tantivy::schema::{Schema, TextFieldIndexing, TextOptions};
use tantivy::tokenizer::{Token, TokenStream, Tokenizer, TokenizerManager};
use tantivy::{Index, IndexSettings, SegmentReader, TantivyDocument};

use super::document::{Document, FEWEST_INSIDE};
use super::fold::is_unspaced;
use super::index::{END_OF_WORD, ENDING, FIELD, FOLDER, OTHER, TITLE, TITLE_HASH};
use crate::store::files;

pub const LEAST_WRITER_BYTES: u64 = 8 * MIB;
/// More saves little time.
pub const MOST_WRITER_BYTES: u64 = 48 * MIB;
/// tantivy sizes its first table of terms by this. The table then grows as it needs to.
const FIRST_TABLE_BYTES: usize = 100_000;
/// What a merge holds for each document, term and part.
const MERGED_DOCUMENT_BYTES: u64 = 32;
const MERGED_TERM_BYTES: u64 = 8;
const MERGED_PART_BYTES: u64 = 16 << 10;
const TOKENIZER: &str = "terms";

pub struct WordIndexWriter {
    folder: PathBuf,
    /// Tells its folders from those of other writers.
    number: u32,
    /// For a part or a merge. The rest is for writing the dictionary, and for tables that double.
    bytes: u64,
    part: Option<SingleSegmentIndexWriter>,
    /// The finished parts that wait for a merge, with their folders.
    parts: Vec<(Index, PathBuf)>,
    merge_bytes: u64,
    parts_begun: usize,
    segments: Vec<PathBuf>,
}

impl WordIndexWriter {
    pub fn create(folder: &Path, number: u32, bytes: u64) -> Result<Self> {
        let folder = folder.join(FOLDER);
        fs_err::create_dir_all(&folder)?;
        let (part, parts, bytes) = (None, Vec::new(), bytes / 2);
        Ok(Self {
            folder,
            number,
            bytes,
            part,
            parts,
            merge_bytes: 0,
            parts_begun: 0,
            segments: Vec::new(),
        })
    }

    pub fn push(&mut self, document: &Document) -> Result<()> {
        let mut part = self.part.take().map_or_else(|| self.begin_part(), Ok)?;
        let mut fields = TantivyDocument::new();
        fields.add_text(FIELD, document.as_str());
        part.add_document(fields)?;
        if part.mem_usage() as u64 >= self.bytes {
            return self.end_part(part);
        }
        self.part = Some(part);
        Ok(())
    }

    /// Returns its segments, for [`number_segments`].
    pub fn finish(mut self) -> Result<Vec<PathBuf>> {
        self.part.take().map(|part| self.end_part(part)).transpose()?;
        self.merge().map(|()| self.segments)
    }

    fn part_folder(&self) -> PathBuf {
        self.folder.join(format!("part-{}-{}", self.number, self.parts_begun))
    }

    fn begin_part(&mut self) -> Result<SingleSegmentIndexWriter> {
        self.parts_begun += 1;
        let indexing = TextFieldIndexing::default().set_tokenizer(TOKENIZER).set_fieldnorms(false);
        let (mut schema, tokenizers) = (Schema::builder(), TokenizerManager::new());
        schema.add_text_field(FOLDER, TextOptions::default().set_indexing_options(indexing));
        tokenizers.register(TOKENIZER, Terms::default());
        let settings =
            IndexSettings { docstore_compress_dedicated_thread: false, ..IndexSettings::default() };
        let index =
            Index::builder().schema(schema.build()).settings(settings).tokenizers(tokenizers);
        Ok(index.single_segment_index_writer(created(&self.part_folder())?, FIRST_TABLE_BYTES)?)
    }

    fn end_part(&mut self, part: SingleSegmentIndexWriter) -> Result<()> {
        let (index, mut bytes) = (part.finalize()?, MERGED_PART_BYTES);
        for segment in index.searchable_segments()? {
            let reader = SegmentReader::open(&segment)?;
            bytes += u64::from(reader.max_doc()) * MERGED_DOCUMENT_BYTES
                + reader.inverted_index(FIELD)?.terms().num_terms() as u64 * MERGED_TERM_BYTES;
        }
        if self.merge_bytes + bytes > self.bytes {
            self.merge()?;
        }
        self.merge_bytes += bytes;
        self.parts.push((index, self.part_folder()));
        Ok(())
    }

    /// The documents keep their order.
    fn merge(&mut self) -> Result<()> {
        let (indexes, folders): (Vec<_>, Vec<_>) = self.parts.drain(..).unzip();
        let segment = self.folder.join(format!("segment-{}-{}", self.number, self.segments.len()));
        match &folders[..] {
            [] => return Ok(()),
            [only] => fs_err::rename(only, &segment)?,
            _ => {
                merge_indices(&indexes, created(&segment)?)?;
                folders.iter().try_for_each(|folder| files::remove_folder(folder))?;
            }
        }
        self.segments.push(segment.clone());
        self.merge_bytes = 0;
        // Only a writer reads this list of the files.
        Ok(fs_err::remove_file(segment.join(".managed.json"))?)
    }
}

/// Gives the segments of all writers, in the order of their rows, the names that a reader expects.
pub fn number_segments(folder: &Path, segments: &[PathBuf]) -> Result<()> {
    for (number, segment) in segments.iter().enumerate() {
        fs_err::rename(segment, folder.join(FOLDER).join(number.to_string()))?;
    }
    Ok(())
}

fn created(folder: &Path) -> Result<MmapDirectory> {
    fs_err::create_dir(folder)?;
    Ok(MmapDirectory::open(folder)?)
}

/// Turns a [`Document`] into the terms that [`super::index`] looks up.
#[derive(Clone, Default)]
struct Terms(Token);

struct TermStream<'a> {
    /// Those still to come, each with its kind.
    terms: Box<dyn Iterator<Item = (char, &'a str)> + 'a>,
    token: &'a mut Token,
}

impl Tokenizer for Terms {
    type TokenStream<'a> = TermStream<'a>;

    fn token_stream<'a>(&'a mut self, document: &'a str) -> TermStream<'a> {
        let mut lines = document.split('\n').map(|line| line.trim_start().split_inclusive(' '));
        let [title, other, hashes] = [(); 3].map(|()| lines.next().into_iter().flatten());
        let terms = (title.clone().flat_map(|word| prefixes(TITLE, word)))
            .chain(title.flat_map(endings))
            .chain(other.flat_map(|word| prefixes(OTHER, word)))
            .chain(hashes.map(|hash| (TITLE_HASH, hash.trim_end())));
        // A position counts for nothing here, and the default one would overflow.
        self.0.position = 0;
        TermStream { terms: Box::new(terms), token: &mut self.0 }
    }
}

impl TokenStream for TermStream<'_> {
    fn advance(&mut self) -> bool {
        let Some((kind, text)) = self.terms.next() else { return false };
        self.token.text.clear();
        self.token.text.push(kind);
        self.token.text.push_str(text);
        true
    }

    fn token(&self) -> &Token {
        self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        self.token
    }
}

/// The shorter starts of a word that has its space after it, and then all of that.
fn prefixes(kind: char, word: &str) -> impl Iterator<Item = (char, &str)> {
    let ends = word.trim_end_matches(END_OF_WORD).char_indices().skip(1).map(|(at, _)| at);
    ends.chain([word.len()]).map(move |end| (kind, &word[..end]))
}

/// From each letter but the word's first, up to the next digit.
fn endings(word: &str) -> impl Iterator<Item = (char, &str)> {
    let word = if is_unspaced(word) { "" } else { word.trim_end_matches(END_OF_WORD) };
    let rests = word.char_indices().skip(1).map(|(at, _)| &word[at..]);
    let letters = rests.filter_map(|rest| rest.split(char::is_numeric).next());
    letters.filter(|rest| rest.chars().count() >= FEWEST_INSIDE).map(|rest| (ENDING, rest))
}
