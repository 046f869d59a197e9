//! JSON Lines, a JSON array, a list inside an object, and objects that each span several lines.

use std::io::{self, Read};

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::input::{Input, NOT_UTF8, previewed_by};
use super::json_envelope::Beside;
use super::json_layout::Layout;
use super::nan::WithoutNan;
use super::pages::Page;
use super::position::Position;
use super::source::Source;
use super::{OnRow, ReadContext, Row, Typing};
use crate::catalog::item::{MAX_ITEM_BYTES, parse_object};
use crate::catalog::{Attributes, Event};
use crate::error::quoted;

pub fn read(input: Input, context: &ReadContext, source: Source, take: OnRow) -> Result<()> {
    // Whether an object with a long list is a row shows only at its end.
    let (input, mut start) = (previewed_by(input.content, MAX_ITEM_BYTES as u64)?, Vec::new());
    WithoutNan::new(&input.preview[..]).read_to_end(&mut start)?;
    let layout = Layout::of(&start, context, source)?;
    if layout == Layout::Lines {
        return input.for_each_line(|line, json| take(row(line, json)));
    }
    let position = Position::default();
    // The parser reads no further than it must, so the position is its own.
    let text = WithoutNan::new(position.track(input.content, 2));
    let mut parser = serde_json::Deserializer::from_reader(text);
    let mut rows = RowVisitor {
        position: &position,
        take,
        failure: None,
        path: &[],
        has_edges: false,
        page: Page::default(),
        source,
    };
    let outcome = if let Layout::List { path } = &layout {
        rows.path = path;
        (&mut rows).deserialize(&mut parser).and_then(|()| parser.end())
    } else {
        parser.into_iter::<Box<RawValue>>().try_for_each(|json| rows.push(&json?))
    };
    if matches!(&layout, Layout::List { path } if !path.is_empty()) && !source.is_probe {
        context.pages.add(&rows.page);
    }
    outcome.map_err(|error| match rows.failure {
        Some(failure) => failure,
        None if error.to_string().contains("invalid unicode") => {
            anyhow!("line {}: {NOT_UTF8}", error.line())
        }
        None if error.is_io() => anyhow!("line {}: {error}", position.line()),
        None => anyhow!("it is not valid JSON: {error}"),
    })
}

fn row(line: u64, json: Result<&str>) -> Row {
    let mut typing = Typing::Json;
    let values = json.and_then(|json| {
        let object = match parse_object(json) {
            Err(_) if json.contains("NaN") || json.contains("Infinity") => {
                parse_object(&io::read_to_string(WithoutNan::new(json.as_bytes()))?)?
            }
            object => object?,
        };
        if json.starts_with("{\"id\":\"") && serde_json::to_string(&object)? == json {
            typing = Typing::ExportedItem;
        } else if is_exported_event(json, &object) {
            typing = Typing::ExportedEvent;
        }
        Ok(object)
    });
    Row { line, typing, values }
}

fn is_exported_event(json: &str, object: &Attributes) -> bool {
    let exported = || serde_json::to_string(&Event::from_object(object).ok()?).ok();
    ["{\"user\":\"", "{\"item\":\""].iter().any(|start| json.starts_with(start))
        && object.contains_key("basket")
        && exported().is_some_and(|exported| exported == json)
}

fn line_breaks(text: &[u8]) -> u64 {
    text.iter().filter(|&&byte| byte == b'\n').count() as u64
}

/// Passes on each element of a list, or of the list that an object has.
struct RowVisitor<'a> {
    position: &'a Position,
    take: OnRow<'a>,
    /// What `take` failed with, which serde's errors cannot carry.
    failure: Option<anyhow::Error>,
    /// What is left of the way to the list.
    path: &'a [String],
    has_edges: bool,
    page: Page,
    source: Source<'a>,
}

/// How GraphQL wraps each element of a list named `edges`.
#[derive(Deserialize)]
struct Edge<'a> {
    #[serde(borrow)]
    node: &'a RawValue,
}

impl RowVisitor<'_> {
    fn push<E: Error>(&mut self, json: &RawValue) -> Result<(), E> {
        self.position.start_row();
        self.page.rows += 1;
        let line = self.position.line() - line_breaks(json.get().as_bytes());
        let edge = self.has_edges.then(|| serde_json::from_str::<Edge>(json.get()).ok()).flatten();
        let json = edge.map_or(json, |edge| edge.node);
        self.failure = (self.take)(row(line, Ok(json.get()))).err();
        self.failure.as_ref().map_or(Ok(()), |failure| Err(E::custom(failure)))
    }

    fn no_list<E: Error>(&mut self) -> E {
        let name = quoted(self.source.list.unwrap_or_default());
        E::custom(self.failure.insert(anyhow!("it has no list {name}; check --part")))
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
        let Some(step) = self.path.split_off_first() else {
            while let Some(json) = list.next_element::<Box<RawValue>>()? {
                self.push(&json)?;
            }
            return Ok(());
        };
        for _ in 0..step.parse::<usize>().map_err(|_| self.no_list())? {
            list.next_element::<IgnoredAny>()?;
        }
        list.next_element_seed(self)?;
        if list.next_element::<IgnoredAny>()?.is_some() {
            return Err(A::Error::custom("it has several tables; export one at a time"));
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let (mut step, mut is_found) = (self.path.split_off_first(), false);
        while let Some(key) = object.next_key::<String>()? {
            if step.take_if(|step| **step == key).is_some() {
                (self.has_edges, is_found) = (key == "edges", true);
                object.next_value_seed(&mut *self)?;
                continue;
            }
            let beside = Beside { key: &key, page: &mut self.page, position: self.position };
            if object.next_value_seed(beside)? && !self.source.is_probe {
                tracing::warn!("{} stands beside the list, and is left out", quoted(&key));
            }
        }
        if is_found { Ok(()) } else { Err(self.no_list()) }
    }
}
