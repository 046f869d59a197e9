//! Step 4: from a candidate's features to its score.

mod blend;
mod rankers;

pub use blend::{BlendRanker, default_network};
pub use rankers::{Contributions, Ranker, SingleFeature, SumOfFeatures, TrainedRanker, is_zero};
