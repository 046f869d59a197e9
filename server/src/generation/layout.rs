//! The names of a generation's files and folders.

pub const MANIFEST: &str = "generation.json";
pub const MODEL: &str = "model";
pub const NAMES: &str = "names.u64";
pub const ITEMS: &str = "items";
pub const INDEX: &str = "index";
/// The lexical index. Format 1 has none.
pub const WORDS: &str = "words";
pub const BEHAVIOR: &str = "behavior";
/// Only a generation whose ranker reads the live signals has it.
pub const LIVE: &str = "live";
/// A folder for each further vector space.
pub const SPACES: &str = "spaces";
pub const WHITENING: &str = "index/whitening.f32";
/// For each row, the key of what the model was given.
pub const INPUT_KEYS: &str = "index/inputs.u128";
