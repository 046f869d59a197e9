//! Passes over what stands beside a list of JSON, however long, and notes what it says of pages.

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::pages::Page;
use super::position::Position;

pub struct Beside<'a> {
    pub key: &'a str,
    pub page: &'a mut Page,
    pub position: &'a Position,
}

impl Beside<'_> {
    fn note<E>(self, value: impl Into<Value>) -> Result<bool, E> {
        self.page.note(self.key, &value.into());
        Ok(false)
    }
}

impl<'de> DeserializeSeed<'de> for Beside<'_> {
    /// Whether it is or has a list with something in it.
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<bool, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Beside<'_> {
    type Value = bool;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E: Error>(self) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<bool, E> {
        self.note(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<bool, E> {
        self.note(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<bool, E> {
        self.note(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<bool, E> {
        self.note(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<bool, E> {
        self.note(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<bool, A::Error> {
        let mut is_filled = false;
        while list.next_element::<IgnoredAny>()?.is_some() {
            self.position.start_row();
            is_filled = true;
        }
        Ok(is_filled)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<bool, A::Error> {
        let Self { key: outer, page, position } = self;
        let mut has_list = false;
        while let Some(inner) = object.next_key::<String>()? {
            let key = Page::key_within(outer, &inner);
            has_list |= object.next_value_seed(Beside { key, page, position })?;
        }
        Ok(has_list)
    }
}
