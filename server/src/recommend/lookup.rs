//! Finds items by their words, as a person types them.

use anyhow::Result;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::context::ScoringContext;
use super::query::Filters;
use super::selector::Selector;
use crate::budget::Reservation;
use crate::error::api_bail;
use crate::serving::Overlay;
use crate::store::RowSet;
use crate::words::Pattern::{self, InTitle, OtherPrefix, OtherWord, TitlePrefix, TitleWord};
use crate::words::{PatternKind, QueryWord};

const MOST_QUERY_BYTES: usize = 200;
/// An id may be so long.
const MOST_EXACT_BYTES: usize = 1024;
/// The ways in which a word can match, the best first.
const MATCHES: [&[PatternKind]; 4] =
    [&[TitleWord], &[TitlePrefix], &[OtherWord, OtherPrefix], &[InTitle]];
/// The tiers, and those being made.
const ROW_SETS: usize = 12;

#[derive(Serialize, ToSchema)]
#[schema(as = SearchResult)]
pub struct Found {
    /// The one that has this id or title, then the closest matches, and of those the most popular.
    #[schema(value_type = Vec<Object>)]
    items: Vec<Box<RawValue>>,
    /// How many items match, on this page or not.
    total: usize,
    /// Always true, since every item is searched.
    complete: bool,
}

/// This blocks. `memory` grows by the size of the answer.
pub fn find(
    selector @ Selector { overlay, .. }: Selector,
    filters: &Filters,
    query: &str,
    limit: usize,
    memory: &mut Reservation,
) -> Result<Found> {
    let sets = ROW_SETS.max(2 + filters.row_sets());
    let _working = memory.beside(sets as u64 * RowSet::bytes_for(overlay.rows()))?;
    let (query, eligible) = (query.trim(), filters.passing(selector, memory));
    let mut tiers = Vec::new();
    if query.len() <= MOST_EXACT_BYTES {
        tiers.push(RowSet::from_iter(overlay.resolve(query)));
        for patterns in Pattern::of_title(query) {
            tiers.push(overlay.find_words(&patterns, &eligible)?);
        }
    }
    if query.is_empty() {
        tiers.push(eligible);
    } else if query.len() <= MOST_QUERY_BYTES {
        tiers.extend(with_all_words(overlay, query, eligible)?);
    } else if tiers.iter().all(RowSet::is_empty) {
        api_bail!(
            InvalidRequest,
            "q may have {MOST_QUERY_BYTES} bytes, unless it is an id or a title"
        );
    }

    let (scoring, mut all, mut items) =
        (ScoringContext::of(overlay, None), RowSet::default(), Vec::new());
    for tier in tiers {
        let tier = tier.without(&all);
        for row in scoring.most_popular(&tier, limit - items.len()) {
            let json = overlay.json(row)?.into_owned();
            memory.grow(json.len() as u64 * 3)?;
            items.push(RawValue::from_string(json)?);
        }
        all = tier.or(&all);
    }
    Ok(Found { items, total: all.count(), complete: true })
}

/// For each of [`MATCHES`], the rows in which every word matches in that way or a better one.
fn with_all_words(overlay: &Overlay, query: &str, eligible: RowSet) -> Result<Vec<RowSet>> {
    let words = QueryWord::of_search(query);
    let mut tiers = vec![eligible; if words.is_empty() { 0 } else { MATCHES.len() }];
    for word in words {
        let (mut matching, widest) = (RowSet::default(), tiers[MATCHES.len() - 1].clone());
        if widest.is_empty() {
            break;
        }
        for (tier, kinds) in tiers.iter_mut().zip(MATCHES) {
            matching = overlay.find_words(&word.patterns(kinds), &widest)?.or(&matching);
            *tier = std::mem::take(tier).and(&matching);
        }
    }
    Ok(tiers)
}
