//! Where an item says that its picture is.

use serde_json::Value;
use url::Url;

use crate::catalog::item::elements;

const LONGEST_ADDRESS: usize = 8192;

/// An attribute's text, as it stands in the catalogue.
#[derive(Clone)]
pub struct Address(String);

#[derive(Debug, PartialEq)]
pub enum Location<'a> {
    Web(Url),
    File(&'a str),
}

impl Address {
    /// Of several pictures, the first is the main one. Some exports have them in one cell.
    pub fn first_in(value: &Value) -> Option<Self> {
        let mut texts = elements(value).iter().filter_map(Value::as_str).map(str::trim);
        let text = texts.find(|text| !text.is_empty())?;
        let ends = text.match_indices([',', ';', '|', ' ', '\n']).map(|(at, _)| at).take(64);
        let starts_url = |&at: &usize| {
            let rest = text[at + 1..].trim_start();
            rest.starts_with("https://") || rest.starts_with("http://")
        };
        let first = &text[..ends.into_iter().find(starts_url).unwrap_or(text.len())];
        Some(Self(first[..first.floor_char_boundary(LONGEST_ADDRESS + 4)].into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The error never repeats the address, which may hold a secret.
    pub fn location(&self) -> Result<Location<'_>, String> {
        let text = self.as_str();
        if text.len() > LONGEST_ADDRESS {
            return Err(format!("its address has over {LONGEST_ADDRESS} bytes"));
        }
        // A page's own spelling of a URL, which leaves the scheme to the page.
        let scheme = if text.starts_with("//") { "https:" } else { "" };
        match Url::parse(&format!("{scheme}{text}")) {
            Ok(url) if is_http(&url) => Ok(Location::Web(url)),
            Ok(url) if url.scheme() == "data" || !url.cannot_be_a_base() => {
                Err("its URL must start with http:// or https://".into())
            }
            // A file's name may have a colon.
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Ok(Location::File(text)),
            Err(error) => Err(format!("its URL is not valid: {error}")),
        }
    }
}

pub fn is_http(url: &Url) -> bool {
    ["http", "https"].contains(&url.scheme())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_address_is_the_first_http_url_or_path_of_an_attribute() {
        for (value, expected) in [
            (json!(["", " a/b c.jpg ", "d.jpg"]), "file a/b c.jpg"),
            (json!("front:1.png"), "file front:1.png"),
            (json!("//cdn.test/a.jpg"), "https://cdn.test/a.jpg"),
            (json!("HTTP://a.test/w_1,h_2/a.jpg, https://a.test/b"), "http://a.test/w_1,h_2/a.jpg"),
            (json!("http://0x7f.1/a"), "http://127.0.0.1/a"),
            (json!("file:///a.jpg"), "its URL must start with http:// or https://"),
            (json!("data:image/png;base64,AA"), "its URL must start with http:// or https://"),
            (json!("http://[hush"), "its URL is not valid: invalid IPv6 address"),
            (json!("é".repeat(9000)), "its address has over 8192 bytes"),
        ] {
            let found = match Address::first_in(&value).unwrap().location() {
                Ok(Location::Web(url)) => url.into(),
                Ok(Location::File(path)) => format!("file {path}"),
                Err(reason) => reason,
            };
            assert_eq!(found, expected);
        }
        assert!(Address::first_in(&json!([" ", 7])).is_none());
    }
}
