//! The job that builds a generation. `build/` has its stages and its checkpoint.

mod helper;
mod publish;
mod request;
mod runner;

pub use helper::help_if_wanted;
pub use request::{ReindexRequest, SequenceChoice};
pub use runner::run;
