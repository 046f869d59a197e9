//! An item's words as a search reads them, and what can be asked about them.

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::fold::{Folded, Spelling, is_unspaced};
use super::parts::{ItemParts, Role};

/// Of an item's distinct words. It bounds the memory that one item takes of the writer.
const MOST_BYTES: usize = 48 << 10;
/// The characters of a word in a script without spaces.
pub(super) const WINDOW: usize = 3;
/// Fewer letters are inside too many words to mean anything.
pub(super) const FEWEST_INSIDE: usize = 3;
/// A code is also found from its first few changes between letters and digits on.
const CODE_STARTS: usize = 3;
/// That holds in a title, in a name, and in any other value of up to this length.
const MOST_CODE_BYTES: usize = 64;

/// Three lines: the title's words, the other words, and hashes of the title. Each word has a space
/// on both sides.
pub struct Document(String);

/// A condition on a document. The index and a scan of documents give the same answer.
#[derive(Clone, Debug)]
pub enum Pattern {
    TitleWord(String),
    /// A longer word of the title starts so.
    TitlePrefix(String),
    /// These letters are anywhere in a word of the title.
    InTitle(String),
    OtherWord(String),
    OtherPrefix(String),
    TitleHash(String),
}

/// A variant of [`Pattern`] without its word.
pub type PatternKind = fn(String) -> Pattern;

/// A word of a query, in each of its spellings. For both words of `WH-1000`, one is `wh1000`.
#[derive(PartialEq)]
pub struct QueryWord(Vec<String>);

impl Document {
    pub fn of(ItemParts(parts): &ItemParts) -> Self {
        let mut lines = [" "; 3].map(String::from);
        let (mut seen, mut room) = (FxHashSet::default(), MOST_BYTES);
        for part in parts {
            let is_title = part.role == Role::Title;
            let has_codes =
                is_title || part.role == Role::Name || part.text.len() <= MOST_CODE_BYTES;
            let mut add = |word: &str| {
                if word.len() < room && seen.insert(xxh3_64(word.as_bytes())) {
                    room -= word.len() + 1;
                    lines[usize::from(!is_title)].extend([word, " "]);
                }
            };
            for folded in Folded::spellings(&part.text) {
                folded.words(WINDOW).for_each(&mut add);
                folded.joined().for_each(|word| add(&word));
                if has_codes {
                    folded.words(WINDOW).flat_map(ends_of_code).for_each(&mut add);
                    folded.spaced_codes().for_each(|word| add(&word));
                }
            }
            if is_title && room > 0 {
                title_hashes(&part.text).flatten().for_each(|hash| lines[2].extend([&hash, " "]));
            }
        }
        Self(lines.join("\n"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Pattern {
    /// Those for the items whose title is `query`: first as it is typed but for its case, and then
    /// also but for accents and punctuation.
    pub fn of_title(query: &str) -> impl Iterator<Item = Vec<Self>> {
        title_hashes(query).map(|hashes| hashes.into_iter().map(Self::TitleHash).collect())
    }

    /// A test of what [`Document::as_str`] gave.
    pub fn test(&self) -> impl Fn(&str) -> bool + use<> {
        let (line, needle, goes_on) = match self {
            Self::TitleWord(word) => (0, format!(" {word} "), false),
            Self::TitlePrefix(word) => (0, format!(" {word}"), true),
            Self::InTitle(letters) => (0, letters.clone(), false),
            Self::OtherWord(word) => (1, format!(" {word} "), false),
            Self::OtherPrefix(word) => (1, format!(" {word}"), true),
            Self::TitleHash(hash) => (2, format!(" {hash} "), false),
        };
        move |document| {
            let line = document.split('\n').nth(line).unwrap_or_default();
            let is_longer = |(at, _)| !line[at + needle.len()..].starts_with(' ');
            line.contains(&needle) && (!goes_on || line.match_indices(&needle).any(is_longer))
        }
    }
}

impl QueryWord {
    /// The distinct words of a search, the longest first, since those are usually the rarest.
    pub fn of_search(query: &str) -> Vec<Self> {
        Self::split(query, WINDOW)
    }

    /// The same for a sentence. Where it has no spaces, most of its words are pairs of characters.
    pub fn of_sentence(text: &str) -> Vec<Self> {
        Self::split(text, 2)
    }

    /// Where there are no spaces, the start of a word cannot be told from a word.
    pub fn is_unspaced(&self) -> bool {
        is_unspaced(&self.0[0])
    }

    pub fn is_short(&self) -> bool {
        self.0[0].chars().count() < FEWEST_INSIDE
    }

    /// Those of these kinds, in each spelling.
    pub fn patterns(&self, kinds: &[PatternKind]) -> Vec<Pattern> {
        let all = kinds.iter().flat_map(|kind| self.0.iter().cloned().map(kind));
        let is_usable = |pattern: &Pattern| match pattern {
            Pattern::InTitle(letters) => {
                !self.is_short() && !self.is_unspaced() && !letters.contains(char::is_numeric)
            }
            _ => true,
        };
        all.filter(is_usable).collect()
    }

    fn split(query: &str, window: usize) -> Vec<Self> {
        let [bare, other] = [Spelling::Bare, Spelling::Digraph].map(|by| Folded::new(query, by));
        let (mut words, mut earlier) = (Vec::new(), String::new());
        let mut seen = FxHashSet::default();
        for (bare, other) in bare.terms().zip(other.terms()) {
            for (word, digraphs) in bare.words(window).zip(other.words(window)) {
                // The short windows at the end of a run add nothing to the one before.
                let is_tail = is_unspaced(word) && earlier.ends_with(word);
                let mut spellings = vec![word.to_owned(), digraphs.to_owned()];
                spellings.extend(bare.joined().chain(other.joined()));
                spellings.dedup();
                if !is_tail && seen.insert(spellings.clone()) {
                    words.push(Self(spellings));
                }
                word.clone_into(&mut earlier);
            }
        }
        words.sort_by_key(|word| std::cmp::Reverse(word.0[0].len()));
        words
    }
}

/// `1000xm4`, `xm4` and `4` for `wh1000xm4`.
fn ends_of_code(word: &str) -> impl Iterator<Item = &str> {
    let pairs = word.chars().zip(word.char_indices().skip(1));
    let changes = pairs.filter(|(before, (_, c))| before.is_numeric() != c.is_numeric());
    changes.take(CODE_STARTS).map(|(_, (at, _))| &word[at..])
}

/// That of the title in lower case, and those of its words in each spelling.
fn title_hashes(title: &str) -> impl Iterator<Item = Vec<String>> {
    let hash = |kind: &str, words: Vec<&str>| {
        let hash = xxh3_64([kind, &words.join(" ")].concat().as_bytes());
        (!words.is_empty()).then(|| format!("{:012x}", hash >> 16))
    };
    let typed = hash("typed", title.to_lowercase().split_whitespace().collect());
    let folded = Folded::spellings(title).filter_map(|text| hash("folded", text.runs().collect()));
    [Vec::from_iter(typed), folded.collect()].into_iter()
}
