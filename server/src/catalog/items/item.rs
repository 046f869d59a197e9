//! An item: an id and flat attributes, in their given order.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::error::{ApiError, ErrorCode, api_bail, quoted};

pub const MAX_ITEM_BYTES: usize = 1 << 20;
pub const MAX_ITEM_VALUES: usize = 10_000;
pub const MAX_NAME_BYTES: usize = 1024;
/// Starts the keys that are stored in place of a name. No text has these control characters.
pub const RESERVED_PREFIX: &str = "\u{1}\u{2}\u{1}";
pub const ID: &str = "id";
pub const ALIASES: &str = "aliases";

pub type Attributes = Map<String, Value>;

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub id: String,
    pub attributes: Attributes,
}

/// An item that is known to be within the limits, in the form in which it is stored.
pub struct StoredItem {
    pub id: String,
    /// An object with `id` first.
    pub json: String,
}

/// The id and the aliases of a stored item. Reading them copies nothing, and skips the rest.
#[derive(Deserialize)]
pub struct StoredNames<'a> {
    #[serde(borrow)]
    pub id: Cow<'a, str>,
    #[serde(borrow, default)]
    aliases: Vec<Alias<'a>>,
}

/// Serde borrows only a `Cow` that is a field itself.
#[derive(Deserialize)]
struct Alias<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> StoredNames<'a> {
    pub fn of(json: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        self.aliases.iter().map(|alias| &*alias.0)
    }
}

impl Item {
    /// Validates a flat object that has an `id`. An attribute that is null is left out.
    pub fn from_object(mut attributes: Attributes) -> Result<Self, ApiError> {
        let id = name_from(attributes.shift_remove(ID).as_ref().unwrap_or(&Value::Null), ID)?;
        attributes.retain(|_, value| !value.is_null());
        for (name, value) in &mut attributes {
            if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
                let expected = format!("1 to {MAX_NAME_BYTES} bytes and no NUL");
                api_bail!(
                    InvalidRequest,
                    "the attribute name {} must have {expected}",
                    quoted(name)
                );
            }
            if name == ALIASES {
                let names = elements(value).iter().map(|alias| name_from(alias, "an alias"));
                *value = names.collect::<Result<Vec<_>, _>>()?.into();
            } else if elements(value).iter().any(|v| v.is_null() || v.is_array() || v.is_object()) {
                let expected = "a string, number, boolean or a list of those";
                api_bail!(InvalidRequest, "the attribute {} must be {expected}", quoted(name));
            }
        }
        Ok(Self { id, attributes })
    }

    /// Reads what [`Item::stored`] wrote.
    pub fn from_stored(json: &str) -> anyhow::Result<Self> {
        let mut attributes: Attributes = serde_json::from_str(json)?;
        match attributes.shift_remove(ID) {
            Some(Value::String(id)) => Ok(Self { id, attributes }),
            _ => anyhow::bail!("a stored item has no id"),
        }
    }

    pub fn stored(self) -> Result<StoredItem, ApiError> {
        let id = self.id.clone();
        let json = Value::Object(self.into_object()).to_string();
        check_size(&json)?;
        Ok(StoredItem { id, json })
    }

    /// With `id` first.
    pub fn into_object(mut self) -> Attributes {
        self.attributes.shift_insert(0, ID.into(), self.id.into());
        self.attributes
    }

    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        self.attributes.get(ALIASES).into_iter().flat_map(elements).filter_map(Value::as_str)
    }
}

/// Parses one object, unless it is too large to be an item.
pub fn parse_object(json: &str) -> Result<Attributes, ApiError> {
    check_size(json)?;
    serde_json::from_str(json).map_err(|error| {
        let message = error.to_string();
        // The text is one line or one element of something larger, so serde's line would mislead.
        let cause = message.split(" at line ").next().unwrap_or_default();
        let cause = &cause[..cause.floor_char_boundary(200)];
        let column = error.column();
        ErrorCode::InvalidRequest
            .because(format!("expected a JSON object: {cause} at column {column}"))
    })
}

fn check_size(json: &str) -> Result<(), ApiError> {
    if json.len() > MAX_ITEM_BYTES {
        api_bail!(TooLarge, "the item has {} bytes, and may have {MAX_ITEM_BYTES}", json.len());
    }
    if json.len() > MAX_ITEM_VALUES && count_values(json.as_bytes()) > MAX_ITEM_VALUES {
        api_bail!(TooLarge, "the item has more than {MAX_ITEM_VALUES} values");
    }
    Ok(())
}

/// About how many values a JSON text holds. Parsed, each takes far more room than its text.
pub fn count_values(json: &[u8]) -> usize {
    let (mut values, mut in_string, mut escaped) = (0, false, false);
    for &byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => values += 1,
            _ => {}
        }
    }
    values
}

/// An id or an alias: a string as it is, or an integer in decimal.
pub fn name_from(value: &Value, what: &str) -> Result<String, ApiError> {
    let name = match value {
        Value::String(name) => name.clone(),
        Value::Number(number) if !number.is_f64() => number.to_string(),
        Value::Null => api_bail!(InvalidRequest, "{what} is missing"),
        other => {
            let found = quoted(&other.to_string());
            api_bail!(InvalidRequest, "{what} must be a string or a 64-bit integer, not {found}")
        }
    };
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
        api_bail!(InvalidRequest, "{what} must have 1 to {MAX_NAME_BYTES} bytes and no NUL");
    }
    if name.starts_with(RESERVED_PREFIX) {
        api_bail!(InvalidRequest, "{what} must not start with {}", quoted(RESERVED_PREFIX));
    }
    Ok(name)
}

/// The elements of a list, or a lone value as a list of one.
pub fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(json: &str) -> Result<String, ApiError> {
        Ok(Item::from_object(parse_object(json)?)?.stored()?.json)
    }

    #[test]
    fn an_item_keeps_its_order_and_its_exact_id() {
        let json = stored(r#"{"z": 1.5, "id": 7, "gone": null, "aliases": 8, "a": ["x", true]}"#);
        assert_eq!(json.unwrap(), r#"{"id":"7","z":1.5,"aliases":["8"],"a":["x",true]}"#);
        assert_eq!(stored(r#"{"id": " 007"}"#).unwrap(), r#"{"id":" 007"}"#);
    }

    #[test]
    fn the_names_alone_are_those_of_the_whole_item() {
        for json in [
            r#"{"id": 7, "title": "\"aliases\": [\"no\"]", "sizes": [1, 2.5]}"#,
            r#"{"aliases": 8, "id": "a\"b"}"#,
            r#"{"id": "é", "aliases": ["tab\t", "x", 9]}"#,
        ] {
            let json = stored(json).unwrap();
            let (names, item) =
                (StoredNames::of(&json).unwrap(), Item::from_stored(&json).unwrap());
            assert!(names.id == item.id && names.aliases().eq(item.aliases()), "{json}");
        }
    }

    #[test]
    fn what_is_not_an_item_is_refused_by_name() {
        let many = format!(r#"{{"id": "a", "b": [{}0]}}"#, "0,".repeat(MAX_ITEM_VALUES));
        for (json, cause) in [
            ("[1]", "expected a JSON object"),
            (r#"{"title": "a"}"#, "id is missing"),
            (r#"{"id": 1.5}"#, "64-bit integer"),
            (r#"{"id": ""}"#, "1 to 1024 bytes"),
            (r#"{"id": "a", "size": {"w": 1}}"#, "\"size\""),
            (r#"{"id": "a", "aliases": [true]}"#, "an alias"),
            (&many, "10000 values"),
        ] {
            assert!(stored(json).unwrap_err().detail.contains(cause), "{cause}");
        }
        assert!(stored(&format!(r#"{{"id": "a", "b": "{}"}}"#, "\\\",".repeat(20_000))).is_ok());
    }
}
