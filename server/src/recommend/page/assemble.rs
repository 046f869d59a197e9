//! Cuts the page out of the ranking, and gives its rows their ids, fields and explanations.

use anyhow::Result;
use nextup_index::Hit;

use super::explain::explain;
use super::response::{Recommended, Response, Source};
use crate::budget::Reservation;
use crate::catalog::Attributes;
use crate::catalog::item::elements;
use crate::recommend::query::{Request, ResolvedQuery, Strategy};
use crate::recommend::rules::Rules;
use crate::recommend::strategy::ListPlan;
use crate::serving::Overlay;

/// What a returned item or value takes beside its text, which is held twice: parsed and as JSON.
const ENTRY_BYTES: usize = 192;

pub struct RankedList<'a> {
    /// In the order in which the rules picked them.
    pub hits: Vec<Hit>,
    pub plan: ListPlan<'a>,
}

pub struct Page<'a> {
    pub overlay: &'a Overlay,
    pub request: &'a Request,
    pub query: &'a ResolvedQuery,
    pub rules: &'a Rules<'a>,
}

impl Page<'_> {
    /// `memory` grows by the size of the answer.
    pub fn response(
        &self,
        lists: Vec<RankedList>,
        unknown_items: Vec<String>,
        memory: &mut Reservation,
    ) -> Result<Response> {
        let (Self { request, .. }, generation) = (self, self.overlay.generation());
        let (mut skip, mut items) =
            (request.page().start, Vec::with_capacity(request.page().len()));
        for RankedList { mut hits, plan } in lists {
            skip -= hits.drain(..skip.min(hits.len())).len();
            if !self.rules.diversifies() {
                hits.sort_by(|a, b| b.cmp(a));
            }
            for hit in hits {
                let item = self.item(&plan, hit)?;
                memory.grow(bytes_of(&item))?;
                items.push(item);
            }
        }
        let unused =
            request.context.keys().filter(|name| !generation.bundle.reads_user_field(name));
        Ok(Response {
            uses_fallback: items.iter().any(|item| self.is_fallback(item.source)),
            items,
            generation: generation.id,
            unknown_items,
            unused_context: unused.cloned().collect(),
            placement: request.placement.clone().map(|name| name.0),
            recommendation_id: String::new(),
        })
    }

    fn item(&self, plan: &ListPlan, Hit { row, score }: Hit) -> Result<Recommended> {
        let Self { overlay, request, query, rules } = *self;
        let source = if plan.is_personal { Source::Personal } else { Source::Popular };
        let explained = || explain(overlay, &query.history, plan, row, rules.boosts.factor(row));
        Ok(Recommended {
            id: overlay.id(row)?,
            // The fallback's scores are on another scale than those before them.
            score: if self.is_fallback(source) { 0.0 } else { plan.ranker.shown(score) },
            source,
            fields: request
                .fields
                .as_ref()
                .map(|names| fields_of(overlay, row, names))
                .transpose()?,
            explain: (request.explain == Some(true)).then(explained).transpose()?,
        })
    }

    fn is_fallback(&self, source: Source) -> bool {
        source == Source::Popular && self.query.strategy != Strategy::Popular
    }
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
