//! Turns texts into vectors within a stated number of bytes.

mod encoder;
mod footprint;
mod graph;
mod stress;
mod tokens;
mod words;

pub use self::encoder::TextEncoder;
pub use self::stress::Overflow;
pub use self::tokens::{PromptKind, TextTokenizer, Tokenized};
pub(crate) use self::tokens::{clip, load_tokenizer, tokenizer_bytes};
