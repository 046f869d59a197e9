//! From a query to the page that is returned.

use anyhow::Result;
use nextup_index::Hit;

use super::ScoringContext;
use super::explain::explain;
use super::query::{Names, Query};
use super::ranking::{Ranked, rank};
use super::request::{DEFAULT_LIMIT, Recommended, Response, Source, Strategy};
use crate::budget::Reservation;
use crate::catalog::Attributes;
use crate::catalog::item::elements;
use crate::serving::Overlay;

/// What a returned item or value takes beside its text, which is held twice: parsed and as JSON.
const ENTRY_BYTES: usize = 192;

/// This blocks. `memory` grows by the size of the answer.
pub fn answer(
    context: ScoringContext,
    query: &Query,
    memory: &mut Reservation,
) -> Result<Response> {
    let overlay = context.overlay;
    let (request, mut names, mut working) =
        (&query.request, Names::new(overlay), memory.beside(0)?);
    let (wish, mut rules) = query.resolve(&mut names, &mut working)?;
    let (mut skip, limit) = (request.offset.unwrap_or(0), request.limit.unwrap_or(DEFAULT_LIMIT));
    working.grow((skip + limit) as u64 * 64)?;

    let mut items = Vec::with_capacity(limit);
    for Ranked { mut hits, source, scorer } in
        rank(context, &wish, &mut rules, skip + limit, &mut working)?
    {
        skip -= hits.drain(..skip.min(hits.len())).len();
        if rules.diversity == 0.0 {
            hits.sort_by(|a, b| b.cmp(a));
        }
        // The fallback's scores are on another scale than those before them.
        let is_filling = source == Source::Popular && wish.strategy != Strategy::Popular;
        for Hit { row, score } in hits {
            let explained = || explain(overlay, &wish.history, &*scorer, row, rules.factor(row));
            let item = Recommended {
                id: overlay.id(row)?,
                score: if is_filling { 0.0 } else { scorer.shown(score) },
                source,
                fields: request
                    .fields
                    .as_ref()
                    .map(|names| fields_of(overlay, row, names))
                    .transpose()?,
                explain: (request.explain == Some(true)).then(explained).transpose()?,
            };
            memory.grow(bytes_of(&item))?;
            items.push(item);
        }
    }
    Ok(Response {
        is_filled: wish.strategy != Strategy::Popular
            && items.iter().any(|item| item.source == Source::Popular),
        items,
        generation: overlay.generation().id,
        unknown_items: names.unknown,
        unused_context: request
            .context
            .keys()
            .filter(|name| !overlay.generation().bundle.reads_user_field(name))
            .cloned()
            .collect(),
        placement: request.placement.clone().map(|name| name.0),
        recommendation_id: String::new(),
    })
}

fn fields_of(overlay: &Overlay, row: u32, names: &[String]) -> Result<Attributes> {
    let mut fields = overlay.item(row)?.into_object();
    Ok(names.iter().filter_map(|name| fields.swap_remove_entry(name)).collect())
}

fn bytes_of(item: &Recommended) -> u64 {
    let values = item.fields.iter().flatten().flat_map(|(name, value)| {
        elements(value).iter().map(|value| value.as_str().map_or(0, str::len)).chain([name.len()])
    });
    let causes = item.explain.iter().flat_map(|why| &why.history).map(|cause| cause.id.len() + 64);
    values.chain(causes).chain([item.id.len()]).map(|text| (text * 3 + ENTRY_BYTES) as u64).sum()
}
