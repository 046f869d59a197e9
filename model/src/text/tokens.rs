//! Turns a text into token ids as the model's training code did.

use std::panic::resume_unwind;
use std::path::Path;

use tokenizers::{Tokenizer, TruncationParams};

use super::graph::Input;
use crate::{Bundle, Error, Result, TextSpec};

/// Tokenizing takes about a hundred times a text's size, so a text is first cut to this many bytes
/// for each token that the model reads. Real tokens average four or five.
const MOST_BYTES_PER_TOKEN: usize = 48;
const FEWEST_TOKENS: usize = 8;
/// They work in the room that the arena has given back since the last chunk.
const MOST_THREADS: usize = 8;
const FEWEST_TEXTS_A_THREAD: usize = 128;

/// Which of the model's prompts a text gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Item,
    Query,
}

pub struct Tokens {
    tokenizer: Tokenizer,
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

/// The file's own padding and truncation are left over from whoever saved it, and are dropped.
pub fn load_tokenizer(path: &Path) -> Result<Tokenizer> {
    let invalid = |error| Error::invalid(path, format!("not a usable tokenizer: {error}"));
    let mut tokenizer = Tokenizer::from_file(path).map_err(invalid)?;
    tokenizer.with_padding(None).with_truncation(None).map_err(invalid)?;
    Ok(tokenizer)
}

impl Tokens {
    pub fn load(bundle: &Bundle, spec: &TextSpec) -> Result<Self> {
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
        Ok(Self { tokenizer, spec: spec.clone() })
    }

    pub fn most(&self) -> usize {
        self.spec.max_tokens
    }

    pub fn most_ids(&self, text: &str) -> usize {
        (text.len() + self.spec.item_prompt.len() + FEWEST_TOKENS).min(self.spec.max_tokens)
    }

    /// A GPU encodes faster than one thread tokenizes.
    pub fn inputs(&self, texts: &[&str], role: Role, threads: usize) -> Vec<Result<Input, String>> {
        let all = |texts: &[&str]| Vec::from_iter(texts.iter().map(|text| self.input(text, role)));
        let share = texts.len().div_ceil(threads.clamp(1, MOST_THREADS)).max(FEWEST_TEXTS_A_THREAD);
        let (own, others) = texts.split_at(share.min(texts.len()));
        std::thread::scope(|scope| {
            let others = Vec::from_iter(others.chunks(share).map(|part| scope.spawn(|| all(part))));
            let others = others
                .into_iter()
                .flat_map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
            all(own).into_iter().chain(others).collect()
        })
    }

    fn input(&self, text: &str, role: Role) -> Result<Input, String> {
        let prompt = match role {
            Role::Item => &self.spec.item_prompt,
            Role::Query => &self.spec.query_prompt,
        };
        let ids = self.encode(&format!("{prompt}{}", self.spec.clip(text)))?.get_ids().to_vec();
        let mut unpooled = 0;
        if !self.spec.pool_prompt && !prompt.is_empty() {
            // All of the prompt but a closing special token, which follows the text instead.
            let special = self.encode(prompt)?.get_special_tokens_mask().to_vec();
            unpooled = special.len() - usize::from(special.last() == Some(&1));
        }
        Ok(Input { ids, unpooled })
    }

    fn encode(&self, text: &str) -> Result<tokenizers::Encoding, String> {
        let text = if self.spec.lowercase { text.to_lowercase() } else { text.to_owned() };
        self.tokenizer.encode_fast(text, true).map_err(|error| error.to_string())
    }
}
