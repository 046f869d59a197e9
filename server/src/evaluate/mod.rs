//! Measures recommendations on held-out events, through the code that serves them.

mod baskets;
mod compare;
mod evaluation;
mod holdout;
mod metrics;
mod probes;
mod protocol;
mod subject;
mod tune;
mod tune_trained;

pub use compare::{CommonItems, compare};
pub use evaluation::{Evaluation, evaluate};
pub use metrics::{Accuracy, Scores};
pub use probes::probes;
pub use protocol::{Method, Protocol, Split, Task};
pub use subject::{OnProgress, Subject};
pub use tune::{reads_all_signals, tune};
