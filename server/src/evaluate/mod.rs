//! Measures recommendations on held-out events, through the code that serves them.

mod baskets;
mod cases;
mod compare;
mod evaluation;
mod examples;
mod holdout;
mod metrics;
mod probes;
mod protocol;
mod replay;
mod sequence;
mod subject;
mod trial;
mod tune;
mod tune_live;
mod tune_trained;
mod window;

pub use cases::{TuningCases, Unseen, readable};
pub use compare::{CommonItems, compare};
pub use evaluation::{Evaluation, evaluate};
pub use holdout::interactions;
pub use metrics::{Accuracy, Scores};
pub use probes::{probes, sequence_probes};
pub use protocol::{Method, Protocol, Split, Task};
pub use sequence::weigh_sequence;
pub use subject::{OnProgress, Subject};
pub use tune::{has_tried_all_signals, tune};
pub use tune_live::{replay_start, tune_live};
