//! From a query to the page that is returned.

use std::collections::HashSet;

use anyhow::Result;
use nextup_index::{Effort, Hit};

use super::query::{History, blend};
use super::request::{DEFAULT_LIMIT, Recommended, Request, Response, Source};
use crate::budget::Reservation;
use crate::catalog::Attributes;
use crate::catalog::item::{ID, elements};
use crate::live::View;
use crate::refusal::{Code, refuse};

const LONGEST_STRETCH: usize = 4096;
/// What a returned item or value takes beside its text, which is held twice: parsed and as JSON.
const ENTRY_BYTES: usize = 192;

/// `text` is the encoded text of the request. This blocks.
pub fn answer(
    view: &View,
    request: &Request,
    text: Option<&[f32]>,
    memory: &mut Reservation,
) -> Result<Response> {
    let index = &view.generation().index;
    if let Some(vector) = &request.vector {
        let checked = index.metric().prepare(vector, &mut vec![0.0; index.dim()]);
        checked.map_err(|error| Code::InvalidRequest.because(format!("vector: {error}")))?;
        if vector.iter().all(|&x| x == 0.0) {
            refuse!(InvalidRequest, "vector is all zeros, so every item would score the same");
        }
    }
    let History { vector, seen, unknown } =
        History::read(view, request.history.as_deref().unwrap_or_default());
    let parts: Vec<_> =
        [vector.as_deref(), text, request.vector.as_deref()].into_iter().flatten().collect();

    let mut taken = if request.exclude_seen.unwrap_or(true) { seen } else { HashSet::new() };
    taken.extend(request.exclude.iter().flatten().filter_map(|name| view.resolve(&name.0)));
    let (offset, limit) = (request.offset.unwrap_or(0), request.limit.unwrap_or(DEFAULT_LIMIT));
    memory.grow((offset + limit) as u64 * 64)?;
    let mut hits = match blend(index.metric(), &parts) {
        Some(query) => rank(view, &query, offset + limit, request.exact == Some(true), &mut taken)?,
        None => Vec::new(),
    };

    let missing = if request.fallback.unwrap_or(true) {
        (offset + limit).saturating_sub(hits.len())
    } else {
        0
    };
    let filling = view.shuffled_rows().filter(|row| !taken.contains(row)).take(missing);
    let filling = filling.skip(offset.saturating_sub(hits.len()));
    hits.truncate(offset + limit);
    hits.drain(..offset.min(hits.len()));
    hits.sort_by(|a, b| b.cmp(a));

    let page = (hits.into_iter().map(|hit| (hit, Source::Personal)))
        .chain(filling.map(|row| (Hit { row, score: 0.0 }, Source::Popular)));
    let mut items = Vec::with_capacity(limit);
    for (Hit { row, score }, source) in page {
        let fields =
            request.fields.as_ref().map(|names| fields_of(view, row, names)).transpose()?;
        let item = Recommended { id: view.id(row)?, score, source, fields };
        memory.grow(bytes_of(&item))?;
        items.push(item);
    }
    let recommendation_id = format!("{:032x}", rand::random::<u128>());
    Ok(Response {
        items,
        generation: view.generation().id,
        unknown_items: unknown,
        recommendation_id,
    })
}

/// At least the best `count` rows that are not `taken`, if there are so many. They become taken.
///
/// A longer search of the graph may find rows that a shorter one missed, and pages would then
/// overlap. So the ranking is made of stretches whose lengths do not depend on the page.
fn rank(
    view: &View,
    query: &[f32],
    count: usize,
    exact: bool,
    taken: &mut HashSet<u32>,
) -> Result<Vec<Hit>> {
    let ef = view.generation().manifest.summary.ef;
    let (effort, mut stretch) =
        if exact { (Effort::Exact, count) } else { (Effort::Auto { ef }, DEFAULT_LIMIT) };
    let mut hits = Vec::new();
    while hits.len() < count {
        let found = view.search(query, stretch, effort, |row| !taken.contains(&row))?;
        taken.extend(found.iter().map(|hit| hit.row));
        hits.extend_from_slice(&found);
        if found.len() < stretch {
            break;
        }
        stretch = (stretch * 4).min(LONGEST_STRETCH);
    }
    Ok(hits)
}

fn fields_of(view: &View, row: u32, names: &[String]) -> Result<Attributes> {
    let mut item = view.item(row)?;
    item.attributes.insert(ID.into(), item.id.into());
    Ok(names.iter().filter_map(|name| item.attributes.swap_remove_entry(name)).collect())
}

fn bytes_of(item: &Recommended) -> u64 {
    let values = item.fields.iter().flatten().flat_map(|(name, value)| {
        elements(value).iter().map(|value| value.as_str().map_or(0, str::len)).chain([name.len()])
    });
    values.chain([item.id.len()]).map(|text| (text * 3 + ENTRY_BYTES) as u64).sum()
}
