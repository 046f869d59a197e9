//! Admits a request, awaits all that it needs, and hands it to the pipeline on a search thread.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use nextup_model::{Model, Towers, UserEmbedding, UserFeatures};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::admission::AdmissionControl;
use super::context::ScoringContext;
use super::facets::{self, Facets};
use super::lookup::{self, Found};
use super::page::Response;
use super::pipeline;
use super::query::{
    Filters, HistoryQuery, Interaction, Name, Query, REPURCHASE_EVENTS, Request, Resolver,
    SCORED_EVENTS, Strategy, UserHistories, UserHistory,
};
use super::row_cache::RowCache;
use super::selector::Selector;
use crate::budget::{Reservation, ServingShare};
use crate::catalog::{Catalog, EventWeights, Events};
use crate::error::{ErrorCode, api_bail};
use crate::generation::SpaceName;
use crate::inference::LoadedGraphs;
use crate::metrics::{Metrics, RequestStage};
use crate::serving::{GenerationManager, Searcher};
use crate::store::{Database, RowSet, blocking, is_outage};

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
    admission: AdmissionControl,
    metrics: Arc<Metrics>,
    cache: Arc<RowCache>,
    histories: UserHistories,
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
            histories: UserHistories::new(
                Events::new(database),
                manager.scratch(),
                share.request_bytes / 8,
            ),
            manager,
            catalog: Catalog::new(database),
            events: Events::new(database),
            policy,
            admission: AdmissionControl::new(share.parallel_searches, share.request_bytes)?,
            metrics,
            cache: Arc::new(RowCache::new(share.request_bytes / 4)),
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
        self.admission.admitted()
    }

    /// The weights of the settings, or else those of the active generation.
    pub fn event_weights(&self) -> EventWeights {
        let built_with =
            || Some(self.manager.active()?.generation.manifest.settings.events.weights.clone());
        self.policy.event_weights.clone().or_else(built_with).unwrap_or_default()
    }

    /// Gives back the memory of what was kept for requests that have stopped coming.
    pub fn tidy(&self) {
        self.cache.expire();
        self.histories.expire();
    }

    /// The items that have all of these words.
    pub async fn look_up(
        &self,
        words: String,
        limit: usize,
        mut memory: Reservation,
    ) -> Result<(Found, Reservation)> {
        let (permit, searcher) = (self.admission.admit()?, self.active()?);
        let filters = Filters::parse(&Request::default(), self.policy.filter.as_ref())?;
        let _permit = self.wait_for_words(permit, &searcher, &memory).await?;
        let (cache, rows) = (self.cache.clone(), searcher.rows());
        let work = move || {
            let selector = Selector { overlay: &searcher.overlay(), cache: &cache };
            Ok((lookup::find(selector, &filters, &words, limit, &mut memory)?, memory))
        };
        self.admission.search(rows, work).await
    }

    /// How many items pass the filter, and their commonest values of the attribute.
    pub async fn facets(
        &self,
        filter: Option<Value>,
        attribute: Option<String>,
        limit: usize,
        mut memory: Reservation,
    ) -> Result<(Facets, Reservation)> {
        let (_permit, searcher) = (self.admission.admit()?, self.active()?);
        let request = Request { filter, ..Request::default() };
        let filters = Filters::parse(&request, self.policy.filter.as_ref())?;
        self.check_attributes(&request, &filters, &searcher).await?;
        if let Some(name) = attribute.as_ref().filter(|name| !searcher.generation.columns.has(name))
        {
            self.catalog.require_attribute("attribute", name).await?;
        }
        let (cache, rows) = (self.cache.clone(), searcher.rows());
        let work = move || {
            let selector = Selector { overlay: &searcher.overlay(), cache: &cache };
            Ok((
                facets::count(selector, &filters, attribute.as_deref(), limit, &mut memory)?,
                memory,
            ))
        };
        self.admission.search(rows, work).await
    }

    /// `memory` grows by the size of the answer, and comes back to be held until that is sent.
    pub async fn recommend(
        &self,
        request: Request,
        mut memory: Reservation,
    ) -> Result<(Response, Reservation)> {
        request.check()?;
        let permit = self.admission.admit()?;
        let filters = Filters::parse(&request, self.policy.filter.as_ref())?;
        let searcher = match &request.generation {
            Some(name) => self.manager.named(&name.0).await?,
            None => self.active()?,
        };
        self.check_attributes(&request, &filters, &searcher).await?;
        let text = self.encode_text(&request, &searcher).await?;
        let reads_words =
            request.text.is_some() && request.strategy.unwrap_or_default() == Strategy::Auto;
        let _permit = if reads_words && text.is_none() {
            self.wait_for_words(permit, &searcher, &memory).await?
        } else {
            permit
        };
        if reads_words && !searcher.generation.words.has_index() {
            // Until they are indexed, the text's vector stands alone.
            searcher.generation.start_indexing_words(&memory);
        }
        let user_history = self.user_history(&request, &searcher, &mut memory).await?;
        let asks_trained_model = searcher.generation.bundle.user_encoder().is_some()
            && request.strategy.unwrap_or_default().asks_model()
            && !request.asks_repurchases();
        let asks_sequence_tower =
            asks_sequence(&request, &searcher)? && self.manager.model.runs_sequence_on_gpu();
        let (user_embedding, sequence_query, mut graphs) = (None, None, None);
        let mut query =
            Query { request, filters, user_history, text, user_embedding, sequence_query };
        let timer = (asks_sequence_tower || asks_trained_model)
            .then(|| self.metrics.stage(RequestStage::Model).start_timer());
        // One after the other: loading a model may wait for the memory of one that a request holds.
        if asks_sequence_tower {
            let permit = self.admission.at_user_tower().await?;
            let loaded = self.manager.model.for_sequence(&searcher.generation).await?;
            let searcher = searcher.clone();
            (query, memory) = blocking(move || {
                let (_permit, towers) = (permit, loaded.as_deref().and_then(LoadedGraphs::towers));
                query.sequence_query = embed_sequence(&searcher, towers, &query, &memory)?;
                Ok((query, memory))
            })
            .await?;
        }
        if asks_trained_model {
            let user = self.unless_erased(query.request.user.as_ref()).await?;
            // Off the search threads, so that many requests can meet in one batch.
            let permit = self.admission.at_user_tower().await?;
            let loaded = self.manager.model.for_scoring(&searcher.generation).await?;
            let searcher = searcher.clone();
            (query, graphs, memory) = blocking(move || {
                let (_permit, towers) = (permit, loaded.as_deref().and_then(LoadedGraphs::towers));
                query.user_embedding =
                    embed_user(&searcher, towers, user.as_deref(), &query, &memory)?;
                Ok((query, loaded, memory))
            })
            .await?;
        }
        drop(timer);
        let (metrics, cache, queued_at) =
            (self.metrics.clone(), self.cache.clone(), Instant::now());
        let rows = searcher.rows();
        let search = move || {
            metrics.stage(RequestStage::Queue).observe(queued_at.elapsed().as_secs_f64());
            let _timer = metrics.stage(RequestStage::Search).start_timer();
            let overlay = searcher.overlay();
            let scoring =
                ScoringContext::of(&overlay, graphs.as_deref().and_then(LoadedGraphs::towers));
            Ok((pipeline::answer(scoring, &query, &cache, &mut memory)?, memory))
        };
        self.admission.search(rows, search).await
    }

    /// A generation of format 1 gets its lexical index when that is first needed.
    async fn wait_for_words(
        &self,
        permit: OwnedSemaphorePermit,
        searcher: &Searcher,
        memory: &Reservation,
    ) -> Result<OwnedSemaphorePermit> {
        if searcher.generation.words.has_index() {
            return Ok(permit);
        }
        self.admission.step_aside(permit, searcher.generation.require_words(memory)).await
    }

    /// This only catches misspellings, which is no reason to fail in an outage.
    async fn check_attributes(
        &self,
        request: &Request,
        filters: &Filters,
        searcher: &Searcher,
    ) -> Result<()> {
        for name in filters.attributes.iter().filter(|name| !searcher.generation.columns.has(name))
        {
            let field =
                if request.group_by.as_ref() == Some(name) { "group_by" } else { "a filter" };
            match self.catalog.require_attribute(field, name).await {
                Err(error) if is_outage(&error) => break,
                outcome => outcome?,
            }
        }
        Ok(())
    }

    async fn user_history(
        &self,
        request: &Request,
        searcher: &Searcher,
        memory: &mut Reservation,
    ) -> Result<UserHistory> {
        let Some(Name(user)) = &request.user else { return Ok(UserHistory::default()) };
        let _timer = self.metrics.stage(RequestStage::History).start_timer();
        let built_with = &searcher.generation.manifest.settings.events.weights;
        let query = HistoryQuery {
            user: user.clone(),
            types: request.event_types.clone(),
            weights: self.policy.event_weights.as_ref().unwrap_or(built_with).clone(),
            depth: if request.asks_repurchases() { REPURCHASE_EVENTS } else { SCORED_EVENTS },
        };
        self.histories.read((query, searcher.timeline), memory).await
    }

    async fn encode_text(
        &self,
        request: &Request,
        searcher: &Searcher,
    ) -> Result<Option<Vec<f32>>> {
        let generation = &searcher.generation;
        if generation.bundle.reranker().is_some()
            && (request.text.is_some() || request.vector.is_some())
        {
            api_bail!(InvalidRequest, "the model's ranker takes no text and no vector");
        }
        // A trained model's score of a `vector` has no scale on which words could be added to it.
        let words_suffice = request.strategy.unwrap_or_default() == Strategy::Auto
            && (generation.bundle.user_encoder().is_none() || request.vector.is_none());
        let is_encoded = generation.bundle.item_encoder().encodes_queries() || !words_suffice;
        let Some(text) = request.text.clone().filter(|_| is_encoded) else { return Ok(None) };
        let _timer = self.metrics.stage(RequestStage::Text).start_timer();
        self.manager.model.encode_query(generation, text).await.map(Some)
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

fn asks_sequence(request: &Request, searcher: &Searcher) -> Result<bool> {
    let (generation, strategy) = (&searcher.generation, request.strategy.unwrap_or_default());
    if strategy == Strategy::Sequence && generation.sequence.is_none() {
        api_bail!(
            InvalidRequest,
            "the strategy sequence needs a trained model, and generation {} has none; see `nextup train`",
            generation.id
        );
    }
    Ok(strategy.asks_sequence(&generation.manifest.blend))
}

/// As [`embed_user`], for the sequence model.
fn embed_sequence(
    searcher: &Searcher,
    towers: Option<&Towers>,
    query: &Query,
    memory: &Reservation,
) -> Result<Option<Vec<f32>>> {
    let Some(sequence) = &searcher.generation.sequence else { return Ok(None) };
    let (model, overlay) = (sequence.model(towers), searcher.overlay());
    let Some(space) = overlay.space(SpaceName::Sequence) else { return Ok(None) };
    let _working = memory.beside(embedding_bytes(model, query, overlay.rows()))?;
    let history = query.interactions(&mut Resolver::new(&overlay)).map(Interaction::weighted);
    let prepared = model.prepare(UserFeatures::default(), &space, history)?;
    drop(overlay);
    Ok(model.user_embedding(prepared)?.and_then(|mut embedding| embedding.queries.pop()))
}

fn embedding_bytes(model: Model, query: &Query, rows: u32) -> u64 {
    model.user_embedding_bytes(query.most_interactions()) + 4 * RowSet::bytes_for(rows)
}

/// This blocks. It holds a snapshot only while it reads the history, not while a graph runs.
fn embed_user(
    searcher: &Searcher,
    towers: Option<&Towers>,
    user: Option<&str>,
    query: &Query,
    memory: &Reservation,
) -> Result<Option<UserEmbedding>> {
    let model = searcher.generation.model(towers);
    let user_features = model.user_features(user, &query.request.context)?;
    let overlay = searcher.overlay();
    let _working = memory.beside(embedding_bytes(model, query, overlay.rows()))?;
    let history = query.interactions(&mut Resolver::new(&overlay)).map(Interaction::weighted);
    let prepared = model.prepare(user_features, &*overlay, history)?;
    drop(overlay);
    Ok(model.user_embedding(prepared)?)
}
