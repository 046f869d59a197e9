//! Looks through the keys at the start of a file of JSON, which may end anywhere.

use serde::de::{DeserializeOwned, IgnoredAny};

use crate::catalog::usual_name;

/// Under these keys, a list holds the rows whatever follows it.
pub const LIST_KEYS: &str = "items products events articles data results records rows hits";
/// What APIs put beside their list. With any other key, the object may be a row, as an order is.
pub const ENVELOPE_KEYS: &str = "count total totalcount totalresults nbhits nbpages page \
    pages perpage limit offset next previous cursor pagination links meta schema status success \
    object version hasmore nextcursor nextpage nextpagetoken pageinfo paging pagesize totalpages \
    errors extensions";
/// As in `{"data": {"shop": {"orders": {"edges": […]}}}}`.
pub const MOST_DEPTH: usize = 4;

/// The keys of an object as far as the text goes, each with the text from its value on.
pub fn entries(object: &[u8]) -> impl Iterator<Item = (String, &[u8])> {
    std::iter::successors(key_of(object), |(_, value)| {
        key_of(after(value_of::<IgnoredAny>(value)?.1, b',')?)
    })
}

/// `keys` has spaces between them.
pub fn is_among(keys: &str, key: &str) -> bool {
    keys.split(' ').any(|usual| usual_name(&[usual], [key].into_iter()).is_some())
}

/// What follows `token`, if the text starts with it.
pub fn after(text: &[u8], token: u8) -> Option<&[u8]> {
    text.trim_ascii_start().strip_prefix(&[token])
}

pub fn key_of(entry: &[u8]) -> Option<(String, &[u8])> {
    let (key, rest) = value_of(entry)?;
    Some((key, after(rest, b':')?))
}

pub fn value_of<T: DeserializeOwned>(text: &[u8]) -> Option<(T, &[u8])> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter();
    let value = values.next()?.ok()?;
    Some((value, &text[values.byte_offset()..]))
}
