//! Finds items by their words, so that a person can pick a history. It scans, and keeps no index.

use std::time::{Duration, Instant};

use anyhow::Result;
use regex::{Regex, RegexBuilder};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::query::Filters;
use crate::budget::Reservation;
use crate::catalog::item::elements;
use crate::error::api_bail;
use crate::filter::MAX_DEPTH;
use crate::serving::Overlay;
use crate::store::RowSet;

/// Writes wait for a scan.
const TIME_LIMIT: Duration = Duration::from_millis(150);
const MOST_QUERY_BYTES: usize = 200;
const MOST_WORDS: usize = 10;
/// What each of a word's two patterns may take to search with, and about what it takes itself.
const PATTERN_BYTES: usize = 32 << 10;

#[derive(Serialize, ToSchema)]
#[schema(as = SearchResult)]
pub struct Found {
    /// The one that has this id, and then the most popular first.
    #[schema(value_type = Vec<Object>)]
    items: Vec<Box<RawValue>>,
    /// False if time ran out before the page was full or every item was looked at.
    complete: bool,
}

/// This blocks. `memory` grows by the size of the answer.
pub fn find(
    overlay: &Overlay,
    filters: &Filters,
    query: &str,
    limit: usize,
    memory: &mut Reservation,
) -> Result<Found> {
    let words = Vec::from_iter(query.split_whitespace());
    if query.len() > MOST_QUERY_BYTES || words.len() > MOST_WORDS {
        api_bail!(InvalidRequest, "q may have {MOST_WORDS} words and {MOST_QUERY_BYTES} bytes");
    }
    let sets = (2 + 2 * MAX_DEPTH as u64) * RowSet::bytes_for(overlay.rows());
    let _working = memory.beside(sets + (words.len() * 4 * PATTERN_BYTES) as u64)?;
    let words: Vec<Word> = words.into_iter().map(Word::new).collect::<Result<_>>()?;
    let (mut eligible, named, started) =
        (filters.passing(overlay), overlay.resolve(query.trim()), Instant::now());
    let popular = overlay.generation().behavior.popular_rows.iter().copied();
    let mut found = Found { items: Vec::new(), complete: true };
    for row in named.into_iter().chain(popular).chain(overlay.shuffled_rows()) {
        let is_named = Some(row) == named && found.items.is_empty();
        if is_named || eligible.contains(row) && has_all(overlay, row, &words)? {
            let json = overlay.json(row)?.into_owned();
            memory.grow(json.len() as u64 * 3)?;
            found.items.push(RawValue::from_string(json)?);
        }
        eligible.remove(row);
        if found.items.len() == limit || started.elapsed() > TIME_LIMIT {
            found.complete = found.items.len() == limit;
            break;
        }
    }
    Ok(found)
}

struct Word {
    plain: Regex,
    /// As JSON spells it, which rules most items out before they are parsed.
    stored: Regex,
}

impl Word {
    fn new(word: &str) -> Result<Self> {
        let pattern = |text: &str| {
            RegexBuilder::new(&regex::escape(text))
                .case_insensitive(true)
                .dfa_size_limit(PATTERN_BYTES)
                .build()
        };
        let quoted = Value::from(word).to_string();
        Ok(Self { plain: pattern(word)?, stored: pattern(&quoted[1..quoted.len() - 1])? })
    }

    fn is_in(&self, value: &Value) -> bool {
        value.as_str().map_or_else(
            || self.plain.is_match(&value.to_string()),
            |text| self.plain.is_match(text),
        )
    }
}

fn has_all(overlay: &Overlay, row: u32, words: &[Word]) -> Result<bool> {
    let json = overlay.json(row)?;
    if !words.iter().all(|word| word.stored.is_match(&json)) {
        return Ok(false);
    }
    let item = overlay.item(row)?.into_object();
    Ok(words.iter().all(|word| item.values().flat_map(elements).any(|value| word.is_in(value))))
}
