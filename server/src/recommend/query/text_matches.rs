//! Which rows have the words of a request's `text`.

use anyhow::Result;

use crate::budget::Reservation;
use crate::serving::Overlay;
use crate::store::RowSet;
use crate::words::Pattern::{InTitle, OtherPrefix, OtherWord, TitlePrefix, TitleWord};
use crate::words::{PatternKind, QueryWord};

/// The longest words of a long text stand for it. Each takes three row sets.
const MOST_WORDS: u64 = 12;
const MOST_BYTES: u64 = 4 << 20;
const MOST_TEXT_BYTES: usize = 2000;
/// What a word is worth as part of another, then as a whole, and then in the title. They add up.
const WORTH: [f32; 3] = [0.6, 0.25, 0.15];

/// Sets of rows, each with what it adds to a row's share of the text. The greatest is first.
pub struct TextMatches(pub Vec<(f32, RowSet)>);

impl TextMatches {
    /// `None` if no item has any of the words. No filter narrows them, so none changes a score.
    pub fn find(overlay: &Overlay, text: &str, memory: &mut Reservation) -> Result<Option<Self>> {
        let word_bytes = WORTH.len() as u64 * RowSet::bytes_for(overlay.rows());
        let mut words = QueryWord::of_sentence(&text[..text.floor_char_boundary(MOST_TEXT_BYTES)]);
        words.truncate((MOST_BYTES / word_bytes).clamp(1, MOST_WORDS) as usize);
        memory.grow(words.len() as u64 * word_bytes)?;

        let (rows, mut sets, mut total) = (overlay.existing_rows(), Vec::new(), 0.0);
        let items = rows.count() as f32;
        for word in words {
            let find = |kinds: &[PatternKind]| overlay.find_words(&word.patterns(kinds), &rows);
            let [in_title, whole, part]: [&[PatternKind]; 3] = if word.is_unspaced() {
                [&[TitleWord, TitlePrefix], &[OtherWord, OtherPrefix], &[]]
            } else if word.is_short() {
                [&[TitleWord], &[OtherWord], &[]]
            } else {
                [&[TitleWord], &[OtherWord], &[TitlePrefix, OtherPrefix, InTitle]]
            };
            let in_title = find(in_title)?;
            let whole = find(whole)?.or(&in_title);
            let any = find(part)?.or(&whole);
            let holders = [whole.count(), any.count()].into_iter().find(|&count| count > 0);
            // A word that no item has may be a slip, so it counts as a fairly rare one.
            let rarity =
                (items / holders.map_or(items.sqrt().max(1.0), |count| count as f32)).ln_1p();
            total += rarity;
            sets.extend(WORTH.map(|worth| worth * rarity).into_iter().zip([any, whole, in_title]));
        }
        sets.retain(|(_, rows)| !rows.is_empty());
        sets.iter_mut().for_each(|(gain, _)| *gain /= total);
        sets.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok((!sets.is_empty()).then_some(Self(sets)))
    }

    /// From 0 to 1. It is the square of the row's share of the words, by their rarity, since a few
    /// words of a sentence say less than its meaning does.
    pub fn score(&self, row: u32) -> f32 {
        let gains = self.0.iter().filter(|(_, rows)| rows.contains(row));
        gains.fold(0.0, |sum, (gain, _)| sum + gain).powi(2)
    }
}
