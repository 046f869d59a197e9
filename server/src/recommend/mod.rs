//! Answers a request. It passes these steps in order, and each is a folder:
//!
//! `query` -> `candidate_sources` -> `features` -> `ranker` -> `rules` -> `page`
//!
//! `recommender.rs` awaits what a request needs, `strategy.rs` picks its sources and its ranker,
//! and `pipeline.rs` runs the steps, with `window.rs` for each window of candidates.
//! docs/reference/scoring.md explains the scores.

mod admission;
mod candidate_sources;
mod context;
mod facets;
mod features;
mod lookup;
mod page;
mod pipeline;
mod query;
mod ranker;
mod recommender;
mod row_cache;
mod rules;
mod search_threads;
mod selector;
mod strategy;
#[cfg(test)]
mod tests;
mod vectors;
mod window;

pub use candidate_sources::{Sources, TrainedModel, is_scanned, signals};
pub use context::ScoringContext;
pub use facets::Facets;
pub use features::FeatureTable;
pub use lookup::Found;
pub use page::{Recommended, Response, Source};
pub use pipeline::{FEW_ROWS, FIRST_WINDOW, rank};
pub use query::{
    Filters, History, Interaction, MAX_IDS, Merchandising, Name, Repurchases, Request,
    ResolvedQuery, Rule, Strategy, latest_opinions, time_from,
};
pub use ranker::default_network;
pub use recommender::{Policy, Recommender};
pub use rules::Rules;
pub use search_threads::SEARCH_THREAD;
