//! An item's most telling terms with their weights, and cosines between such sketches.
//!
//! The terms are the n-grams of the title's words, which match across inflections and compounds in
//! any language, the words of the other text, and short values such as a brand as wholes.

use bytemuck::{Pod, Zeroable};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::fold::{Folded, Spelling, is_unspaced};
use super::parts::{ItemParts, Part, Role};

const TERMS: usize = 32;
const GRAM_CHARS: usize = 4;
/// The characters of a word in a script without spaces.
const WINDOW: usize = 2;
/// A value up to this long is a label, such as a brand or a category.
const MOST_LABEL_BYTES: usize = 64;
/// The start of a long text says the most.
const MOST_WORDS_OF_TEXT: usize = 128;
const MOST_TERMS_READ: usize = 1024;

/// These weigh terms before their rarity does. A word of the title weighs about 1.
const LABEL_WEIGHT: f32 = 1.0;
const ATTRIBUTE_WEIGHT: f32 = 0.7;
const TEXT_WEIGHT: f32 = 0.4;

/// The most terms of a query, and the slots of its table.
const QUERY_TERMS: usize = 255;
const QUERY_SLOTS: usize = 1 << 14;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Term {
    pub hash: u32,
    weight: f32,
}

/// A vector of length 1, or 0. Zeros fill the places that are left.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Sketch {
    hashes: [u32; TERMS],
    /// In 255ths.
    weights: [u8; TERMS],
}

/// Two vectors, for comparing many sketches with both without a branch.
pub struct SketchQuery {
    /// By the last bits of a hash: a place in `terms`, or 0.
    slots: Box<[u8; QUERY_SLOTS]>,
    /// A hash, and its weight in each vector.
    terms: Box<[(u32, [f32; 2]); QUERY_TERMS + 1]>,
    count: usize,
}

impl Term {
    fn new(hash: u64, weight: f32) -> Self {
        Self { hash: hash as u32, weight }
    }

    /// Each of the item's terms once, with a weight that its rarity has yet to change.
    pub(super) fn all_of(ItemParts(parts): &ItemParts) -> Vec<Self> {
        let mut terms = Vec::new();
        for part in parts.iter().filter(|part| part.is_compared) {
            if terms.len() < MOST_TERMS_READ {
                add_terms(part, &mut terms);
            }
        }
        terms.sort_unstable_by(|a, b| a.hash.cmp(&b.hash).then(b.weight.total_cmp(&a.weight)));
        terms.dedup_by_key(|term| term.hash);
        terms
    }
}

fn add_terms(Part { attribute, text, role, .. }: &Part, terms: &mut Vec<Term>) {
    let term = |text: &str, weight| Term::new(xxh3_64(text.as_bytes()), weight);
    let is_label = text.len() <= MOST_LABEL_BYTES && text.starts_with(char::is_alphabetic);
    if is_label && *role != Role::Title {
        let hash = xxh3_64_with_seed(text.to_lowercase().as_bytes(), xxh3_64(attribute.as_bytes()));
        terms.push(Term::new(
            hash,
            if *role == Role::Text { LABEL_WEIGHT } else { ATTRIBUTE_WEIGHT },
        ));
    }
    if *role == Role::Attribute {
        return;
    }
    let start = &text[..text.floor_char_boundary(16 * MOST_WORDS_OF_TEXT)];
    for word in Folded::new(start, Spelling::Bare).words(WINDOW).take(MOST_WORDS_OF_TEXT) {
        if *role == Role::Text {
            terms.push(term(word, TEXT_WEIGHT));
        } else if is_unspaced(word) || word.contains(char::is_numeric) || word.len() == 1 {
            terms.push(term(word, 1.0));
        } else {
            let padded = format!(" {word} ");
            let bounds =
                Vec::from_iter(padded.char_indices().map(|(at, _)| at).chain([padded.len()]));
            let grams = bounds.windows(GRAM_CHARS + 1);
            // A long word counts for more than a short one, but not by its length.
            let weight = (grams.len() as f32).powf(-0.25);
            terms.extend(grams.map(|gram| term(&padded[gram[0]..gram[GRAM_CHARS]], weight)));
        }
    }
}

impl Sketch {
    /// Of a catalogue of `rows` items, `frequency` says how many have a hash.
    pub(super) fn new(terms: &[Term], rows: u32, frequency: impl Fn(u32) -> u32) -> Self {
        let mut weighted = Vec::from_iter(terms.iter().map(|&Term { hash, weight }| {
            let items = frequency(hash).max(1).min(rows);
            // The root of the usual rarity: the rarest terms are mostly names, which say little
            // about what kind of thing an item is.
            let rarity = ((rows as f32 + 1.0) / items as f32).ln().sqrt();
            (items > 1, weight * rarity, hash)
        }));
        // A term that no other item has gets only a place that is left over.
        weighted.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        weighted.truncate(TERMS);
        let length = weighted.iter().map(|(_, weight, _)| weight * weight).sum::<f32>().sqrt();
        let mut sketch = Self::zeroed();
        for (at, (_, weight, hash)) in weighted.into_iter().enumerate() {
            (sketch.hashes[at], sketch.weights[at]) =
                (hash, (weight / length * 255.0).round() as u8);
        }
        sketch
    }

    pub fn hashes(&self) -> impl Iterator<Item = u32> {
        self.terms().map(|term| term.hash)
    }

    pub fn cosine(&self, other: &Self) -> f32 {
        let weight =
            |hash| other.terms().find(|term| term.hash == hash).map_or(0.0, |term| term.weight);
        self.terms().fold(0.0, |sum, term| sum + term.weight * weight(term.hash)).min(1.0)
    }

    fn terms(&self) -> impl Iterator<Item = Term> {
        let weighted = self.hashes.iter().zip(&self.weights).filter(|(_, weight)| **weight > 0);
        weighted.map(|(&hash, &weight)| Term { hash, weight: f32::from(weight) / 255.0 })
    }
}

impl SketchQuery {
    /// The first of the sketches, and the direction of their weighted sum.
    pub fn new<'a>(weighted: impl Iterator<Item = (&'a Sketch, f32)>) -> Self {
        let (slots, terms) =
            (Box::new([0; QUERY_SLOTS]), Box::new([(0, [0.0; 2]); QUERY_TERMS + 1]));
        let mut query = Self { slots, terms, count: 0 };
        for (at, (sketch, weight)) in weighted.take(QUERY_TERMS / TERMS).enumerate() {
            for term in sketch.terms() {
                let slot = &mut query.slots[term.hash as usize % QUERY_SLOTS];
                if *slot == 0 {
                    query.count += 1;
                    *slot = query.count as u8;
                    query.terms[query.count].0 = term.hash;
                }
                // In the rare case that two terms have one slot, the later is left out.
                let (hash, [first, sum]) = &mut query.terms[*slot as usize];
                if *hash == term.hash {
                    *first += f32::from(at == 0) * term.weight;
                    *sum += weight * term.weight;
                }
            }
        }
        let length = query.terms().map(|(_, weight)| weight * weight).sum::<f32>().sqrt();
        for (_, [_, sum]) in &mut query.terms[1..=query.count] {
            *sum /= length.max(f32::MIN_POSITIVE);
        }
        query
    }

    /// Each hash with its weight in the sum.
    pub fn terms(&self) -> impl Iterator<Item = (u32, f32)> {
        self.terms[1..=self.count].iter().map(|&(hash, [_, sum])| (hash, sum))
    }

    /// With the first sketch, and with the sum.
    pub fn cosines(&self, sketch: &Sketch) -> [f32; 2] {
        let (mut with_first, mut with_sum) = (0.0, 0.0);
        for (&own, &weight) in sketch.hashes.iter().zip(&sketch.weights) {
            let (hash, [first, sum]) = self.terms[self.slots[own as usize % QUERY_SLOTS] as usize];
            let weight = (weight as u32 * (hash == own) as u32) as f32;
            with_first += weight * first;
            with_sum += weight * sum;
        }
        [with_first / 255.0, with_sum / 255.0]
    }
}
