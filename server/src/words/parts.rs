//! What each of an item's values is to the lexical index.

use serde_json::Value;

use crate::catalog::item::{ALIASES, elements};
use crate::catalog::{Item, TextFields};

/// A longer text is prose, and no title or label.
const MOST_TITLE_BYTES: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Title,
    /// Any other of the text fields.
    Text,
    /// A string outside of the text fields.
    Attribute,
    /// An id, an alias or a number. It is searched for, and makes no two items alike.
    Name,
}

pub struct Part<'a> {
    pub attribute: &'a str,
    /// Without markup.
    pub text: String,
    pub role: Role,
    /// Whether items are compared by it.
    pub is_compared: bool,
}

pub struct ItemParts<'a>(pub(super) Vec<Part<'a>>);

impl<'a> ItemParts<'a> {
    /// If `fields` names the text fields, items are compared by those alone.
    pub fn of(item: &'a Item, fields: &TextFields) -> Self {
        let text_fields = fields.fields_of(item);
        let title = TextFields::usual_title(item).or(text_fields.first().copied());
        let id =
            Part { attribute: "", text: item.id.clone(), role: Role::Name, is_compared: false };
        let mut parts = vec![id];
        for (attribute, values) in &item.attributes {
            let is_text = text_fields.contains(&attribute.as_str());
            for value in elements(values) {
                let text = TextFields::plain_text(value);
                let role = match value {
                    _ if attribute == ALIASES => Role::Name,
                    Value::String(string) if is_address(string) => continue,
                    _ if title == Some(attribute) && text.len() <= MOST_TITLE_BYTES => Role::Title,
                    _ if is_text => Role::Text,
                    Value::String(_) => Role::Attribute,
                    _ => Role::Name,
                };
                let is_compared = role != Role::Name && (is_text || fields.0.is_empty());
                parts.push(Part { attribute, text, role, is_compared });
            }
        }
        // An item has room for only so many words, and a long text takes what is left.
        parts.sort_by_key(|part| (part.role != Role::Title, part.text.len() > MOST_TITLE_BYTES));
        Self(parts)
    }
}

fn is_address(text: &str) -> bool {
    ["http://", "https://", "data:"].iter().any(|start| text.starts_with(start))
        && !text.contains(' ')
}
