//! Encodes the pictures of new items in a server, within a part of its memory for models.

use anyhow::Result;
use nextup_model::{Error, ImageEncoder, ImageModel, Limits};

use super::encoded::with_reasons;
use crate::budget::process;
use crate::pictures::{Fetched, PictureFailure, prepare_all};

pub enum NewPicture {
    Encoded(Vec<f32>),
    Unusable(String),
    /// The server has no room for it, or its host is down. A job may do better.
    Deferred,
}

/// Decoding and the model take turns with the memory, and nothing stays loaded. So a server that
/// gets no new pictures has all of its share for text queries and towers. This blocks.
pub fn encode_new(
    model: &ImageModel,
    files: &[Fetched],
    limits: &Limits,
) -> Result<Vec<NewPicture>> {
    let prepared_bytes = files.len() as u64 * model.preprocessing().picture_bytes();
    let host_bytes = limits.host_bytes.saturating_sub(prepared_bytes);
    let for_decoding = host_bytes.saturating_sub(nextup_model::RUNTIME_BYTES);
    process::trim_heap();
    let (mut pictures, mut failures) = (Vec::new(), Vec::new());
    for outcome in prepare_all(model.preprocessing(), files, for_decoding, 1) {
        failures.push(outcome.map(|picture| pictures.push(picture)).err());
    }

    let encode = || {
        let limits = Limits { host_bytes, ..limits.clone() };
        ImageEncoder::load(model, &limits, 1)?.encode(std::mem::take(&mut pictures), |_| ())
    };
    let vectors = match failures.iter().any(Option::is_none).then(encode) {
        None | Some(Err(Error::TooLittleMemory { .. })) => Vec::new(),
        Some(vectors) => with_reasons(vectors?),
    };
    process::trim_heap();
    let mut vectors = vectors
        .into_iter()
        .map(|vector| vector.map_or_else(NewPicture::Unusable, NewPicture::Encoded));
    let settle = |failure| match failure {
        None => vectors.next().unwrap_or(NewPicture::Deferred),
        Some(PictureFailure::Unusable(reason)) => NewPicture::Unusable(reason),
        Some(PictureFailure::TooLittleMemory(_) | PictureFailure::Unavailable(_)) => {
            NewPicture::Deferred
        }
    };
    Ok(failures.into_iter().map(settle).collect())
}
