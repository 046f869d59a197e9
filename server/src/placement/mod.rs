//! Placements and experiments: what is saved under a widget's name, and applied to its requests.
//! docs/placements.md describes them.
//!
//! `editor` and `experiments` change what is stored. `snapshot` is all of it, checked and ready to
//! apply, and `placer` keeps one current and takes a request through it.

mod definition;
mod editor;
mod experiment;
mod experiments;
mod placer;
mod results;
mod snapshot;
mod statistics;
#[cfg(test)]
mod tests;

pub use definition::{Definition, Edit, MAX_DEFINITION_BYTES};
pub use editor::{Editor, Expected, SavedPlacement, Version};
pub use experiment::{Experiment, Metric};
pub use experiments::Experiments;
pub use placer::{Assignment, Placer};
pub use results::ExperimentReport;
pub use snapshot::MOST_SNAPSHOT_BYTES;
