//! The routes for events and users.

use axum::body::Body;
use axum::extract::State;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::body::{self, MAX_BODY_BYTES, Paging, PathOf, QueryOf, VALUE_BYTES, read_json, respond};
use super::{Answer, App};
use crate::budget::Reservation;
use crate::catalog::item::{count_values, parse_object};
use crate::catalog::{Event, PAGE_EVENTS, Place};
use crate::recommend::Name;
use crate::refusal::{Code, Refusal, refuse};

/// One transaction holds them all, and other writers wait for it.
const MAX_EVENTS: usize = 10_000;
/// An event of ordinary size: as a row, parsed, and as JSON.
const EVENT_BYTES: u64 = 2 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
struct Merge {
    from: Name,
}

pub async fn add(State(service): App, body: Body) -> Answer {
    let mut memory = service.reserve()?;
    let bytes = body::read(body, MAX_BODY_BYTES, &mut memory).await?;
    let events = parse_events(&bytes, &mut memory)?;
    let count = events.len() as u64;
    let added = service.events.add(events).await?;
    respond(&json!({"added": added, "duplicates": count - added}), memory)
}

pub async fn of_user(
    State(service): App,
    user: PathOf<String>,
    paging: QueryOf<Paging<String>>,
) -> Answer {
    let (user, paging, mut memory) = (user?.0, paging?.0, service.reserve()?);
    let limit = paging.limit(2 * PAGE_EVENTS)?;
    memory.grow(u64::from(limit) * EVENT_BYTES)?;
    let after = paging.cursor.as_deref().map_or(Ok(Place::START), place_of)?;
    let mut page = service.events.of_user_after(&user, after, limit + 1).await?;
    let has_more = page.len() > limit as usize;
    page.truncate(limit as usize);
    let last = page.last().filter(|_| has_more);
    let cursor = last.map(|last| format!("{}_{}", last.place.moment, last.place.arrival));
    let events = Vec::from_iter(page.iter().map(|stored| &stored.event));
    respond(&json!({"id": user, "events": events, "next_cursor": cursor}), memory)
}

pub async fn erase(State(service): App, user: PathOf<String>) -> Answer {
    let (user, mut memory) = (user?.0, service.reserve()?);
    memory.grow(u64::from(PAGE_EVENTS) * EVENT_BYTES / 4)?;
    let erased = service.events.take_from(&user, None).await?;
    respond(&json!({"id": user, "deleted": true, "events_deleted": erased}), memory)
}

pub async fn merge(State(service): App, user: PathOf<String>, body: Body) -> Answer {
    let (Name(user), mut memory) = (json!(user?.0).try_into()?, service.reserve()?);
    let Merge { from: Name(from) } = read_json(body, &mut memory).await?;
    memory.grow(u64::from(PAGE_EVENTS) * EVENT_BYTES / 4)?;
    let moved = if from == user { 0 } else { service.events.take_from(&from, Some(&user)).await? };
    respond(&json!({"id": user, "events_merged": moved}), memory)
}

fn parse_events(bytes: &[u8], memory: &mut Reservation) -> Result<Vec<Event>, Refusal> {
    if bytes.trim_ascii_start().starts_with(b"{") {
        refuse!(InvalidRequest, "the body must be an array of events, even for one");
    }
    memory.grow((bytes.len() * 2 + count_values(bytes) * VALUE_BYTES / 2) as u64)?;
    let elements: Vec<&RawValue> = body::parse(bytes)?;
    if elements.len() > MAX_EVENTS {
        refuse!(TooLarge, "the array has {} events, and may have {MAX_EVENTS}", elements.len());
    }
    let now = Timestamp::from_millisecond(crate::store::now_millis()).ok();
    let parse = |(at, json): (usize, &RawValue)| {
        let event = parse_object(json.get()).and_then(|object| Event::from_object(&object));
        let event = event.map_err(|refusal| refusal.code.because(format!("[{at}]: {refusal}")))?;
        Ok(Event { time: event.time.or(now), ..event })
    };
    elements.into_iter().enumerate().map(parse).collect()
}

fn place_of(cursor: &str) -> Result<Place, Refusal> {
    let place = cursor.split_once('_').and_then(|(moment, arrival)| {
        Some(Place { moment: moment.parse().ok()?, arrival: arrival.parse().ok()? })
    });
    place.ok_or_else(|| Code::InvalidRequest.because("cursor must be a next_cursor of this route"))
}
