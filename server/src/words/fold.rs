//! Folds case and accents, and splits text into words, in any script.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::{decompose_canonical, is_combining_mark};

/// Later characters of a word are not read.
const MOST_CHARS: usize = 32;
/// With longer ones, `4k` would find `4 kitchen towels`.
const LONGEST_UNIT: usize = 2;
/// Stands for any punctuation or symbol, and for a change between scripts with and without spaces.
const BREAK: char = '-';
/// Latin, Greek, Cyrillic, Hebrew and Arabic, whose marks people leave out when they type.
const OPTIONAL_MARKS: [std::ops::RangeInclusive<char>; 2] =
    ['\u{c0}'..='\u{6ff}', '\u{1e00}'..='\u{1fff}'];

/// How a letter such as `ä` is written without its accent.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    /// As `a`.
    Bare,
    /// As `ae`.
    Digraph,
}

/// Text in lower case and without accents, with only spaces and [`BREAK`] between its words.
#[derive(Clone, PartialEq)]
pub struct Folded(String);

impl Folded {
    pub fn new(text: &str, spelling: Spelling) -> Self {
        if text.is_ascii() {
            let mut bytes = text.as_bytes().to_ascii_lowercase();
            for byte in &mut bytes {
                match *byte {
                    b'a'..=b'z' | b'0'..=b'9' | b' ' => {}
                    b'\t'..=b'\r' => *byte = b' ',
                    _ => *byte = BREAK as u8,
                }
            }
            return Self(String::from_utf8(bytes).unwrap_or_default());
        }
        let mut folded = Self(String::with_capacity(text.len()));
        // Symbols go first, or `™` would become letters of the word before it.
        let plain = text.chars().filter(|&c| !is_invisible(c)).map(letter_or_break);
        for letter in plain.nfkc().flat_map(char::to_lowercase) {
            match replacement(letter, spelling) {
                Some(letters) => letters.chars().for_each(|letter| folded.push(letter)),
                None if OPTIONAL_MARKS.iter().any(|range| range.contains(&letter)) => {
                    decompose_canonical(letter, |part| {
                        if !is_combining_mark(part) {
                            folded.push(part);
                        }
                    });
                }
                None => folded.push(letter),
            }
        }
        folded
    }

    /// The bare spelling, and the one with digraphs if that differs.
    pub fn spellings(text: &str) -> impl Iterator<Item = Self> + use<> {
        let bare = Self::new(text, Spelling::Bare);
        let other = (!text.is_ascii()).then(|| Self::new(text, Spelling::Digraph));
        let other = other.filter(|other| *other != bare);
        [bare].into_iter().chain(other)
    }

    /// The stretches between spaces.
    pub fn terms(&self) -> impl Iterator<Item = Self> {
        self.0.split(' ').map(|term| Self(term.into()))
    }

    /// The stretches between spaces and punctuation. In a script without spaces, one has many words.
    pub fn runs(&self) -> impl Iterator<Item = &str> {
        self.0.split([' ', BREAK]).filter(|run| !run.is_empty())
    }

    /// In a script without spaces, any character may start a word. So a word there is each
    /// character with those that follow it, up to `window` in all.
    pub fn words(&self, window: usize) -> impl Iterator<Item = &str> {
        self.runs().flat_map(move |run| {
            let (starts, length) =
                if is_unspaced(run) { (usize::MAX, window) } else { (1, MOST_CHARS) };
            run.char_indices().take(starts).map(move |(at, _)| first_chars(&run[at..], length))
        })
    }

    /// The short terms that have punctuation inside, without it: `wh1000` for `WH-1000`.
    pub fn joined(&self) -> impl Iterator<Item = String> {
        let is_joined = |term: &&str| {
            term.len() <= MOST_CHARS
                && term.trim_matches(BREAK).contains(BREAK)
                && term.starts_with(char::is_alphabetic)
                && !term.chars().any(has_no_spaces)
        };
        self.0.split(' ').filter(is_joined).map(|term| term.replace(BREAK, ""))
    }

    /// A name and its number, or a number and its unit, without the space between them: `iphone15`
    /// for `iPhone 15`, and `500ml` for `500 ml`.
    pub fn spaced_codes(&self) -> impl Iterator<Item = String> {
        let terms = || self.0.split(' ').filter(|term| !term.is_empty());
        terms().zip(terms().skip(1)).filter_map(|(first, second)| {
            let (last, next) = (first.rsplit(BREAK).next()?, second.split(BREAK).next()?);
            let ends_in_digit = last.chars().next_back()?.is_numeric();
            let code = match (ends_in_digit, next.chars().next()?.is_numeric()) {
                // The `s` of `Men's` is no name, and nor is `a`.
                (false, true) if first.chars().nth(1).is_some() => first.replace(BREAK, "") + next,
                (true, false) if next.chars().count() <= LONGEST_UNIT => [last, next].concat(),
                _ => return None,
            };
            (code.len() <= MOST_CHARS && !code.chars().any(has_no_spaces)).then_some(code)
        })
    }

    fn push(&mut self, letter: char) {
        let last = self.0.chars().next_back();
        if last.is_some_and(|last| has_no_spaces(last) != has_no_spaces(letter)) {
            self.0.push(BREAK);
        }
        self.0.push(match letter {
            // Katakana as hiragana, which is what a keyboard gives first.
            'ァ'..='ヶ' => char::from_u32(letter as u32 - 0x60).unwrap_or(letter),
            _ => letter_or_break(letter),
        });
    }
}

/// Whether a word or a run is in a script without spaces.
pub fn is_unspaced(word: &str) -> bool {
    word.starts_with(has_no_spaces)
}

pub fn first_chars(text: &str, count: usize) -> &str {
    let end = if text.len() <= count { None } else { text.char_indices().nth(count) };
    end.map_or(text, |(end, _)| &text[..end])
}

/// Korean has spaces, but none between the parts of its many compounds.
fn has_no_spaces(letter: char) -> bool {
    matches!(letter,
        '\u{e00}'..='\u{fff}' // Thai, Lao and Tibetan
        | '\u{1000}'..='\u{109f}' // Burmese
        | '\u{1780}'..='\u{17ff}' // Khmer
        | '\u{3005}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}' // Chinese and Japanese
        | '\u{ac00}'..='\u{d7af}' // Korean
    )
}

/// The soft hyphen, the Arabic stretch, the joiners and the selectors of variants.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{640}' | '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}')
}

fn letter_or_break(c: char) -> char {
    match c {
        _ if c.is_whitespace() => ' ',
        _ if c.is_alphanumeric() || is_combining_mark(c) => c,
        _ => BREAK,
    }
}

/// For the letters that Unicode does not decompose, and for digraphs.
fn replacement(letter: char, spelling: Spelling) -> Option<&'static str> {
    Some(match (letter, spelling) {
        ('ä', Spelling::Digraph) | ('æ', _) => "ae",
        ('ö' | 'ø', Spelling::Digraph) | ('œ', _) => "oe",
        ('ü', Spelling::Digraph) => "ue",
        ('å', Spelling::Digraph) => "aa",
        ('ø', _) => "o",
        ('ß', _) => "ss",
        ('þ', _) => "th",
        ('đ' | 'ð', _) => "d",
        ('ł', _) => "l",
        ('ı', _) => "i",
        ('ς', _) => "σ",
        _ => return None,
    })
}
