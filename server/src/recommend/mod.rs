//! History, then candidates, then the page.

mod page;
mod query;
mod request;

use std::sync::Arc;

use anyhow::Result;
use nextup_model::Role;
pub use request::{Interaction, Name, Recommended, Request, Response, Source};
use tokio::sync::Semaphore;

use crate::budget::{Reservation, ServingShare};
use crate::live::{Library, Live};
use crate::refusal::{Code, refuse};
use crate::store::blocking;

pub struct Recommender {
    library: Arc<Library>,
    searches: Arc<Semaphore>,
}

impl Recommender {
    pub fn new(library: Arc<Library>, share: ServingShare) -> Self {
        Self { library, searches: Arc::new(Semaphore::new(share.parallel_searches)) }
    }

    /// `memory` grows by the size of the answer, and comes back to be held until that is sent.
    pub async fn recommend(
        &self,
        mut request: Request,
        mut memory: Reservation,
    ) -> Result<(Response, Reservation)> {
        request.check()?;
        let live = match &request.generation {
            Some(name) => self.library.named(&name.0).await?,
            None => self
                .library
                .active()
                .ok_or_else(|| Code::NotReady.because("there is no generation yet"))?,
        };
        let text = match request.text.take() {
            Some(text) => Some(self.encode(&live, text).await?),
            None => None,
        };
        let turn = self.searches.clone().acquire_owned().await?;
        blocking(move || {
            let _turn = turn;
            let response = page::answer(&live.view(), &request, text.as_deref(), &mut memory)?;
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
