//! The text of an item that an encoder reads.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::html;
use super::item::{Item, elements};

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
        let is_filled = |value: &Value| value.as_str().is_none_or(|text| !text.trim().is_empty());
        let filled =
            item.attributes.iter().filter(|(_, value)| elements(value).iter().any(is_filled));
        let names: Vec<&str> = filled.map(|(name, _)| name.as_str()).collect();
        let part = |name: &str| words(&item.attributes[name]).collect::<Vec<_>>().join(", ");
        let parts = self.among(names.iter().copied()).into_iter().map(part);
        Vec::from_iter(parts.filter(|part| !part.is_empty())).join(". ")
    }

    /// Those of `names` that make the text, in the text's order.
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
    let text = |value: &Value| {
        value.as_str().map_or_else(|| value.to_string(), |s| html::to_text(s.trim()).into())
    };
    elements(value).iter().map(text).filter(|text| !text.is_empty())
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
}
