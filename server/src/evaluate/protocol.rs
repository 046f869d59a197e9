//! What an evaluation is asked to measure.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::recommend::Strategy;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Protocol {
    #[serde(default)]
    pub task: Task,
    pub split: Split,
    /// For a split by time, or a replay.
    pub cutoff: Option<Timestamp>,
    pub k: usize,
    pub max_users: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Split {
    LeaveOneOut,
    Time,
    Replay,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Task {
    /// A user's next item, which is new to them
    #[default]
    NextItem,
    /// One item of a basket, from its others
    BasketCompletion,
    /// The items of a user's next basket, repeats among them
    NextBasket,
}

/// A strategy, or a baseline that is not served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    OnlySeen,
    Auto,
    Model,
    Sequence,
    Behavior,
    Together,
    MostRecent,
    MostFrequent,
    Popular,
    /// By the count of all time, where `Popular` lets old events fade.
    Bestsellers,
    /// The blend, if it learnt nothing after the cutoff.
    Frozen,
    /// By the likes of the last hour.
    LastHour,
    LastDay,
}

impl Task {
    pub(super) fn methods(self) -> &'static [Method] {
        use Method::*;
        match self {
            Self::NextItem => &[Popular, Behavior, Model, Auto],
            Self::BasketCompletion => &[Bestsellers, Popular, Together, Model, Auto],
            Self::NextBasket => &[Bestsellers, Popular, MostRecent, MostFrequent, Auto, OnlySeen],
        }
    }
}

impl Method {
    pub(super) fn strategy(self) -> Strategy {
        match self {
            Self::Auto => Strategy::Auto,
            Self::Model => Strategy::Model,
            Self::Sequence => Strategy::Sequence,
            Self::Behavior => Strategy::Behavior,
            Self::Together => Strategy::Together,
            _ => Strategy::Popular,
        }
    }
}
