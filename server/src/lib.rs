//! The Nextup server. docs/architecture.md says how its modules depend on each other.

pub mod behavior;
pub mod budget;
pub mod build;
pub mod catalog;
pub mod cli;
pub mod error;
pub mod evaluate;
pub mod filter;
pub mod generation;
pub mod http;
pub mod import;
pub mod inference;
pub mod jobs;
pub mod keyed;
pub mod metrics;
pub mod pictures;
pub mod placement;
pub mod public;
pub mod recommend;
pub mod serving;
pub mod store;
pub mod words;
