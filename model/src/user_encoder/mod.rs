//! User encoders: how a user and a history become a user embedding. Each kind is one file.

mod als;
mod features;
mod graph;
mod interface;
mod mean;

use self::features::FeaturesOnly;
use self::interface::Pending;
pub use self::interface::{PendingEmbedding, UserEncoder};
use self::mean::StoredOrMean;
use crate::bundle::{Link, UserTower};
use crate::scoring::history::WeightedRow;
use crate::{Bundle, Model, Result, Rows, UserEmbedding, UserFeatures};

impl Bundle {
    /// `None` if the bundle only gives items their vectors, and leaves scoring users to the caller.
    pub fn user_encoder(&self) -> Option<&dyn UserEncoder> {
        let manifest = self.manifest();
        match &manifest.user {
            _ if manifest.item.is_none() => Some(&FeaturesOnly),
            UserTower::Onnx(spec) => Some(&**spec),
            UserTower::Als(spec) => Some(spec),
            UserTower::Table(_) => Some(&StoredOrMean),
            // The mean is the default, so it counts only beside some other sign of training.
            UserTower::Mean {} => {
                let is_trained = manifest.reranker.is_some()
                    || manifest.trained_until.is_some()
                    || manifest.item_table().is_some_and(|table| table.bias.is_some())
                    || (manifest.score.scale, manifest.score.link) != (1.0, Link::None);
                is_trained.then_some(&StoredOrMean)
            }
        }
    }
}

impl Model<'_> {
    /// The most heap that making a user embedding takes, for a history of so many events.
    pub fn user_embedding_bytes(&self, events: usize) -> u64 {
        (self.user_encoder().working_bytes(self, events) + self.dim * 32) as u64
    }

    /// The first half of making a user embedding: all that reads `items`.
    pub fn prepare(
        &self,
        user_features: UserFeatures,
        items: &impl Rows,
        mut latest_first: impl Iterator<Item = WeightedRow>,
    ) -> Result<PendingEmbedding> {
        self.user_encoder().prepare(self, user_features, items, &mut latest_first)
    }

    /// The second half, which may wait for a graph. `None` if there is nothing to go on.
    pub fn user_embedding(&self, pending: PendingEmbedding) -> Result<Option<UserEmbedding>> {
        match pending.0 {
            Pending::Done(embedding) => Ok(embedding),
            Pending::ForGraph(input, user) => graph::run(self, input, user).map(Some),
        }
    }

    /// The reference cases of an untrained bundle are scored by the mean.
    fn user_encoder(&self) -> &dyn UserEncoder {
        self.bundle.user_encoder().unwrap_or(&StoredOrMean)
    }
}
