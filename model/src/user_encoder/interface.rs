//! What every kind of user encoder does.

use crate::scoring::history::WeightedRow;
use crate::tower::TowerInput;
use crate::{Model, Result, Rows, UserEmbedding, UserFeatures};

/// A user's events, the latest first.
pub type EncoderHistory<'a> = &'a mut dyn Iterator<Item = WeightedRow>;

/// Turns a user and a history into a user embedding.
pub trait UserEncoder: Sync {
    /// Does all the work that reads `items`, so that a caller need not hold them while a graph runs.
    fn prepare(
        &self,
        model: &Model,
        user: UserFeatures,
        items: &dyn Rows,
        history: EncoderHistory,
    ) -> Result<PendingEmbedding>;

    /// The most heap that a history of so many events takes, beside the embedding itself.
    fn working_bytes(&self, _model: &Model, _events: usize) -> usize {
        0
    }
}

/// A user embedding that needs nothing more from the items.
pub struct PendingEmbedding(pub(super) Pending);

pub(super) enum Pending {
    Done(Option<UserEmbedding>),
    ForGraph(TowerInput, UserFeatures),
}

impl PendingEmbedding {
    /// `numbers` are one query and perhaps a bias. `None` if there is nothing to go on.
    pub(super) fn done(model: &Model, user: UserFeatures, numbers: Option<Vec<f32>>) -> Self {
        Self(Pending::Done(numbers.map(|numbers| {
            let (query, bias) = numbers.split_at(model.dim);
            UserEmbedding {
                bias: bias.first().copied().unwrap_or(0.0),
                user_features: user,
                ..model.embedding_of(query)
            }
        })))
    }
}

/// The user's row in the bundle's user table.
pub fn stored_row(model: &Model, user: &UserFeatures) -> Result<Option<Vec<f32>>> {
    user.user.map_or(Ok(None), |hash| model.stored.user(hash))
}
