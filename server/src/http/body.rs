//! JSON bodies, in and out, with their memory reserved before it is used.

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{FromRef, FromRequestParts, Path, Query};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::problem::{ApiResult, Problem};
use crate::budget::{Ledger, REQUEST_BYTES, Reservation};
use crate::catalog::item::count_values;
use crate::error::{ApiError, ErrorCode, api_bail};
use crate::keyed::Keyed;

pub const MAX_BODY_BYTES: usize = 1 << 20;
/// What a parsed value takes beside its text, with the slack of the list that holds it.
pub const VALUE_BYTES: usize = 192;
const READ_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(20);

/// Extractors whose failures become problems, by way of `?` in the handler.
pub type PathOf<T> = Result<Path<T>, PathRejection>;
pub type QueryOf<T> = Result<Query<T>, QueryRejection>;

/// The memory that a request starts with. Its handler grows it before using more.
pub struct RequestMemory(pub Reservation);

impl<S: Sync> FromRequestParts<S> for RequestMemory
where
    Ledger: FromRef<S>,
{
    type Rejection = Problem;

    async fn from_request_parts(_: &mut Parts, state: &S) -> ApiResult<Self> {
        Ok(Self(Ledger::from_ref(state).reserve("request", REQUEST_BYTES)?))
    }
}

pub async fn read(body: Body, limit: usize, memory: &mut Reservation) -> Result<Vec<u8>, ApiError> {
    let announced = body.size_hint().lower().min(limit as u64 + 1) as usize;
    let (mut bytes, mut chunks) = (Vec::new(), body.into_data_stream());
    let mut make_room = |bytes: &mut Vec<u8>, length: usize| {
        if length.max(announced) > limit {
            api_bail!(TooLarge, "the body may have at most {limit} bytes");
        }
        if length > bytes.capacity() {
            // Reserving follows what has arrived, so a stalled upload holds little.
            let most = if announced >= length { announced } else { limit };
            let capacity = length.max(bytes.capacity() * 2).min(most);
            memory.grow((capacity - bytes.capacity()) as u64)?;
            bytes.reserve_exact(capacity - bytes.len());
        }
        Ok::<_, ApiError>(())
    };
    let mut outcome = make_room(&mut bytes, 0);
    // A client that is still sending would see a reset rather than the refusal.
    let mut unread = limit * 4;
    let stalled = |_| ErrorCode::Timeout.because("the body stopped arriving");
    while let Some(chunk) =
        tokio::time::timeout(READ_TIMEOUT, chunks.next()).await.map_err(stalled)?
    {
        let chunk = chunk.map_err(|error| {
            ErrorCode::InvalidRequest.because(format!("the body is cut short: {error}"))
        })?;
        let length = bytes.len() + chunk.len();
        outcome = outcome.and_then(|()| make_room(&mut bytes, length));
        match (&outcome, unread.checked_sub(chunk.len())) {
            (Ok(()), _) => bytes.extend_from_slice(&chunk),
            (Err(_), Some(left)) => unread = left,
            (Err(_), None) => break,
        }
    }
    outcome.map(|()| bytes)
}

/// Reads and parses a body of the usual size. An empty one is `{}`.
pub async fn read_json<T: for<'a> Deserialize<'a>>(
    body: Body,
    memory: &mut Reservation,
) -> Result<T, ApiError> {
    read_json_within(body, MAX_BODY_BYTES, memory).await
}

pub async fn read_json_within<T: for<'a> Deserialize<'a>>(
    body: Body,
    limit: usize,
    memory: &mut Reservation,
) -> Result<T, ApiError> {
    let bytes = read(body, limit, memory).await?;
    memory.grow((bytes.len() * 2 + count_values(&bytes) * VALUE_BYTES) as u64)?;
    parse_json(&bytes)
}

pub fn parse_json<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, ApiError> {
    let json = if bytes.trim_ascii_start().is_empty() { b"{}" } else { bytes };
    parse(json).map(|Keyed(object)| object)
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, ApiError> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let mut parser = serde_json::Deserializer::from_slice(json);
    let parsed = serde_path_to_error::deserialize(&mut parser).map_err(|error| {
        match error.inner().is_data() {
            true => ErrorCode::InvalidRequest.because(error),
            false => {
                ErrorCode::InvalidRequest.because(format!("the body is not valid JSON: {error}"))
            }
        }
    })?;
    parser.end().map_err(|error| {
        ErrorCode::InvalidRequest.because(format!("the body is not valid JSON: {error}"))
    })?;
    Ok(parsed)
}

struct ReservedBytes {
    json: Vec<u8>,
    _memory: Reservation,
}

impl AsRef<[u8]> for ReservedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

/// `memory` is held until the client has taken the answer.
pub fn respond(value: &impl Serialize, memory: Reservation) -> ApiResult {
    Ok(respond_with(serde_json::to_vec(value).map_err(anyhow::Error::from)?, memory))
}

pub fn respond_with(json: Vec<u8>, memory: Reservation) -> Response {
    (
        [(CONTENT_TYPE, "application/json")],
        Bytes::from_owner(ReservedBytes { json, _memory: memory }),
    )
        .into_response()
}

#[derive(Serialize, ToSchema)]
pub struct Deleted<Id> {
    pub id: Id,
    pub deleted: bool,
}
