//! Turns the ids, filters and vectors of a request into rows and vectors of a generation.

use std::collections::HashSet;

use anyhow::Result;
use nextup_model::UserEmbedding;
use nextup_model::sequence::NativeTower;

use super::filters::Filters;
use super::history::{History, Interaction, WeightedRow, still_counts};
use super::name::Name;
use super::repurchases::Repurchases;
use super::request::{HistoryItem, Request, Strategy};
use super::stored_events::EventDetails;
use super::text_matches::TextMatches;
use super::user_histories::UserHistory;
use crate::behavior::NO_TIME;
use crate::budget::Reservation;
use crate::catalog::Attributes;
use crate::error::{ErrorCode, api_bail};
use crate::recommend::row_cache::RowCache;
use crate::recommend::selector::Selector;
use crate::serving::{Names, Overlay};
use crate::store::{RowSet, now_millis};

/// The row sets that any request holds: seen, disliked, eligible, and those being made, some with
/// room to grow.
pub const USUAL_ROW_SETS: usize = 8;
/// The rest of a long `negative` is only kept off the page.
const STEERING_NEGATIVES: usize = 64;

/// A request, with all that had to be awaited for it.
pub struct Query {
    pub request: Request,
    pub filters: Filters,
    pub user_history: UserHistory,
    /// The encoded `text`, if the model can encode it.
    pub text: Option<Vec<f32>>,
    pub user_embedding: Option<UserEmbedding>,
    /// The sequence model's, if a GPU has worked it out.
    pub sequence_query: Option<Vec<f32>>,
}

/// What a request is after, in rows and vectors.
#[derive(Default)]
pub struct ResolvedQuery {
    pub history: History,
    /// For buying again, where they take the place of the strategy.
    pub repurchases: Option<Repurchases>,
    /// What a trained model makes of the user and the history.
    pub user_embedding: Option<UserEmbedding>,
    /// What the sequence model makes of the history.
    pub sequence_query: Option<Vec<f32>>,
    /// Those of `text` and `vector`, in the generation's space.
    pub vectors: Vec<Vec<f32>>,
    /// The rows that have words of `text`, unless the model alone is asked or they are not indexed yet.
    pub text_matches: Option<TextMatches>,
    pub negative: Vec<WeightedRow>,
    pub strategy: Strategy,
    pub is_filtered: bool,
    pub exact: bool,
    pub fallback: bool,
}

/// Finds rows by name, and lists the names that have none.
pub struct Resolver<'a> {
    overlay: &'a Overlay,
    names: Names<'a>,
    listed: HashSet<&'a str>,
    pub unknown: Vec<String>,
}

impl<'a> Resolver<'a> {
    pub fn new(overlay: &'a Overlay) -> Self {
        Self { overlay, names: Names::new(overlay), listed: HashSet::new(), unknown: Vec::new() }
    }

    fn row(&mut self, name: &'a str) -> Option<u32> {
        let row = self.names.row(name);
        if row.is_none() && self.listed.insert(name) {
            self.unknown.push(name.to_owned());
        }
        row
    }

    fn rows(&mut self, names: &'a [Name]) -> Vec<u32> {
        names.iter().filter_map(|name| self.row(&name.0)).collect()
    }
}

impl Query {
    /// The last item of the history, if a filter has `$item` and the catalogue has that item.
    pub fn item_in_view(&self, overlay: &Overlay) -> Result<Option<Attributes>> {
        let Request { history, merchandising, .. } = &self.request;
        if !self.filters.uses_item && !merchandising.as_ref().is_some_and(|rules| rules.uses_item())
        {
            return Ok(None);
        }
        let given = history.iter().flatten().filter(|given| given.weight > 0.0);
        let is_timed = given.clone().all(|given| given.time.is_some());
        let given =
            given.max_by_key(|given| given.time.filter(|_| is_timed)).map(|given| &*given.id);
        let mut stored = self.user_history.latest.latest_first();
        let last = given.or_else(|| {
            Some(stored.find(|(_, event)| event.is_in_history && event.weight > 0.0)?.0)
        });
        last.and_then(|name| overlay.resolve(name))
            .map(|row| Ok(overlay.item(row)?.into_object()))
            .transpose()
    }

    /// Also gives the rows that may be returned. `filters` are its own, about the item in view.
    pub fn resolve<'a>(
        &'a self,
        filters: &Filters,
        resolver: &mut Resolver<'a>,
        cache: &RowCache,
        memory: &mut Reservation,
    ) -> Result<(ResolvedQuery, RowSet)> {
        let (request, overlay) = (&self.request, resolver.overlay);
        let row_sets = USUAL_ROW_SETS + filters.row_sets();
        memory.grow(row_sets as u64 * RowSet::bytes_for(overlay.rows()))?;

        let strategy = request.strategy.unwrap_or_default();
        // A basket has no order, so none of its items is too old to count.
        let basket = request.history.as_ref().filter(|_| strategy == Strategy::Together);
        let mut history = History::new(basket.map_or(0, Vec::len), self.interactions(resolver));
        if let Some(summary) = &self.user_history.summary {
            let given = request.history.iter().flatten().filter(|given| given.weight > 0.0);
            let liked = RowSet::from_iter(given.filter_map(|given| resolver.names.row(&given.id)));
            summary.lock().opinions.mark(&mut history, &liked, overlay, memory)?;
        }
        overlay.generation().index.will_read(history.entries.iter().map(|entry| entry.row));
        let repurchases = if request.asks_repurchases() {
            memory.grow(Repurchases::bytes_for(self.most_interactions()))?;
            Some(Repurchases::at(now_millis(), self.interactions(resolver)))
        } else {
            None
        };
        let mut sequence_query = self.sequence_query.clone();
        if sequence_query.is_none() && strategy.asks_sequence(&overlay.generation().manifest.blend)
        {
            let _working = memory.beside(NativeTower::working_bytes(self.most_interactions()))?;
            let history = self.interactions(resolver).map(Interaction::weighted);
            sequence_query = overlay.sequence_query(history);
        }
        let negative = resolver.rows(request.negative.as_deref().unwrap_or_default());
        let passing = filters.passing(Selector { overlay, cache }, memory);
        let mut eligible = self.eligible(passing, &history, resolver);
        negative.iter().for_each(|&row| eligible.remove(row));

        let steering = negative.iter().rev().take(STEERING_NEGATIVES);
        let ranks_given =
            request.candidates.is_some() && overlay.generation().bundle.reranker().is_some();
        let reads_words = strategy == Strategy::Auto && overlay.generation().words.has_index();
        let text = request.text.as_ref().filter(|_| reads_words);
        let text_matches = text.map(|text| TextMatches::find(overlay, text, memory)).transpose()?;
        let query = ResolvedQuery {
            history,
            repurchases,
            user_embedding: self.user_embedding.clone(),
            sequence_query,
            vectors: self.vectors(overlay)?,
            text_matches: text_matches.flatten(),
            negative: steering.map(|&row| WeightedRow { row, weight: 1.0 }).collect(),
            strategy,
            is_filtered: filters.require_anything(),
            exact: request.exact == Some(true) || ranks_given,
            fallback: request.fallback.unwrap_or(true),
        };
        Ok((query, eligible))
    }

    pub fn most_interactions(&self) -> usize {
        self.request.history.as_ref().map_or(0, Vec::len) + self.user_history.latest.count()
    }

    /// Those that count, the latest first: the request's history, and then the user's stored events.
    pub fn interactions<'a>(
        &'a self,
        resolver: &mut Resolver<'a>,
    ) -> impl Iterator<Item = Interaction> + use<'a> {
        self.opinions(resolver).filter_map(|(one, is_in_history)| is_in_history.then_some(one))
    }

    /// The same whatever their type, each with whether `event_types` lets it into the history.
    fn opinions<'a>(
        &'a self,
        resolver: &mut Resolver<'a>,
    ) -> impl Iterator<Item = (Interaction, bool)> + use<'a> {
        let given = self.request.history.iter().flatten();
        let mut known: Vec<(u32, &HistoryItem)> =
            given.filter_map(|given| Some((resolver.row(&given.id)?, given))).collect();
        known.retain(|(_, given)| given.weight != 0.0);
        if known.iter().all(|(_, given)| given.time.is_some()) {
            known.sort_by_key(|(_, given)| given.time);
        }
        let names = Names::new(resolver.overlay);
        let stored = self.user_history.latest.latest_first().filter_map(move |(item, details)| {
            let EventDetails { weight, time, is_in_history } = details;
            let row = names.row(item)?;
            Some((Interaction { row, weight: weight.into(), time }, is_in_history))
        });
        let given = known.into_iter().rev().map(|(row, given)| Interaction {
            row,
            weight: given.weight,
            time: given.time.map_or(NO_TIME, |time| time.as_millisecond()),
        });
        let mut still_counts = still_counts();
        given.map(|one| (one, true)).chain(stored).filter(move |(one, _)| still_counts(one))
    }

    fn eligible<'a>(
        &'a self,
        mut rows: RowSet,
        history: &History,
        resolver: &mut Resolver<'a>,
    ) -> RowSet {
        let request = &self.request;
        if let Some(candidates) = &request.candidates {
            rows = rows.and(&resolver.rows(candidates).into_iter().collect());
        }
        if request.only_seen == Some(true) {
            rows = rows.and(&history.seen).without(&history.disliked);
        } else {
            let all_seen = request.exclude_seen.unwrap_or(true);
            rows = rows.without(if all_seen { &history.seen } else { &history.disliked });
        }
        // A summary has put the dislikes of all types into the history.
        if request.event_types.is_some() && self.user_history.summary.is_none() {
            let disliked = self.opinions(resolver).filter(|(one, _)| one.weight < 0.0);
            disliked.for_each(|(one, _)| rows.remove(one.row));
        }
        let excluded =
            request.exclude.iter().flatten().filter_map(|name| resolver.names.row(&name.0));
        excluded.for_each(|row| rows.remove(row));
        rows
    }

    fn vectors(&self, overlay: &Overlay) -> Result<Vec<Vec<f32>>> {
        let generation = overlay.generation();
        if let Some(vector) = &self.request.vector {
            let checked =
                generation.index.metric().prepare(vector, &mut vec![0.0; generation.dim()]);
            checked
                .map_err(|error| ErrorCode::InvalidRequest.because(format!("vector: {error}")))?;
            if vector.iter().all(|&x| x == 0.0) {
                api_bail!(
                    InvalidRequest,
                    "vector is all zeros, so every item would score the same"
                );
            }
        }
        self.text
            .iter()
            .chain(&self.request.vector)
            .map(|raw| Ok(generation.in_space(raw)?))
            .collect()
    }
}
