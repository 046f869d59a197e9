//! The name of a column, whatever its case and punctuation.
//!
//! Lists of names and of words are given as one text, with spaces between them.

use crate::catalog::without_type;

pub struct Name {
    /// As the file has it.
    pub text: String,
    letters: String,
    /// The letters after the last point: `sku` for `items.sku`.
    leaf: String,
    /// Without numbers.
    words: Vec<String>,
    /// 2 for `Item 2 SKU`.
    pub number: Option<u32>,
}

impl Name {
    pub fn new(text: &str) -> Self {
        let bare = without_type(text);
        let (mut words, mut previous) = (Vec::<String>::new(), ' ');
        for letter in bare.replace('#', " number ").chars() {
            if letter.is_alphanumeric() {
                if !previous.is_alphanumeric() || previous.is_lowercase() && letter.is_uppercase() {
                    words.push(String::new());
                }
                words.last_mut().into_iter().for_each(|word| word.extend(letter.to_lowercase()));
            }
            previous = letter;
        }
        let number = words.iter().find_map(|word| word.parse().ok());
        words.retain(|word| word.parse::<u32>().is_err());
        let leaf = letters(bare.rsplit('.').next().unwrap_or(bare));
        Self { text: text.to_owned(), letters: letters(bare), leaf, words, number }
    }

    /// Its place among `names`.
    pub fn rank(&self, names: &str) -> Option<usize> {
        names.split(' ').position(|name| name == self.letters)
    }

    pub fn leaf_rank(&self, names: &str) -> Option<usize> {
        names.split(' ').position(|name| name == self.leaf)
    }

    /// A nested name that ends in one of `names` comes after all that are one.
    pub fn nested_rank(&self, names: &str) -> Option<usize> {
        self.rank(names).or_else(|| Some(names.split(' ').count() + self.leaf_rank(names)?))
    }

    pub fn is(&self, names: &str) -> bool {
        self.rank(names).is_some()
    }

    pub fn starts_with(&self, letters: &str) -> bool {
        self.letters.starts_with(letters)
    }

    pub fn has_word(&self, words: &str) -> bool {
        self.words.iter().any(|word| is_among(words, word))
    }

    pub fn has_only_words(&self, lists: &[&str]) -> bool {
        self.words.iter().all(|word| lists.iter().any(|words| is_among(words, word)))
    }

    pub fn ends_in(&self, words: &str) -> bool {
        self.words.last().is_some_and(|word| is_among(words, word))
    }

    /// Whether its last two words are one of each list, in either order.
    pub fn ends_in_pair(&self, these: &str, those: &str) -> bool {
        let [.., first, second] = &self.words[..] else { return false };
        [(first, second), (second, first)]
            .iter()
            .any(|(this, that)| is_among(these, this) && is_among(those, that))
    }

    /// `items` for `items.sku`.
    pub fn parent(&self) -> Option<&str> {
        self.text.rsplit_once('.').map(|(parent, _)| parent).filter(|_| !self.leaf.is_empty())
    }

    /// `sku` for `items.sku`.
    pub fn last_part(&self) -> Self {
        Self::new(self.parent().map_or(&self.text, |parent| &self.text[parent.len() + 1..]))
    }

    /// Whether the two differ only in their numbers.
    pub fn is_in_series_with(&self, other: &Self) -> bool {
        self.number.is_some() && other.number.is_some() && self.words == other.words
    }

    pub fn has_leaf_of(&self, other: &Self) -> bool {
        self.leaf == other.leaf
    }
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn letters(text: &str) -> String {
    text.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
