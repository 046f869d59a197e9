//! How a file of JSON holds its rows, as its start shows.

use anyhow::{Result, bail};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::catalog::{Attributes, usual_name};

/// The keys under which APIs give their lists.
const LIST_KEYS: [&str; 9] =
    ["items", "products", "events", "articles", "data", "results", "records", "rows", "hits"];
/// What they put before the list. Under any other key, the object is itself a row, as an order is.
const ENVELOPE_KEYS: [&str; 22] = [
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
];

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Lines,
    /// Objects that span several lines.
    Objects,
    /// An array, by itself or in an object.
    List {
        entries_before: usize,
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
        if entries.is_some() && second.is_some_and(|line| line.starts_with(b"{")) {
            return Ok(Self::Lines);
        } else if let Some(entries_before) = entries.and_then(entries_before_list) {
            return Ok(Self::List { entries_before });
        } else if is_data_frame(preview).unwrap_or(false) {
            bail!(
                "its rows are not objects. If it is a data frame, save it with frame.to_json(path, \
                 orient=\"records\", lines=True), after reset_index() if its index has the ids"
            );
        } else if entries.is_none() {
            return Ok(Self::List { entries_before: 0 });
        }
        let is_one_line = second.is_none() || first.trim_ascii_end().ends_with(b"}");
        Ok(if is_one_line { Self::Lines } else { Self::Objects })
    }
}

fn entries_before_list(mut entries: &[u8]) -> Option<usize> {
    for count in 0.. {
        let (key, rest) = key_of(entries)?;
        let is_among = |keys| usual_name(keys, [key.as_str()].into_iter()).is_some();
        let first = after(rest, b'[').and_then(|list| list.trim_ascii_start().first());
        if is_among(&LIST_KEYS) && matches!(first, Some(b'{' | b']')) {
            return Some(count);
        }
        let (IgnoredAny, rest) = value_of(rest).filter(|_| is_among(&ENVELOPE_KEYS))?;
        entries = after(rest, b',')?;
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
