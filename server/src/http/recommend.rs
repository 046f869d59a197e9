//! The routes that recommend.

use axum::body::Body;
use axum::extract::State;
use serde::Deserialize;

use super::body::{PathOf, QueryOf, read_json, respond};
use super::{Answer, App, Service};
use crate::budget::Reservation;
use crate::catalog::no_such_item;
use crate::recommend::{Name, Request, Response, Source};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Similar {
    limit: Option<usize>,
    offset: Option<usize>,
    /// Separated by commas.
    fields: Option<String>,
    generation: Option<String>,
}

pub async fn recommend(State(service): App, body: Body) -> Answer {
    let mut memory = service.reserve()?;
    let request = read_json(body, &mut memory).await?;
    let (response, memory) = service.recommend(request, memory).await?;
    service.count(&response);
    respond(&response, memory)
}

pub async fn similar(State(service): App, id: PathOf<String>, query: QueryOf<Similar>) -> Answer {
    let (id, Similar { limit, offset, fields, generation }) = (id?.0, query?.0);
    let fields =
        fields.map(|fields| fields.split(',').map(|name| name.trim().to_owned()).collect());
    let (history, generation) = (Some(vec![id.into()]), generation.map(Name));
    let request = Request { history, limit, offset, fields, generation, ..Request::default() };
    let (response, memory) = service.recommend(request, service.reserve()?).await?;
    if let Some(id) = response.unknown_items.first() {
        return Err(no_such_item(id).into());
    }
    service.count(&response);
    respond(&response, memory)
}

impl Service {
    async fn recommend(
        &self,
        request: Request,
        memory: Reservation,
    ) -> Answer<(Response, Reservation)> {
        if request.generation.is_none() && self.library.active().is_none() {
            request.check()?;
            self.require_ready().await?;
        }
        Ok(self.recommender.recommend(request, memory).await?)
    }

    fn count(&self, response: &Response) {
        for (source, label) in [(Source::Personal, "personal"), (Source::Popular, "popular")] {
            let count = response.items.iter().filter(|item| item.source == source).count();
            self.metrics.recommended_items.with_label_values(&[label]).inc_by(count as u64);
        }
    }
}
