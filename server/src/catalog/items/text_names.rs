//! Finds an item's text under names that are not the usual ones, such as `prod_name` or `title.en`.

use serde_json::Value;

use super::item::{Attributes, elements};

const TITLE_WORDS: [&str; 16] = [
    "title",
    "name",
    "headline",
    "titel",
    "titre",
    "titulo",
    "título",
    "titolo",
    "nom",
    "nombre",
    "nome",
    "naam",
    "bezeichnung",
    "artikelbezeichnung",
    "artikelname",
    "produktname",
];
const CATEGORY_WORDS: [&str; 8] = [
    "categories",
    "category",
    "kategorie",
    "kategorien",
    "catégorie",
    "catégories",
    "categoria",
    "categorías",
];
const DESCRIPTION_WORDS: [&str; 12] = [
    "description",
    "desc",
    "descr",
    "synopsis",
    "plot",
    "beschreibung",
    "artikelbeschreibung",
    "produktbeschreibung",
    "descripción",
    "descripcion",
    "descrizione",
    "omschrijving",
];
/// Beside these, a word such as `name` is still about the item.
const OWN_WORDS: [&str; 14] = [
    "product",
    "prod",
    "item",
    "article",
    "display",
    "full",
    "long",
    "detail",
    "fields",
    "attributes",
    "data",
    "rendered",
    "post",
    "default",
];
/// Beside these, it is about something else.
const OTHER_WORDS: &str = "type group section category categories class department index brand \
    color colour size option options attribute variant variants image images file download tax shipping \
    user customer author artist seller store shop vendor supplier manufacturer parent first last id \
    code url key language country city status tag tags meta source field unit";

#[derive(Clone, Copy)]
pub enum TextPart {
    Title,
    Categories,
    Description,
}

/// In lower case. A remark in brackets, as in `Categories (x,y,z...)`, is left out.
pub fn words_of_name(name: &str) -> Vec<String> {
    let (mut words, mut previous) = (Vec::<String>::new(), ' ');
    for letter in name.split('(').next().unwrap_or(name).chars() {
        if letter.is_alphabetic() {
            if !previous.is_alphabetic() || previous.is_lowercase() && letter.is_uppercase() {
                words.push(String::new());
            }
            words.last_mut().into_iter().for_each(|word| word.extend(letter.to_lowercase()));
        }
        previous = letter;
    }
    words
}

/// The attribute whose name has a word for the part, and whose value has words. Of several
/// languages it is English, or else the first.
pub fn find(part: TextPart, attributes: &Attributes) -> Option<&str> {
    let heads: &[&str] = match part {
        TextPart::Title => &TITLE_WORDS,
        TextPart::Categories => &CATEGORY_WORDS,
        TextPart::Description => &DESCRIPTION_WORDS,
    };
    let is_list = matches!(part, TextPart::Categories);
    let rank = |name: &str| {
        let mut words = words_of_name(name);
        words.remove(words.iter().position(|word| heads.contains(&word.as_str()))?);
        words.retain(|word| !(is_list && word == "name"));
        let is_other = |word: &String| OTHER_WORDS.split(' ').any(|other| other == word);
        let is_unknown = |word: &&String| word.len() > 2 && !OWN_WORDS.contains(&word.as_str());
        let unknown = words.iter().filter(is_unknown).count();
        let fits = !words.iter().any(is_other) && unknown <= usize::from(!is_list);
        fits.then(|| (unknown, !words.iter().any(|word| word == "en")))
    };
    // A list of titles is that of the item's reviews or parts.
    let is_text = |value: &Value| (is_list || value.is_string()) && word_count(value) > 0;
    let ranked = attributes.iter().filter(|(_, value)| is_text(value));
    let ranked = ranked.filter_map(|(name, _)| Some((rank(name)?, name.as_str())));
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, name)| name)
}

/// A link, a date or a number has none.
pub fn word_count(value: &Value) -> usize {
    let is_word = |word: &&str| {
        let letters = word.chars().filter(|c| c.is_alphabetic()).count();
        letters * 2 > word.chars().count() && !word.contains("://")
    };
    let texts = elements(value).iter().filter_map(Value::as_str);
    // More than a sentence tells nothing new, and takes time.
    texts.flat_map(str::split_whitespace).take(32).filter(is_word).count()
}
