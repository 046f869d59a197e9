//! How a file of JSON holds its rows, as its start shows.

use anyhow::{Result, bail};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::catalog::{Attributes, usual_name};

/// Under these keys, a list holds the rows whatever follows it.
const LIST_KEYS: [&str; 9] =
    ["items", "products", "events", "articles", "data", "results", "records", "rows", "hits"];
/// What APIs put beside their list. With any other key, the object is itself a row, as an order is.
const ENVELOPE_KEYS: [&str; 32] = [
    "count",
    "total",
    "totalcount",
    "totalresults",
    "nbhits",
    "nbpages",
    "page",
    "pages",
    "perpage",
    "limit",
    "offset",
    "next",
    "previous",
    "cursor",
    "pagination",
    "links",
    "meta",
    "schema",
    "status",
    "success",
    "object",
    "version",
    "hasmore",
    "nextcursor",
    "nextpage",
    "nextpagetoken",
    "pageinfo",
    "paging",
    "pagesize",
    "totalpages",
    "errors",
    "extensions",
];
/// As in `{"data": {"shop": {"orders": {"edges": […]}}}}`.
const MOST_DEPTH: usize = 4;

#[derive(PartialEq)]
pub enum Layout {
    Lines,
    /// Objects that span several lines.
    Objects,
    /// An array, by itself or in an object.
    List {
        /// At each level, how many entries stand before the one that has the array.
        path: Vec<usize>,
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
    pub fn of(preview: &[u8]) -> Result<Self> {
        let mut lines =
            preview.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
        let (first, second) = (lines.next().unwrap_or_default(), lines.next());
        let entries = after(preview, b'{');
        let is_open = first.trim_ascii_end().ends_with(b"[");
        if entries.is_some() && !is_open && second.is_some_and(|line| line.starts_with(b"{")) {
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
        }
        let is_one_line = second.is_none() || first.trim_ascii_end().ends_with(b"}");
        Ok(if is_one_line { Self::Lines } else { Self::Objects })
    }
}

/// The way to a list of objects, if that is all that the object has besides an envelope.
fn path_in_object(text: &[u8], depth: usize) -> Option<Vec<usize>> {
    let object = after(text, b'{').filter(|_| depth <= MOST_DEPTH)?;
    let mut entries =
        entries(object).enumerate().filter(|(_, (key, _))| !is_among(&ENVELOPE_KEYS, key));
    let (before, (key, value)) = entries.next()?;
    let first = after(value, b'[').and_then(|list| list.trim_ascii_start().first());
    let is_list = matches!(first, Some(b'{' | b']'));
    let rest = if is_list { Vec::new() } else { path_in_object(value, depth + 1)? };
    let is_usual = is_list && depth == 1 && is_among(&LIST_KEYS, &key);
    (is_usual || entries.next().is_none()).then(|| [vec![before], rest].concat())
}

/// phpMyAdmin lists a header, the database, and then a table that has its rows under `data`.
fn path_in_dump(text: &[u8]) -> Option<Vec<usize>> {
    let (header, mut rest) = value_of::<Value>(after(text, b'[')?)?;
    header.get("comment")?.as_str().filter(|comment| comment.ends_with("for PHPMyAdmin"))?;
    for before in 1..=2 {
        rest = after(rest, b',')?;
        if let Some(at) = entries(after(rest, b'{')?).position(|(key, _)| key == "data") {
            return Some(vec![before, at]);
        }
        rest = value_of::<IgnoredAny>(rest)?.1;
    }
    None
}

/// The keys of an object as far as the text goes, each with the text from its value on.
fn entries(object: &[u8]) -> impl Iterator<Item = (String, &[u8])> {
    std::iter::successors(key_of(object), |(_, value)| {
        key_of(after(value_of::<IgnoredAny>(value)?.1, b',')?)
    })
}

fn is_among(keys: &[&str], key: &str) -> bool {
    usual_name(keys, [key].into_iter()).is_some()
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

/// What follows `token`, if the text starts with it.
fn after(text: &[u8], token: u8) -> Option<&[u8]> {
    text.trim_ascii_start().strip_prefix(&[token])
}

fn key_of(entry: &[u8]) -> Option<(String, &[u8])> {
    let (key, rest) = value_of(entry)?;
    Some((key, after(rest, b':')?))
}

fn value_of<T: DeserializeOwned>(text: &[u8]) -> Option<(T, &[u8])> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter();
    let value = values.next()?.ok()?;
    Some((value, &text[values.byte_offset()..]))
}
