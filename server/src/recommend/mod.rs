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
mod rules;
mod scorers;
mod signals;

use std::sync::Arc;

use anyhow::Result;
pub use blend::default_ranker;
pub use history::History;
use nextup_index::Effort;
use nextup_model::Role;
pub use ranking::{FIRST_STRETCH, Wish, rank};
pub use request::{Interaction, Name, Recommended, Request, Response, Source, Strategy};
pub use rules::Rules;
use serde_json::Value;
pub use signals::Signals;
use tokio::sync::Semaphore;

use self::past::Past;
use self::query::{Filters, Query};
use crate::behavior::Behavior;
use crate::budget::{Reservation, ServingShare};
use crate::catalog::{Catalog, EventWeights, Events};
use crate::generation::Blend;
use crate::live::{Library, Live, View};
use crate::refusal::{Code, refuse};
use crate::store::{Database, RowSet, blocking};

/// What rows are scored with. An evaluation brings tables and a blend of its own.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub view: &'a View,
    pub behavior: &'a Behavior,
    pub blend: &'a Blend,
}

impl<'a> Scene<'a> {
    fn of(view: &'a View) -> Self {
        let generation = view.generation();
        Self { view, behavior: &generation.behavior, blend: &generation.manifest.blend }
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
    searches: Arc<Semaphore>,
}

impl Recommender {
    pub fn new(
        library: Arc<Library>,
        database: &Database,
        policy: Policy,
        share: ServingShare,
    ) -> Self {
        let searches = Arc::new(Semaphore::new(share.parallel_searches));
        Self {
            library,
            catalog: Catalog::new(database),
            events: Events::new(database),
            policy,
            searches,
        }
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
        let text = match request.text.take() {
            Some(text) => Some(self.encode(&live, text).await?),
            None => None,
        };
        let query = Query { request, filters, past, text };
        let turn = self.searches.clone().acquire_owned().await?;
        blocking(move || {
            let _turn = turn;
            let response = page::answer(&live.view(), &query, &mut memory)?;
            Ok((response, memory))
        })
        .await
    }

    async fn encode(&self, live: &Live, text: String) -> Result<Vec<f32>> {
        if live.generation.bundle.text().is_none() {
            refuse!(
                InvalidRequest,
                "text needs a text encoder, and the model is a table; use history or vector"
            );
        }
        let encode = move |encoder: &mut nextup_model::TextEncoder| match encoder.encode(
            &[text],
            Role::Query,
            |_| true,
        ) {
            Err(error) if error.text_at_fault().is_some() => {
                refuse!(InvalidRequest, "text: {error}")
            }
            outcome => Ok(outcome?),
        };
        self.library.model.with(&live.generation, encode).await
    }
}
