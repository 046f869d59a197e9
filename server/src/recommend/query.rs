//! Turns the names, filters and vectors of a request into a wish and its rules.

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;
use nextup_model::UserEmbedding;
use serde_json::Value;

use super::habits::{Habits, Interaction};
use super::history::{History, HistoryEntry};
use super::past::Past;
use super::ranking::ResolvedQuery;
use super::request::{HistoryItem, Name, Request, Strategy};
use super::rules::{Boost, Groups, Rules};
use crate::behavior::NO_TIME;
use crate::budget::Reservation;
use crate::error::{ApiError, ErrorCode, api_bail};
use crate::filter::{Filter, MAX_DEPTH, Parser};
use crate::keyed::Keyed;
use crate::serving::Overlay;
use crate::store::{RowSet, now_millis};

/// The sets of rows that any request holds: seen, disliked, open, and one being made, some with
/// room to grow.
const USUAL_SETS: usize = 6;
/// The rest of a long `negative` is only kept off the page.
const STEERING_NEGATIVES: usize = 64;

/// A request, with all that had to be awaited for it.
pub struct Query {
    pub request: Request,
    pub filters: Filters,
    pub past: Past,
    /// The encoded `text`.
    pub text: Option<Vec<f32>>,
    /// What a trained model makes of the user and the history.
    pub user_embedding: Option<UserEmbedding>,
}

pub struct Filters {
    binding: Vec<Filter>,
    boosts: Vec<(Filter, f32)>,
    /// Those that the request names.
    pub attributes: Vec<String>,
}

impl Filters {
    /// `standing` is the filter of the settings.
    pub fn parse(request: &Request, standing: Option<&Value>) -> Result<Self, ApiError> {
        let now = Timestamp::now();
        let mut parser = Parser::new(now);
        let own = request.filter.as_ref().map(|filter| parser.parse("filter", filter));
        let standing = standing.map(|filter| Parser::new(now).parse("--filter", filter));
        let binding = own.into_iter().chain(standing).collect::<Result<_, _>>()?;
        let mut boosts = Vec::new();
        for (at, Keyed(boost)) in request.boost.iter().flatten().enumerate() {
            boosts
                .push((parser.parse(&format!("boost[{at}].filter"), &boost.filter)?, boost.factor));
        }
        let attributes = parser.attributes.into_iter().chain(request.group_by.clone()).collect();
        Ok(Self { binding, boosts, attributes })
    }

    pub fn passing(&self, overlay: &Overlay) -> RowSet {
        self.binding
            .iter()
            .fold(overlay.existing_rows(), |rows, filter| rows.and(&overlay.select(filter)))
    }
}

/// Finds rows by name, and lists the names that have none.
pub struct Names<'a> {
    overlay: &'a Overlay,
    listed: HashSet<&'a str>,
    pub unknown: Vec<String>,
}

impl<'a> Names<'a> {
    pub fn new(overlay: &'a Overlay) -> Self {
        Self { overlay, listed: HashSet::new(), unknown: Vec::new() }
    }

    fn row(&mut self, name: &'a str) -> Option<u32> {
        let row = self.overlay.resolve(name);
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
    pub fn resolve<'a>(
        &'a self,
        names: &mut Names<'a>,
        memory: &mut Reservation,
    ) -> Result<(ResolvedQuery, Rules)> {
        let (Self { request, filters, .. }, overlay) = (self, names.overlay);
        let filtering = !(filters.binding.is_empty() && filters.boosts.is_empty());
        let sets = USUAL_SETS + filters.boosts.len() + usize::from(filtering) * 2 * MAX_DEPTH;
        memory.grow(sets as u64 * RowSet::bytes_for(overlay.rows()))?;

        let strategy = request.strategy.unwrap_or_default();
        // A basket has no order, so none of its items is too old to count.
        let whole =
            request.history.as_ref().filter(|_| strategy == Strategy::Together).map_or(0, Vec::len);
        let history =
            History::remembering(whole, self.latest_first(names).map(Interaction::weighted));
        let habits = if request.goes_by_habit() && self.text.is_none() {
            memory.grow(Habits::bytes_for(self.events()))?;
            Some(Habits::at(now_millis(), self.latest_first(names)))
        } else {
            None
        };
        let negative = names.rows(request.negative.as_deref().unwrap_or_default());
        let mut open = filters.passing(overlay);
        if let Some(candidates) = &request.candidates {
            open = open.and(&names.rows(candidates).into_iter().collect());
        }
        if request.only_seen == Some(true) {
            open = open.and(&history.seen).without(&history.disliked);
        } else {
            let all_seen = request.exclude_seen.unwrap_or(true);
            open = open.without(if all_seen { &history.seen } else { &history.disliked });
        }
        let excluded = request.exclude.iter().flatten().filter_map(|name| overlay.resolve(&name.0));
        excluded.chain(negative.iter().copied()).for_each(|row| open.remove(row));

        let boost = |(filter, factor): &(Filter, f32)| Boost {
            rows: overlay.select(filter),
            factor: *factor,
        };
        let rules = Rules {
            open,
            boosts: filters.boosts.iter().map(boost).collect(),
            groups: request
                .group_by
                .as_ref()
                .map(|name| Groups::new(name, request.group_size.unwrap_or(1))),
            diversity: request.diversity.unwrap_or(0.0),
        };
        let steering = negative.iter().rev().take(STEERING_NEGATIVES);
        let ranks_given = request.candidates.is_some() && overlay.generation().bundle.has_ranker();
        let wish = ResolvedQuery {
            history,
            user_embedding: self.user_embedding.clone(),
            directions: self.directions(overlay)?,
            negative: steering.map(|&row| HistoryEntry { row, weight: 1.0 }).collect(),
            strategy,
            habits,
            exact: request.exact == Some(true) || ranks_given,
            fallback: request.fallback.unwrap_or(true),
        };
        Ok((wish, rules))
    }

    /// The most that `latest_first` gives.
    pub fn events(&self) -> usize {
        self.request.history.as_ref().map_or(0, Vec::len) + self.past.events()
    }

    /// The request's history, and then the user's stored events.
    pub fn latest_first<'a>(
        &'a self,
        names: &mut Names<'a>,
    ) -> impl Iterator<Item = Interaction> + use<'a> {
        let given = self.request.history.iter().flatten();
        let mut known: Vec<(u32, &HistoryItem)> =
            given.filter_map(|given| Some((names.row(&given.id)?, given))).collect();
        known.retain(|(_, given)| given.weight != 0.0);
        if known.iter().all(|(_, given)| given.time.is_some()) {
            known.sort_by_key(|(_, given)| given.time);
        }
        let overlay = names.overlay;
        let stored = self.past.latest_first().filter_map(|(item, (weight, time))| {
            Some(Interaction { row: overlay.resolve(item)?, weight: weight.into(), time })
        });
        let given = known.into_iter().rev().map(|(row, given)| Interaction {
            row,
            weight: given.weight,
            time: given.time.map_or(NO_TIME, |time| time.as_millisecond()),
        });
        given.chain(stored)
    }

    fn directions(&self, overlay: &Overlay) -> Result<Vec<Vec<f32>>> {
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
