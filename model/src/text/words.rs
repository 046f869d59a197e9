//! Tokenizes each distinct word of a chunk once, which is several times as fast as each text whole.

use std::collections::HashMap;
use std::ops::Range;

use tokenizers::{ModelWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

/// Bounds the memory. A catalogue's common words come early.
const MOST_WORDS: usize = 1 << 14;

/// The special tokens around a text, for a tokenizer in which no token spans a space or depends on
/// what lies beyond one.
pub struct Frame {
    before: Vec<u32>,
    after: Vec<u32>,
}

impl Frame {
    /// `None` unless it is BERT's kind of tokenizer.
    pub fn of(tokenizer: &Tokenizer) -> Option<Self> {
        let added = tokenizer.get_added_tokens_decoder();
        let is_by_word = matches!(tokenizer.get_model(), ModelWrapper::WordPiece(_))
            && matches!(
                tokenizer.get_normalizer(),
                None | Some(NormalizerWrapper::BertNormalizer(_))
            )
            && matches!(
                tokenizer.get_pre_tokenizer(),
                Some(PreTokenizerWrapper::BertPreTokenizer(_))
            )
            && added.values().all(|token| token.content.bytes().all(|b| b.is_ascii_graphic()));
        let sample = tokenizer.encode_fast("a", true).ok().filter(|_| is_by_word)?;
        let mut own = (0..).zip(sample.get_special_tokens_mask()).filter(|(_, is)| **is == 0);
        let (at, _) = own.next().filter(|_| own.next().is_none())?;
        let ids = sample.get_ids();
        Some(Self { before: ids[..at].into(), after: ids[at + 1..].into() })
    }
}

#[derive(Default)]
pub struct WordCache {
    words: HashMap<Box<str>, Range<u32>>,
    ids: Vec<u32>,
}

impl WordCache {
    /// What `tokenizer` gives for `text`, if it is set to cut at `most` tokens.
    pub fn encode(
        &mut self,
        tokenizer: &Tokenizer,
        frame: &Frame,
        text: &str,
        most: usize,
    ) -> tokenizers::Result<Vec<u32>> {
        let (mut ids, end) = (frame.before.clone(), most.saturating_sub(frame.after.len()));
        for word in text.split(' ') {
            if ids.len() >= end {
                break;
            } else if let Some(Range { start, end }) = self.words.get(word) {
                ids.extend(&self.ids[*start as usize..*end as usize]);
                continue;
            }
            let encoding = tokenizer.encode_fast(word, false)?;
            ids.extend(encoding.get_ids());
            if self.words.len() < MOST_WORDS {
                let start = self.ids.len() as u32;
                self.ids.extend(encoding.get_ids());
                self.words.insert(word.into(), start..self.ids.len() as u32);
            }
        }
        ids.truncate(end);
        ids.extend(&frame.after);
        ids.shrink_to_fit();
        Ok(ids)
    }
}
