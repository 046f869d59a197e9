//! History, candidates, scores, rules, and then the page. docs/quality.md explains the scoring.

mod blend;
mod explain;
mod history;
mod page;
mod past;
mod picking;
mod query;
mod ranking;
mod request;
mod routes;
mod rules;
mod scorers;
mod signals;
mod trained;
mod turns;

use std::sync::Arc;

use anyhow::Result;
pub use blend::default_ranker;
pub use history::History;
use nextup_index::Effort;
use nextup_model::{Model, Taste, Towers};
pub use ranking::{FEW_ROWS, FIRST_STRETCH, Wish, rank};
pub use request::{Interaction, Name, Recommended, Request, Response, Source, Strategy};
pub use rules::Rules;
pub use scorers::Scorer;
use serde_json::Value;
pub use signals::Signals;

pub use trained::Trained;

use self::past::Past;
use self::query::{Filters, Names, Query};
use self::turns::Turns;
use crate::behavior::Behavior;
use crate::budget::{Reservation, ServingShare};
use crate::catalog::{Catalog, EventWeights, Events};
use crate::generation::Blend;
use crate::inference::Held;
use crate::live::{Library, Live, View};
use crate::refusal::{Code, refuse};
use crate::store::{Database, RowSet, blocking};

/// What rows are scored with. An evaluation brings tables and a blend of its own.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub view: &'a View,
    pub towers: Option<&'a Towers>,
    pub behavior: &'a Behavior,
    pub blend: &'a Blend,
}

impl<'a> Scene<'a> {
    fn of(view: &'a View, towers: Option<&'a Towers>) -> Self {
        let generation = view.generation();
        Self { view, towers, behavior: &generation.behavior, blend: &generation.manifest.blend }
    }

    pub fn model(self) -> Model<'a> {
        self.view.generation().model(self.towers)
    }

    fn effort(self, open: &RowSet) -> Effort {
        Effort::Among { ef: self.view.generation().manifest.summary.ef, rows: open.count() }
    }
}

/// The settings that bear on every request.
#[derive(Clone, Default)]
pub struct Policy {
    pub filter: Option<Value>,
    /// By default those that the generation was built with.
    pub event_weights: Option<EventWeights>,
}

pub struct Recommender {
    library: Arc<Library>,
    catalog: Catalog,
    events: Events,
    policy: Policy,
    turns: Turns,
}

impl Recommender {
    pub fn new(
        library: Arc<Library>,
        database: &Database,
        policy: Policy,
        share: ServingShare,
    ) -> Result<Self> {
        Ok(Self {
            library,
            catalog: Catalog::new(database),
            events: Events::new(database),
            policy,
            turns: Turns::new(share.parallel_searches)?,
        })
    }

    /// A misspelt attribute in the standing filter would empty every page.
    pub async fn check_policy(&self) -> Result<()> {
        let request = Request { filter: self.policy.filter.clone(), ..Request::default() };
        if self.catalog.state().await?.items > 0 {
            for name in Filters::parse(&request, None)?.attributes {
                self.catalog.require_attribute("--filter", &name).await?;
            }
        }
        Ok(())
    }

    /// `memory` grows by the size of the answer, and comes back to be held until that is sent.
    pub async fn recommend(
        &self,
        mut request: Request,
        mut memory: Reservation,
    ) -> Result<(Response, Reservation)> {
        request.check()?;
        let _admission = self.turns.admit()?;
        let filters = Filters::parse(&request, self.policy.filter.as_ref())?;
        let live = match &request.generation {
            Some(name) => self.library.named(&name.0).await?,
            None => self
                .library
                .active()
                .ok_or_else(|| Code::NotReady.because("there is no generation yet"))?,
        };
        for name in filters.attributes.iter().filter(|name| !live.generation.columns.has(name)) {
            let field =
                if request.group_by.as_ref() == Some(name) { "group_by" } else { "a filter" };
            self.catalog.require_attribute(field, name).await?;
        }
        let past = match &request.user {
            Some(user) => {
                let built_with = &live.generation.manifest.recipe.events.weights;
                let weights = self.policy.event_weights.as_ref().unwrap_or(built_with);
                let types = request.event_types.as_deref();
                Past::read(&self.events, &user.0, types, weights, &mut memory).await?
            }
            None => Past::default(),
        };
        let (generation, model) = (&live.generation, &self.library.model);
        if generation.bundle.has_ranker() && (request.text.is_some() || request.vector.is_some()) {
            refuse!(InvalidRequest, "the model's ranker takes no text and no vector");
        }
        let text = match request.text.take() {
            Some(text) => Some(model.encode_query(generation, text).await?),
            None => None,
        };
        let asks_own_score =
            generation.bundle.is_trained() && request.strategy.unwrap_or_default().asks_model();
        let (mut query, mut held) = (Query { request, filters, past, text, taste: None }, None);
        if asks_own_score {
            // Apart from the search and its turn, so that many requests can meet in one batch.
            let turn = self.turns.at_user_tower().await?;
            let (live, graphs) = (live.clone(), model.for_scoring(generation).await?);
            (query, held, memory) = blocking(move || {
                let _turn = turn;
                query.taste =
                    taste(&live, graphs.as_deref().and_then(Held::towers), &query, &memory)?;
                Ok((query, graphs, memory))
            })
            .await?;
        }
        self.turns
            .search(move || {
                let view = live.view();
                let scene = Scene::of(&view, held.as_deref().and_then(Held::towers));
                Ok((page::answer(scene, &query, &mut memory)?, memory))
            })
            .await
    }
}

/// This blocks. Writes wait only while the history is read, not while a graph runs.
fn taste(
    live: &Live,
    towers: Option<&Towers>,
    query: &Query,
    memory: &Reservation,
) -> Result<Option<Taste>> {
    let (model, request) = (live.generation.model(towers), &query.request);
    let _working = memory.beside(model.taste_bytes(query.events()))?;
    let visitor = model.visitor(request.user.as_ref().map(|user| &*user.0), &request.context)?;
    let prepared = {
        let view = live.view();
        model.prepare(visitor, &*view, query.latest_first(&mut Names::new(&view)))?
    };
    Ok(model.taste(prepared)?)
}
