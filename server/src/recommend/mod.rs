//! History, candidates, scores, rules, and then the page. docs/quality.md explains the scoring.

mod blend;
mod explain;
mod habits;
mod history;
mod lookup;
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
use std::time::Instant;

use anyhow::Result;
pub use blend::default_ranker;
pub use habits::{Habits, Interaction};
pub use history::History;
pub use lookup::Found;
use nextup_index::Effort;
use nextup_model::{Model, Towers, UserEmbedding};
pub use ranking::{FEW_ROWS, FIRST_WINDOW, ResolvedQuery, rank};
pub use request::{HistoryItem, Name, Recommended, Request, Response, Source, Strategy};
pub use rules::Rules;
pub use scorers::Scorer;
use serde_json::Value;
pub use signals::Signals;

pub use trained::Trained;

use self::past::Past;
use self::query::{Filters, Names, Query};
use self::turns::AdmissionControl;
use crate::behavior::Behavior;
use crate::budget::{Reservation, ServingShare};
use crate::catalog::{Catalog, EventWeights, Events, Placements};
use crate::error::{ErrorCode, api_bail};
use crate::generation::Blend;
use crate::inference::LoadedGraphs;
use crate::metrics::{Metrics, RequestStage};
use crate::serving::{GenerationManager, Overlay, Searcher};
use crate::store::{Database, RowSet, blocking, is_outage};

/// What rows are scored with. An evaluation brings tables and a blend of its own.
#[derive(Clone, Copy)]
pub struct ScoringContext<'a> {
    pub overlay: &'a Overlay,
    pub towers: Option<&'a Towers>,
    pub behavior: &'a Behavior,
    pub blend: &'a Blend,
}

impl<'a> ScoringContext<'a> {
    fn of(overlay: &'a Overlay, towers: Option<&'a Towers>) -> Self {
        let generation = overlay.generation();
        Self { overlay, towers, behavior: &generation.behavior, blend: &generation.manifest.blend }
    }

    pub fn model(self) -> Model<'a> {
        self.overlay.generation().model(self.towers)
    }

    fn effort(self, open: &RowSet) -> Effort {
        Effort::Among { ef: self.overlay.generation().manifest.summary.ef, rows: open.count() }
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
    manager: Arc<GenerationManager>,
    catalog: Catalog,
    events: Events,
    policy: Policy,
    turns: AdmissionControl,
    metrics: Arc<Metrics>,
    pub placements: Placements,
}

impl Recommender {
    pub fn new(
        manager: Arc<GenerationManager>,
        database: &Database,
        policy: Policy,
        share: ServingShare,
        metrics: Arc<Metrics>,
    ) -> Result<Self> {
        Ok(Self {
            manager,
            catalog: Catalog::new(database),
            events: Events::new(database),
            policy,
            turns: AdmissionControl::new(share.parallel_searches)?,
            metrics,
            placements: Placements::new(database),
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

    /// How many requests are under way, and how many may be.
    pub fn queue(&self) -> (usize, usize) {
        self.turns.admitted()
    }

    /// The weights of the settings, or else those of the active generation.
    pub fn event_weights(&self) -> EventWeights {
        let built_with =
            || Some(self.manager.active()?.generation.manifest.settings.events.weights.clone());
        self.policy.event_weights.clone().or_else(built_with).unwrap_or_default()
    }

    /// Gives the response its id. This writes nothing to the database.
    pub fn count_as_served(&self, response: &mut Response) {
        let Response { items, placement, generation, unknown_items, .. } = &*response;
        let popular = items.iter().filter(|item| item.source == Source::Popular).count();
        self.metrics.count_page(
            items.len() - popular,
            popular,
            response.is_filled,
            unknown_items.len(),
        );
        response.recommendation_id =
            self.placements.serve(placement.as_deref(), *generation, !items.is_empty());
    }

    /// The items that have all of these words.
    pub async fn look_up(
        &self,
        words: String,
        limit: usize,
        mut memory: Reservation,
    ) -> Result<(Found, Reservation)> {
        let (_admission, searcher) = (self.turns.admit()?, self.active()?);
        let filters = Filters::parse(&Request::default(), self.policy.filter.as_ref())?;
        let work = move || {
            Ok((lookup::find(&searcher.overlay(), &filters, &words, limit, &mut memory)?, memory))
        };
        self.turns.search(work).await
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
        let searcher = match &request.generation {
            Some(name) => self.manager.named(&name.0).await?,
            None => self.active()?,
        };
        for name in filters.attributes.iter().filter(|name| !searcher.generation.columns.has(name))
        {
            let field =
                if request.group_by.as_ref() == Some(name) { "group_by" } else { "a filter" };
            match self.catalog.require_attribute(field, name).await {
                // The check only catches misspellings, which is no reason to fail in an outage.
                Err(error) if is_outage(&error) => break,
                outcome => outcome?,
            }
        }
        let past = match &request.user {
            Some(user) => {
                let _timer = self.metrics.stage(RequestStage::History).start_timer();
                let built_with = &searcher.generation.manifest.settings.events.weights;
                let weights = self.policy.event_weights.as_ref().unwrap_or(built_with);
                let types = request.event_types.as_deref();
                Past::read(&self.events, &user.0, types, weights, &mut memory).await?
            }
            None => Past::default(),
        };
        let (generation, model) = (&searcher.generation, &self.manager.model);
        if generation.bundle.has_ranker() && (request.text.is_some() || request.vector.is_some()) {
            api_bail!(InvalidRequest, "the model's ranker takes no text and no vector");
        }
        let text = match request.text.take() {
            Some(text) => {
                let _timer = self.metrics.stage(RequestStage::Text).start_timer();
                Some(model.encode_query(generation, text).await?)
            }
            None => None,
        };
        let asks_own_score = generation.bundle.is_trained()
            && request.strategy.unwrap_or_default().asks_model()
            && (text.is_some() || !request.goes_by_habit());
        let (mut query, mut held) =
            (Query { request, filters, past, text, user_embedding: None }, None);
        if asks_own_score {
            let _timer = self.metrics.stage(RequestStage::Model).start_timer();
            let user = self.unless_erased(query.request.user.as_ref()).await?;
            // Apart from the search and its turn, so that many requests can meet in one batch.
            let turn = self.turns.at_user_tower().await?;
            let (searcher, graphs) = (searcher.clone(), model.for_scoring(generation).await?);
            (query, held, memory) = blocking(move || {
                let _turn = turn;
                query.user_embedding = user_embedding(
                    &searcher,
                    graphs.as_deref().and_then(LoadedGraphs::towers),
                    user.as_deref(),
                    &query,
                    &memory,
                )?;
                Ok((query, graphs, memory))
            })
            .await?;
        }
        let (metrics, queued_at) = (self.metrics.clone(), Instant::now());
        self.turns
            .search(move || {
                metrics.stage(RequestStage::Queue).observe(queued_at.elapsed().as_secs_f64());
                let _timer = metrics.stage(RequestStage::Search).start_timer();
                let overlay = searcher.overlay();
                let context =
                    ScoringContext::of(&overlay, held.as_deref().and_then(LoadedGraphs::towers));
                Ok((page::answer(context, &query, &mut memory)?, memory))
            })
            .await
    }

    fn active(&self) -> Result<Arc<Searcher>> {
        Ok(self
            .manager
            .active()
            .ok_or_else(|| ErrorCode::NotReady.because("there is no generation yet"))?)
    }

    /// What a bundle stores about an erased user is never used again.
    async fn unless_erased(&self, user: Option<&Name>) -> Result<Option<String>> {
        let Some(Name(user)) = user else { return Ok(None) };
        Ok(self.events.erased_among(&[user]).await?.is_empty().then(|| user.clone()))
    }
}

/// This blocks. Writes wait only while the history is read, not while a graph runs.
fn user_embedding(
    searcher: &Searcher,
    towers: Option<&Towers>,
    user: Option<&str>,
    query: &Query,
    memory: &Reservation,
) -> Result<Option<UserEmbedding>> {
    let (model, request) = (searcher.generation.model(towers), &query.request);
    let _working = memory.beside(model.user_embedding_bytes(query.events()))?;
    let user_features = model.user_features(user, &request.context)?;
    let prepared = {
        let overlay = searcher.overlay();
        model.prepare(
            user_features,
            &*overlay,
            query.latest_first(&mut Names::new(&overlay)).map(Interaction::weighted),
        )?
    };
    Ok(model.user_embedding(prepared)?)
}
