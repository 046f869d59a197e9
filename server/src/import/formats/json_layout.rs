//! How a file of JSON holds its rows, as its start shows.

use anyhow::{Result, bail};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::json_keys::{
    ENVELOPE_KEYS, LIST_KEYS, MOST_DEPTH, after, entries, is_among, key_of, value_of,
};
use super::source::Source;
use super::{ReadContext, json_wrapper};
use crate::catalog::Attributes;

#[derive(PartialEq)]
pub enum Layout {
    Lines,
    /// Objects that span several lines.
    Objects,
    /// An array, by itself or in an object.
    List {
        /// The keys that lead to the array, or within an array the places.
        path: Vec<String>,
    },
}

pub fn is_json(preview: &[u8]) -> bool {
    let mut tokens = preview.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (tokens.next(), tokens.next()),
        (Some(b'{'), _) | (Some(b'['), Some(b'{' | b'[' | b']'))
    )
}

pub fn is_json_after_remark(preview: &[u8]) -> bool {
    let mut lines = preview.trim_ascii_start().splitn(2, |&byte| byte == b'\n');
    let is_remark =
        |line: &[u8]| [&b"```"[..], b"//", b"# "].iter().any(|mark| line.starts_with(mark));
    lines.next().is_some_and(is_remark) && lines.next().is_some_and(is_json)
}

impl Layout {
    pub fn of(preview: &[u8], context: &ReadContext, source: Source) -> Result<Self> {
        let mut lines =
            preview.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
        let (first, second) = (lines.next().unwrap_or_default(), lines.next());
        let entries = after(preview, b'{');
        let is_open = first.trim_ascii_end().ends_with(b"[");
        if let Some(name) = source.list {
            return Ok(Self::List { path: json_wrapper::path_named(preview, name) });
        } else if entries.is_some() && !is_open && second.is_some_and(|line| line.starts_with(b"{"))
        {
            return Ok(Self::Lines);
        } else if let Some(path) = path_in_object(preview, 1).or_else(|| path_in_dump(preview)) {
            return Ok(Self::List { path });
        } else if is_data_frame(preview).unwrap_or(false) {
            bail!(
                "its rows are not objects. If it is a data frame, save it with frame.to_json(path, \
                 orient=\"records\", lines=True), after reset_index() if its index has the ids"
            );
        } else if entries.is_none() {
            return Ok(Self::List { path: Vec::new() });
        } else if !source.opens_lists
            && is_one_value(preview)
            && let Some(path) = json_wrapper::path(preview, source, context.is_header)?
        {
            return Ok(Self::List { path });
        }
        let is_one_line = second.is_none() || first.trim_ascii_end().ends_with(b"}");
        Ok(if is_one_line { Self::Lines } else { Self::Objects })
    }
}

/// As far as the text goes.
fn is_one_value(text: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(text).err().is_none_or(|error| error.is_eof())
}

/// The way to a list of objects, if that is all that the object has besides an envelope.
fn path_in_object(text: &[u8], depth: usize) -> Option<Vec<String>> {
    let object = after(text, b'{').filter(|_| depth <= MOST_DEPTH)?;
    let mut entries = entries(object).filter(|(key, _)| !is_among(ENVELOPE_KEYS, key));
    let (key, value) = entries.next()?;
    let first = after(value, b'[').and_then(|list| list.trim_ascii_start().first());
    let is_list = matches!(first, Some(b'{' | b']'));
    let rest = if is_list { Vec::new() } else { path_in_object(value, depth + 1)? };
    let is_usual = is_list && depth == 1 && is_among(LIST_KEYS, &key);
    (is_usual || entries.next().is_none()).then(|| [vec![key], rest].concat())
}

/// phpMyAdmin lists a header, the database, and then a table that has its rows under `data`.
fn path_in_dump(text: &[u8]) -> Option<Vec<String>> {
    let (header, mut rest) = value_of::<Value>(after(text, b'[')?)?;
    header.get("comment")?.as_str().filter(|comment| comment.ends_with("for PHPMyAdmin"))?;
    for before in 1..=2 {
        rest = after(rest, b',')?;
        if entries(after(rest, b'{')?).any(|(key, _)| key == "data") {
            return Some(vec![before.to_string(), "data".into()]);
        }
        rest = value_of::<IgnoredAny>(rest)?.1;
    }
    None
}

/// pandas saves a frame as an object of columns or of rows, or its rows as arrays.
fn is_data_frame(preview: &[u8]) -> Option<bool> {
    if let Some(list) = after(preview, b'[') {
        return Some(after(list, b'[').is_some());
    }
    let (key, rest) = key_of(after(preview, b'{')?)?;
    if key == "columns" && after(rest, b'[').is_some() {
        return Some(true);
    }
    let inner_key = key_of(after(rest, b'{')?)?.0;
    let has_index = [key, inner_key].iter().any(|key| key.parse::<f64>().is_ok());
    let whole = match serde_json::from_slice::<Attributes>(preview) {
        Ok(whole) => whole,
        Err(error) => return Some(has_index && error.is_eof()),
    };
    let inner: Vec<_> = whole.values().map(Value::as_object).collect::<Option<_>>()?;
    let are_alike = inner.windows(2).all(|pair| pair[0].keys().eq(pair[1].keys()));
    Some(are_alike && (has_index || inner.len() > 1))
}
