//! The job that measures a generation on held-out events.

mod request;
mod runner;

pub use request::{EVALUATE_STAGES, EvaluateRequest};
pub use runner::run;
