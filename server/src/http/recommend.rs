//! The routes that recommend.

use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::body::{PathOf, QueryOf, parse_json, read_json, respond, respond_with};
use super::{Answer, App, Service};
use crate::budget::Reservation;
use crate::catalog::no_such_item;
use crate::recommend::{Name, Request, Response, Source, Strategy};
use crate::refusal::{Code, refuse};

const MAX_BATCH: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Similar {
    limit: Option<usize>,
    offset: Option<usize>,
    /// As JSON.
    filter: Option<String>,
    /// Separated by commas.
    fields: Option<String>,
    strategy: Option<Strategy>,
    generation: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
struct Batch {
    requests: Vec<Box<RawValue>>,
}

pub async fn recommend(State(service): App, headers: HeaderMap, body: Body) -> Answer {
    let mut memory = service.reserve()?;
    let request = read_json(body, &mut memory).await?;
    let (response, memory) = service.recommend(request, &headers, memory).await?;
    service.count(&response);
    respond(&response, memory)
}

/// The requests take their turns one after another, so a batch holds up no one else.
pub async fn batch(State(service): App, headers: HeaderMap, body: Body) -> Answer {
    let mut memory = service.reserve()?;
    let Batch { requests } = read_json(body, &mut memory).await?;
    if requests.len() > MAX_BATCH {
        refuse!(TooLarge, "requests has {} entries, and may have {MAX_BATCH}", requests.len());
    }
    let mut json = br#"{"responses":["#.to_vec();
    for (at, request) in requests.iter().enumerate() {
        let answer = async {
            let request = parse_json(request.get().as_bytes())?;
            service.recommend(request, &headers, service.reserve()?).await
        };
        let text = match answer.await {
            Ok((response, _memory)) => {
                service.count(&response);
                serde_json::to_vec(&response).map_err(anyhow::Error::from)?
            }
            Err(problem) => json!({"error": problem.details()}).to_string().into_bytes(),
        };
        memory.grow(text.len() as u64 * 2)?;
        json.extend((at > 0).then_some(b','));
        json.extend(text);
    }
    json.extend(b"]}");
    Ok(respond_with(json, memory))
}

pub async fn similar(
    State(service): App,
    headers: HeaderMap,
    id: PathOf<String>,
    query: QueryOf<Similar>,
) -> Answer {
    let (id, Similar { limit, offset, filter, fields, strategy, generation }) = (id?.0, query?.0);
    let filter = filter.as_deref().map(serde_json::from_str).transpose();
    let request = Request {
        history: Some(vec![id.into()]),
        filter: filter.map_err(|error| {
            Code::InvalidRequest.because(format!("filter is not valid JSON: {error}"))
        })?,
        fields: fields.map(|fields| fields.split(',').map(|name| name.trim().to_owned()).collect()),
        generation: generation.map(Name),
        limit,
        offset,
        strategy,
        ..Request::default()
    };
    let (response, memory) = service.recommend(request, &headers, service.reserve()?).await?;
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
        headers: &HeaderMap,
        memory: Reservation,
    ) -> Answer<(Response, Reservation)> {
        self.supervisor.count_request();
        if request.user.is_some() {
            self.keys.check_for_users(headers)?;
        }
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
