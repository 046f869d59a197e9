//! The Nextup server. docs/architecture.md says how its modules depend on each other.

pub mod budget;
pub mod build;
pub mod catalog;
pub mod cli;
pub mod generation;
pub mod http;
pub mod import;
pub mod inference;
pub mod jobs;
pub mod live;
pub mod metrics;
pub mod recommend;
pub mod refusal;
pub mod store;
