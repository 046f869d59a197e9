//! JSON Lines, a JSON array, a list inside an object, and objects that each span several lines.

use std::cell::Cell;
use std::io::{self, BufRead, Read};

use anyhow::{Result, anyhow};
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::flatten::flatten;
use super::input::{Input, NOT_UTF8};
use super::{OnRow, Row, Typing};
use crate::catalog::item::{MAX_ITEM_BYTES, parse_object};
use crate::catalog::{Attributes, Event};

/// The keys under which APIs give their lists.
const LIST_KEYS: [&str; 8] =
    ["items", "products", "events", "articles", "data", "results", "records", "rows"];

pub fn is_json(preview: &[u8]) -> bool {
    matches!(tokens(preview)[..], [b'{', ..] | [b'[', b'{' | b']', ..])
}

pub fn read(input: Input, take: OnRow) -> Result<()> {
    let start = tokens(&input.preview);
    let mut lines =
        input.preview.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    let (first, second) = (lines.next().unwrap_or_default(), lines.next());
    let has_lines = second.is_some_and(|line| line.starts_with(b"{"));
    let opens_with = |key: &&str| {
        [&b"{"[..], b"]"]
            .iter()
            .any(|next| start.starts_with(&[format!("{{\"{key}\":[").as_bytes(), next].concat()))
    };
    let is_list = start[0] == b'[' || !has_lines && LIST_KEYS.iter().any(opens_with);
    if !is_list && (has_lines || second.is_none() || first.trim_ascii_end().ends_with(b"}")) {
        return input.for_each_line(1, |line, json| take(row(line, json)));
    }

    let position = TextPosition::default();
    let mut parser = serde_json::Deserializer::from_reader(PositionReader {
        content: input.content,
        position: &position,
    });
    let mut rows = RowVisitor { position: &position, take, failure: None };
    let outcome = if is_list {
        (&mut rows).deserialize(&mut parser).and_then(|()| parser.end())
    } else {
        parser.into_iter::<Box<RawValue>>().try_for_each(|json| rows.push(&json?))
    };
    outcome.map_err(|error| match rows.failure {
        Some(failure) => failure,
        None if error.to_string().contains("invalid unicode") => {
            anyhow!("line {}: {NOT_UTF8}", error.line())
        }
        None if error.is_io() => anyhow!("line {}: {error}", position.breaks.get() + 1),
        None => anyhow!("it is not valid JSON: {error}"),
    })
}

/// The start of the text, without its white space.
fn tokens(preview: &[u8]) -> Vec<u8> {
    preview.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).take(32).collect()
}

fn row(line: u64, json: Result<&str>) -> Row {
    let mut typing = Typing::Json;
    let values = json.and_then(|json| {
        let object = parse_object(json)?;
        if json.starts_with("{\"id\":\"") && serde_json::to_string(&object)? == json {
            typing = Typing::ExportedItem;
        } else if is_exported_event(json, &object) {
            typing = Typing::ExportedEvent;
        }
        flatten(object)
    });
    Row { line, typing, values }
}

fn is_exported_event(json: &str, object: &Attributes) -> bool {
    let exported = || serde_json::to_string(&Event::from_object(object).ok()?).ok();
    json.starts_with("{\"user\":\"")
        && object.contains_key("basket")
        && exported().is_some_and(|exported| exported == json)
}

#[derive(Default)]
struct TextPosition {
    breaks: Cell<u64>,
    /// Since the last row ended.
    bytes: Cell<usize>,
}

/// The parser reads no further than it must, so this knows its line and bounds a row.
struct PositionReader<'a> {
    content: Box<dyn BufRead>,
    position: &'a TextPosition,
}

impl Read for PositionReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (read, TextPosition { breaks, bytes }) = (self.content.read(buffer)?, self.position);
        breaks.set(breaks.get() + line_breaks(&buffer[..read]));
        bytes.set(bytes.get() + read);
        // Room for the indentation.
        if bytes.get() > 2 * MAX_ITEM_BYTES {
            return Err(io::Error::other(format!(
                "an object has over {MAX_ITEM_BYTES} bytes, the most that an item may have"
            )));
        }
        Ok(read)
    }
}

fn line_breaks(text: &[u8]) -> u64 {
    text.iter().filter(|&&byte| byte == b'\n').count() as u64
}

/// Passes on each element of a list, or of the list that is an object's first value.
struct RowVisitor<'a> {
    position: &'a TextPosition,
    take: OnRow<'a>,
    /// What `take` failed with, which serde's errors cannot carry.
    failure: Option<anyhow::Error>,
}

impl RowVisitor<'_> {
    fn push<E: serde::de::Error>(&mut self, json: &RawValue) -> Result<(), E> {
        self.position.bytes.set(0);
        let line = self.position.breaks.get() + 1 - line_breaks(json.get().as_bytes());
        self.failure = (self.take)(row(line, Ok(json.get()))).err();
        self.failure.as_ref().map_or(Ok(()), |failure| Err(E::custom(failure)))
    }
}

impl<'de> DeserializeSeed<'de> for &mut RowVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut RowVisitor<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a list of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(json) = list.next_element::<Box<RawValue>>()? {
            self.push(&json)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        object.next_entry_seed(std::marker::PhantomData::<IgnoredAny>, self)?;
        while let Some((key, IgnoredAny)) = object.next_entry::<String, _>()? {
            tracing::warn!(
                "{} stands beside the list, and is left out",
                crate::error::quoted(&key)
            );
        }
        Ok(())
    }
}
