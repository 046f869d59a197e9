//! The routes that a browser calls with no key. Its token names the one user whom it may touch.

pub mod events;
pub mod login;
pub mod recommend;

use axum::body::Body;
use serde::de::DeserializeOwned;

use crate::budget::Reservation;
use crate::error::{ApiError, api_bail};
use crate::http::body::read_json_within;
use crate::placement::Placer;

const MAX_BODY_BYTES: usize = 128 << 10;

async fn read_json<T: DeserializeOwned>(
    body: Body,
    memory: &mut Reservation,
) -> Result<T, ApiError> {
    read_json_within(body, MAX_BODY_BYTES, memory).await
}

/// A server takes no write from a stranger until its owner has asked for browsers.
fn require_public_placement(placer: &Placer) -> Result<(), ApiError> {
    if !placer.has_public() {
        api_bail!(Forbidden, "this server takes nothing from browsers until a placement is public");
    }
    Ok(())
}

fn check_length(field: &str, length: usize, most: usize) -> Result<(), ApiError> {
    if length > most {
        api_bail!(TooLarge, "{field} has {length} entries, and may have {most}");
    }
    Ok(())
}
