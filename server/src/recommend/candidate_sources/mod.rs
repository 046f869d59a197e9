//! Step 2: each source proposes candidates, and has features to say about any row.
//!
//! The sources in `signals` make up the blend. Each of the others is a strategy by itself.

mod covisit_sum;
mod lookalikes;
mod popular;
mod repurchase;
mod sequence;
mod shared_words;
pub mod signals;
mod similarity;
mod similarity_and_words;
mod source;
mod text_match;
mod trained_model;

pub use covisit_sum::CovisitSum;
pub use lookalikes::Lookalikes;
pub use popular::Popular;
pub use repurchase::Repurchase;
pub use sequence::SequenceScore;
pub use similarity::Similarity;
pub use similarity_and_words::SimilarityAndWords;
pub use source::{Feature, FeatureKind, FeatureWriter, Sources};
pub use trained_model::{TrainedModel, is_scanned};
