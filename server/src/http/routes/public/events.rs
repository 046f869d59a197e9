//! `/v1/public/events`.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::{check_length, read_json, require_public_placement};
use crate::catalog::{Added, Attributes, Event, LiveCall};
use crate::error::{ApiError, api_bail, quoted};
use crate::http::body::{RequestMemory, respond};
use crate::http::problem::ApiResult;
use crate::http::routes::schemas;
use crate::http::services::{Caller, EventWriter, Gate};
use crate::placement::Placer;
use crate::serving::GenerationManager;
use crate::store::blocking;

const MAX_EVENTS: usize = 100;
/// The limits also bound what an address can store, so a long event counts as several requests.
const BYTES_PER_REQUEST: usize = 256;
const FIELDS: [&str; 6] = ["item", "type", "basket", "id", "recommendation_id", "value"];

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PublicEvents {
    /// Without one, the request starts a new visitor.
    token: Option<String>,
    /// Up to 100.
    #[schema(value_type = Vec<schemas::PublicEvent>)]
    events: Vec<Attributes>,
}

#[derive(Serialize, ToSchema)]
struct PublicAdded {
    added: u64,
    /// Those that were stored already.
    duplicates: u64,
    /// The one to send from now on.
    token: String,
}

/// Store a browser's events
///
/// They are the token's, and happen now. All are stored or none, and a crawler's never are.
#[utoipa::path(
    post,
    path = "/v1/public/events",
    tag = "Browser",
    request_body(content = PublicEvents, example = json!({"events": [{"item": "mug-1", "type": "view"}]})),
    responses((status = 200, description = "What became of them", body = PublicAdded)),
)]
pub async fn public_events(
    State(gate): State<Arc<Gate>>,
    State(placer): State<Arc<Placer>>,
    State(writer): State<Arc<EventWriter>>,
    State(manager): State<Arc<GenerationManager>>,
    Extension(caller): Extension<Caller>,
    RequestMemory(mut memory): RequestMemory,
    body: Body,
) -> ApiResult {
    let PublicEvents { token, events } = read_json(body, &mut memory).await?;
    check_length("events", events.len(), MAX_EVENTS)?;
    require_public_placement(&placer)?;
    let identity =
        gate.identify(caller, token.as_deref(), events.iter().map(requests).sum()).await?;
    let parse = |(at, fields)| {
        let event = event_of(identity.id(), fields).and_then(|event| {
            event.kind.iter().try_for_each(|kind| gate.check_type(kind)).map(|()| event)
        });
        event.map_err(|error| error.within(format_args!("events[{at}]: ")))
    };
    let events: Vec<Event> = events.into_iter().enumerate().map(parse).collect::<Result<_, _>>()?;
    let mut added = Added::default();
    if !caller.is_crawler && !events.is_empty() {
        gate.charge_items(caller, &events)?;
        require_no_new_item(&manager, &events).await?;
        (added, memory) = writer.add(LiveCall { events, is_from_browser: true }, memory).await?;
    }
    let Added { added, duplicates, .. } = added;
    respond(&PublicAdded { added, duplicates, token: gate.secrets.sign(&identity) }, memory)
}

fn requests(event: &Attributes) -> usize {
    1 + event.values().filter_map(Value::as_str).map(str::len).sum::<usize>() / BYTES_PER_REQUEST
}

fn event_of(user: &str, mut fields: Attributes) -> Result<Event, ApiError> {
    if let Some(other) = fields.keys().find(|name| !FIELDS.contains(&name.as_str())) {
        let (other, known) = (quoted(other), FIELDS.join(", "));
        api_bail!(InvalidRequest, "a browser cannot send {other}, only {known}");
    }
    fields.insert("user".into(), user.into());
    let mut event = Event::from_object(&fields)?;
    // With no type it would weigh 1, whatever the types that browsers may send weigh.
    event.kind.get_or_insert_with(|| "view".into());
    if event.value.is_some_and(|value| value < 0.0) {
        api_bail!(InvalidRequest, "value must not be negative; send refunds with the API key");
    }
    // Ids are unique over all users. A browser must not find out which are taken, nor take one.
    event.id = event.id.map(|id| {
        let hash = Sha256::digest(format!("{user}\0{id}"));
        format!("browser-{:032x}", u128::from_be_bytes(std::array::from_fn(|at| hash[at])))
    });
    Ok(event)
}

/// With no catalogue, any id that an event names becomes an item. A stranger could then put any
/// text on the site.
async fn require_no_new_item(manager: &GenerationManager, events: &[Event]) -> anyhow::Result<()> {
    let Some(searcher) = manager.active() else {
        api_bail!(NotReady, "no generation is active yet");
    };
    if searcher.revision() > 0 {
        return Ok(());
    }
    let items = Vec::from_iter(events.iter().map(|event| event.item.clone()));
    blocking(move || {
        let overlay = searcher.overlay();
        if let Some(at) = items.iter().position(|item| overlay.resolve(item).is_none()) {
            api_bail!(
                InvalidRequest,
                "events[{at}]: with no catalogue, a browser can name only items that have events"
            );
        }
        Ok(())
    })
    .await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(user: &str, fields: Value) -> Result<Event, ApiError> {
        event_of(user, serde_json::from_value(fields).unwrap())
    }

    #[test]
    fn a_browser_sets_no_user_weight_time_or_refund() {
        for (field, value) in [("user", 1), ("weight", 1), ("time", 1), ("value", -1)] {
            let error = read("ann", json!({"item": "mug", field: value})).unwrap_err();
            assert!(error.detail.contains(field), "{error}");
        }
    }

    #[test]
    fn an_event_has_a_type_and_is_charged_by_its_size() {
        assert_eq!(read("ann", json!({"item": "mug"})).unwrap().kind.unwrap(), "view");
        let event = |length| json!({"item": "mug", "basket": "b".repeat(length)});
        let cost = |length| requests(event(length).as_object().unwrap());
        assert_eq!([cost(10), cost(1024)], [1, 5]);
    }

    #[test]
    fn an_id_is_its_senders_alone() {
        let id = |user| read(user, json!({"item": "mug", "id": "order-1"})).unwrap().id.unwrap();
        assert_eq!(id("ann"), id("ann"));
        assert!(id("ann") != id("bob") && id("ann") != "order-1");
    }
}
