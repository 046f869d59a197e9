//! Turns a text into token ids as the model's training code did.

use std::panic::resume_unwind;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use tokenizers::{Tokenizer, TruncationParams};

use super::graph::TokenIds;
use super::words::{Frame, WordCache};
use crate::mapping::map;
use crate::{Bundle, Error, Result, TextSpec};

/// Tokenizing takes about a hundred times a text's size, so a text is first cut to this many bytes
/// for each token that the model reads. Real tokens average four or five.
const MOST_BYTES_PER_TOKEN: usize = 48;
const FEWEST_TOKENS: usize = 8;
/// A loaded tokenizer, and the parsing of its file, for each byte of that file.
const GROWTH: u64 = 16;
/// A Unigram model is instead mostly a trie of its pieces, with a hash table in every node.
const UNIGRAM_GROWTH: u64 = 2;
const TRIE_BYTES_PER_PIECE_BYTE: u64 = 114;
const MOST_THREADS: usize = 8;
const FEWEST_TEXTS_A_THREAD: usize = 128;

/// Which of the model's prompts a text gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PromptKind {
    Item,
    Query,
}

/// For each text its tokens, or why it has none.
pub struct Tokenized(pub(crate) Vec<Result<TokenIds, String>>);

pub struct TextTokenizer {
    pub(super) tokenizer: Tokenizer,
    pub(super) frame: Option<Frame>,
    spec: TextSpec,
}

impl TextSpec {
    /// The part of `text` that can matter to the model.
    pub fn clip<'a>(&self, text: &'a str) -> &'a str {
        clip(text.trim(), self.max_tokens)
    }
}

/// The start of `text`, long enough for so many tokens.
pub fn clip(text: &str, tokens: usize) -> &str {
    &text[..text.floor_char_boundary(tokens.saturating_mul(MOST_BYTES_PER_TOKEN))]
}

/// The memory that loading the tokenizer takes.
pub fn tokenizer_bytes(path: &Path) -> Result<u64> {
    #[derive(Deserialize)]
    struct File<'a> {
        #[serde(borrow)]
        model: Model<'a>,
    }
    #[derive(Deserialize)]
    struct Model<'a> {
        #[serde(borrow)]
        vocab: &'a RawValue,
    }

    let json = map(path)?;
    let vocabulary = serde_json::from_slice(&json).map(|file: File| file.model.vocab.get());
    // Only a Unigram model's is a list, of pieces and their scores. Loading reports a bad file.
    let Some(list) = vocabulary.ok().filter(|json| json.starts_with('[')) else {
        return Ok(json.len() as u64 * GROWTH);
    };
    let pieces: Vec<(ByteCount, IgnoredAny)> = serde_json::from_str(list).unwrap_or_default();
    let piece_bytes: u64 = pieces.iter().map(|(ByteCount(bytes), _)| u64::from(*bytes)).sum();
    Ok(json.len() as u64 * UNIGRAM_GROWTH + piece_bytes * TRIE_BYTES_PER_PIECE_BYTE)
}

/// A string, of which only the length is kept.
#[derive(Deserialize)]
#[serde(from = "String")]
struct ByteCount(u16);

impl From<String> for ByteCount {
    fn from(text: String) -> Self {
        Self(text.len().try_into().unwrap_or(u16::MAX))
    }
}

/// The file's own padding and truncation are left over from whoever saved it, and are dropped.
pub fn load_tokenizer(path: &Path) -> Result<Tokenizer> {
    let invalid = |error| Error::invalid(path, format!("not a usable tokenizer: {error}"));
    let mut tokenizer = Tokenizer::from_file(path).map_err(invalid)?;
    tokenizer.with_padding(None).with_truncation(None).map_err(invalid)?;
    Ok(tokenizer)
}

impl TextTokenizer {
    pub(super) fn load(bundle: &Bundle, spec: &TextSpec) -> Result<Self> {
        let path = bundle.folder().join(&spec.tokenizer);
        if spec.max_tokens < FEWEST_TOKENS {
            return Err(Error::invalid(
                &path,
                format!("--max-tokens must be {FEWEST_TOKENS} or more"),
            ));
        }
        let mut tokenizer = load_tokenizer(&path)?;
        let truncation = TruncationParams { max_length: spec.max_tokens, ..Default::default() };
        tokenizer
            .with_truncation(Some(truncation))
            .map_err(|error| Error::invalid(&path, error))?;
        Ok(Self { frame: Frame::of(&tokenizer), tokenizer, spec: spec.clone() })
    }

    pub fn most_ids(&self, text: &str) -> usize {
        (text.len() + self.spec.item_prompt.len() + FEWEST_TOKENS).min(self.spec.max_tokens)
    }

    pub fn tokenize(
        &self,
        texts: &[impl AsRef<str>],
        kind: PromptKind,
        threads: usize,
    ) -> Tokenized {
        let texts = Vec::from_iter(texts.iter().map(AsRef::as_ref));
        let all = |texts: &[&str]| {
            let mut words = WordCache::default();
            Vec::from_iter(texts.iter().map(|text| self.input(text, kind, &mut words)))
        };
        let share = texts.len().div_ceil(threads.clamp(1, MOST_THREADS)).max(FEWEST_TEXTS_A_THREAD);
        let (own, others) = texts.split_at(share.min(texts.len()));
        std::thread::scope(|scope| {
            let others = Vec::from_iter(others.chunks(share).map(|part| scope.spawn(|| all(part))));
            let others = others
                .into_iter()
                .flat_map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
            Tokenized(all(own).into_iter().chain(others).collect())
        })
    }

    fn input(
        &self,
        text: &str,
        kind: PromptKind,
        words: &mut WordCache,
    ) -> Result<TokenIds, String> {
        let Self { tokenizer, frame, spec } = self;
        let prompt = match kind {
            PromptKind::Item => &spec.item_prompt,
            PromptKind::Query => &spec.query_prompt,
        };
        let cased = |text: String| if spec.lowercase { text.to_lowercase() } else { text };
        let text = cased(format!("{prompt}{}", spec.clip(text)));
        let ids = match frame {
            Some(frame) => words.encode(tokenizer, frame, &text, spec.max_tokens),
            None => tokenizer.encode_fast(text, true).map(|whole| whole.get_ids().to_vec()),
        };
        let mut unpooled = 0;
        if !spec.pool_prompt && !prompt.is_empty() {
            // All of the prompt but a closing special token, which follows the text instead.
            let alone = tokenizer.encode_fast(cased(prompt.clone()), true);
            let special =
                alone.map_err(|error| error.to_string())?.get_special_tokens_mask().to_vec();
            unpooled = special.len() - usize::from(special.last() == Some(&1));
        }
        Ok(TokenIds { ids: ids.map_err(|error| error.to_string())?, unpooled })
    }
}
