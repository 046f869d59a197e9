//! Questions about a bundle that its parts answer.

use crate::{Bundle, ItemTower, Workload};

impl Bundle {
    pub fn item(&self) -> Option<&ItemTower> {
        self.declared_item_tower()
    }

    pub fn encodes_items(&self) -> bool {
        self.item_encoder().computes_vectors()
    }

    pub fn scores_by_graph(&self) -> bool {
        self.workload() == Workload::Scoring
    }

    pub fn has_ranker(&self) -> bool {
        self.reranker().is_some()
    }

    pub fn is_trained(&self) -> bool {
        self.user_encoder().is_some()
    }
}
