//! The text of an item that an encoder reads.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::html;
use super::item::{ALIASES, Attributes, Item, elements};
use super::text_names::{self, TextPart};

/// Title, brand, categories and description, each with its usual names, the best first.
const USUAL_NAMES: [&[&str]; 4] = [
    &[
        "title",
        "name",
        "producttitle",
        "productname",
        "itemtitle",
        "itemname",
        "movietitle",
        "booktitle",
        "headline",
    ],
    &["brand", "brandname", "vendor", "manufacturer", "author", "authors"],
    &[
        "categories",
        "category",
        "genres",
        "genre",
        "producttype",
        "productcategory",
        "section",
        "class",
        "type",
    ],
    &[
        "description",
        "productdescription",
        "bodyhtml",
        "body",
        "summary",
        "overview",
        "abstract",
        "shortdescription",
        "text",
        "content",
    ],
];

/// The attributes that make an item's text. With none named, they are found by their usual names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TextFields(pub Vec<String>);

impl TextFields {
    pub fn text_of(&self, item: &Item) -> String {
        let part = |name: &str| words(&item.attributes[name]).collect::<Vec<_>>().join(", ");
        let parts = self.fields_of(item).into_iter().map(part);
        Vec::from_iter(parts.filter(|part| !part.is_empty())).join(". ")
    }

    /// The attributes that make the item's text, in the text's order.
    pub fn fields_of<'a>(&self, item: &'a Item) -> Vec<&'a str> {
        let is_filled = |value: &Value| value.as_str().is_none_or(|text| !text.trim().is_empty());
        let filled =
            item.attributes.iter().filter(|(_, value)| elements(value).iter().any(is_filled));
        let names: Vec<&str> = filled.map(|(name, _)| name.as_str()).collect();
        if !self.0.is_empty() {
            return self.among(names.iter().copied());
        }
        let [title, brand, categories, description] =
            USUAL_NAMES.map(|spellings| usual_name(spellings, names.iter().copied()));
        let other = |part| text_names::find(part, &item.attributes);
        let title = title.or_else(|| other(TextPart::Title));
        // Gorse's items have no other text.
        let title = title.or_else(|| usual_name(&["comment"], names.iter().copied()));
        let categories = categories.or_else(|| other(TextPart::Categories));
        let description = description.or_else(|| other(TextPart::Description));
        [title, brand, categories, description.filter(|&name| Some(name) != title)]
            .into_iter()
            .flatten()
            .collect()
    }

    /// The attribute that has a usual name of a title, whether it is one of the text fields or not.
    pub fn usual_title(item: &Item) -> Option<&str> {
        usual_name(USUAL_NAMES[0], item.attributes.keys().map(String::as_str))
    }

    /// One value as a reader sees it.
    pub fn plain_text(value: &Value) -> String {
        value.as_str().map_or_else(|| value.to_string(), |text| html::to_text(text.trim()).into())
    }

    /// For items whose names say nothing: the first attribute with a few words that differ from
    /// item to item, and the one with the most.
    pub fn by_values(items: &[&Attributes]) -> Self {
        let mut columns = IndexMap::<&str, (usize, HashSet<&Value>)>::new();
        for (name, value) in items.iter().copied().flatten().filter(|(name, _)| *name != ALIASES) {
            let (words, values) = columns.entry(name).or_default();
            *words += text_names::word_count(value);
            values.insert(value);
        }
        columns.retain(|_, (words, values)| {
            *words * 2 >= items.len() * 3 && values.len() * 2 > items.len()
        });
        let longest =
            columns.iter().rev().max_by_key(|(_, (words, _))| *words).map(|(name, _)| name);
        let mut names =
            Vec::from_iter(columns.keys().take(1).chain(longest).map(|&name| name.to_owned()));
        names.dedup();
        Self(names)
    }

    /// Those of `names` that are named as text, or have a usual name of it.
    pub fn among<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Vec<&'a str> {
        if !self.0.is_empty() {
            return self.0.iter().filter_map(|field| names.clone().find(|n| n == field)).collect();
        }
        USUAL_NAMES.iter().filter_map(|spellings| usual_name(spellings, names.clone())).collect()
    }
}

/// The name that matches the earliest spelling, whatever its case, spaces and punctuation.
pub fn usual_name<'a>(
    spellings: &[&str],
    names: impl Iterator<Item = &'a str> + Clone,
) -> Option<&'a str> {
    spellings.iter().find_map(|spelling| {
        names.clone().find(|name| {
            let letters = without_type(name)
                .bytes()
                .filter(|byte| !byte.is_ascii() || byte.is_ascii_alphanumeric());
            letters.map(|letter| letter.to_ascii_lowercase()).eq(spelling.bytes())
        })
    })
}

/// RecBole's headers end in a type, as in `item_id:token`.
pub fn without_type(name: &str) -> &str {
    [":token", ":token_seq", ":float", ":float_seq"]
        .iter()
        .find_map(|kind| name.strip_suffix(kind))
        .unwrap_or(name)
}

fn words(value: &Value) -> impl Iterator<Item = String> {
    elements(value).iter().map(TextFields::plain_text).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_follows_the_fields_and_not_the_file() {
        let json = r#"{"id":"a","Body (HTML)":"Warm","price":3,"Title":" ","Product Name":"Hat","genres":["x","y"]}"#;
        let item = Item::from_stored(json).unwrap();
        assert_eq!(TextFields::default().text_of(&item), "Hat. x, y. Warm");
        let named = TextFields(["price", "absent", "Product Name"].map(String::from).into());
        assert_eq!(named.text_of(&item), "3. Hat");
    }

    #[test]
    fn text_under_other_names_is_found_in_one_language() {
        for (attributes, text) in [
            (
                r#""product_type_name":"Shirt","prod_name":"Linen","detail_desc":"Loose""#,
                "Linen. Loose",
            ),
            (
                r#""name.de":"Hut","name.en":"Hat","desc-de_DE":"Warm!","desc-en_US":"Warm""#,
                "Hat. Warm",
            ),
            (r#""artistName":"Ada","trackName":"Salt","image_description":"Cover""#, "Salt"),
            (
                r#""Name *":"Hat","Categories (x,y,z...)":["a","b"],"Comment":"Reorder""#,
                "Hat. a, b",
            ),
            (r#""display_name":"https://a.test/hat","prod_name":"1234""#, ""),
        ] {
            let item = Item::from_stored(&format!(r#"{{"id":"a",{attributes}}}"#)).unwrap();
            assert_eq!(TextFields::default().text_of(&item), text);
        }
    }
}
