//! For a bundle that is only a reranker: the embedding has no query, just the user's features.

use super::interface::{EncoderHistory, PendingEmbedding, UserEncoder};
use crate::{Model, Result, Rows, UserFeatures};

pub struct FeaturesOnly;

impl UserEncoder for FeaturesOnly {
    fn prepare(
        &self,
        model: &Model,
        user: UserFeatures,
        _: &dyn Rows,
        _: EncoderHistory,
    ) -> Result<PendingEmbedding> {
        Ok(PendingEmbedding::done(model, user, Some(Vec::new())))
    }
}
