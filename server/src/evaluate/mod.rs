//! Measures recommendations on held-out events, through the code that serves them.

mod baskets;
mod compare;
mod holdout;
mod metrics;
mod probes;
mod trained;
mod tune;

use std::collections::BTreeMap;

use anyhow::Result;
pub use compare::{CommonItems, compare};
use jiff::Timestamp;
pub use metrics::{Accuracy, Scores};
use nextup_model::Towers;
pub use probes::probes;
use serde::{Deserialize, Serialize};
pub use tune::tune;

use self::baskets::Basket;
use self::holdout::{Case, likes_from_end, sample};
use crate::behavior::{Behavior, HalfLife, Histories, HistoryFile};
use crate::error::api_bail;
use crate::generation::{Blend, Tuning};
use crate::recommend::{ScoringContext, Strategy};
use crate::serving::Overlay;
use crate::store::timestamp;

/// By default, a split by time holds out this share of the events.
const LATEST_SHARE: f64 = 0.1;

/// Hears the share of the work that is done.
pub type OnProgress<'a> = &'a (dyn Fn(f64) + Sync);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Protocol {
    #[serde(default)]
    pub task: Task,
    pub split: Split,
    /// For a split by time.
    pub cutoff: Option<Timestamp>,
    pub k: usize,
    pub max_users: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Split {
    LeaveOneOut,
    Time,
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
    Behavior,
    Together,
    MostRecent,
    MostFrequent,
    Popular,
    /// By the count of all time, where `Popular` lets old events fade.
    Bestsellers,
}

impl Task {
    fn methods(self) -> &'static [Method] {
        use Method::*;
        match self {
            Self::NextItem => &[Popular, Behavior, Model, Auto],
            Self::BasketCompletion => &[Bestsellers, Popular, Together, Model, Auto],
            Self::NextBasket => &[Bestsellers, Popular, MostRecent, MostFrequent, Auto, OnlySeen],
        }
    }
}

impl Method {
    fn strategy(self) -> Strategy {
        match self {
            Self::Auto => Strategy::Auto,
            Self::Model => Strategy::Model,
            Self::Behavior => Strategy::Behavior,
            Self::Together => Strategy::Together,
            _ => Strategy::Popular,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evaluation {
    pub generation: i64,
    #[serde(default)]
    pub task: Task,
    pub split: Split,
    pub cutoff: Option<Timestamp>,
    pub k: usize,
    /// In a task on baskets, the baskets that were asked for.
    pub users: usize,
    /// Those whose held-out item has no event in the tables.
    pub cold_users: usize,
    pub events_in_tables: usize,
    pub tuning: Tuning,
    pub strategies: BTreeMap<Method, Scores>,
    pub note: String,
}

const SEEN_ELSEWHERE: &str = "a model trained elsewhere may have seen the held-out events";

/// A generation to measure, with its user tower and ranker if it has any.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub overlay: &'a Overlay,
    pub towers: Option<&'a Towers>,
}

impl<'a> Subject<'a> {
    fn context(self, behavior: &'a Behavior, blend: &'a Blend) -> ScoringContext<'a> {
        ScoringContext { overlay: self.overlay, towers: self.towers, behavior, blend }
    }
}

/// What tuning may read, what the tables are built from, and what is asked.
struct Trial<'a> {
    for_tuning: Histories<'a>,
    for_tables: Histories<'a>,
    questions: Questions<'a>,
}

enum Questions<'a> {
    Items(Vec<Case<'a>>),
    Baskets(Vec<Basket<'a>>),
}

pub fn evaluate(
    subject: Subject,
    log: &HistoryFile,
    half_life: HalfLife,
    protocol: Protocol,
    progress: OnProgress,
) -> Result<Evaluation> {
    let Protocol { task, split, k, max_users, .. } = protocol;
    let whole = log.whole()?;
    // Orders may come nightly, long after the views that fill the end of the log.
    let usual =
        whole.time_among(1.0 - LATEST_SHARE, |step| task == Task::NextItem || step.basket != 0);
    let cutoff = match (split, usual) {
        (Split::LeaveOneOut, _) => None,
        (Split::Time, Some(usual)) => Some(protocol.cutoff.unwrap_or(timestamp(usual))),
        (Split::Time, None) if task != Task::NextItem => {
            api_bail!(Catalog, "no event has both a time and a basket; see --basket-field")
        }
        (Split::Time, None) => api_bail!(Catalog, "no event has a time to split by"),
    };
    let Trial { for_tuning, for_tables, questions } = match cutoff {
        Some(cutoff) => split_at(&whole, task, cutoff.as_millisecond(), max_users)?,
        None => leave_one_out(&whole, max_users)?,
    };
    match &questions {
        Questions::Items(cases) if cases.is_empty() => {
            let wanted = if cutoff.is_some() {
                "two events, the last after the cutoff"
            } else {
                "three events"
            };
            api_bail!(
                Catalog,
                "no user has {wanted}, on items of the generation; see `nextup import events`"
            );
        }
        Questions::Baskets(baskets) if baskets.is_empty() => {
            let wanted = if task == Task::NextBasket {
                "follows another of its user"
            } else {
                "has two items"
            };
            api_bail!(
                Catalog,
                "no basket from {} on {wanted}; try an earlier --cutoff",
                cutoff.unwrap_or_default()
            );
        }
        _ => {}
    }
    let (blend, tuning) =
        tune(subject, &for_tuning, half_life, &|_| true, &|done| progress(0.5 * done))?;
    let behavior = Behavior::temporary(&for_tables, half_life)?;
    let (overlay, context) = (subject.overlay, subject.context(&behavior, &blend));

    let mut strategies = BTreeMap::new();
    let (rows, share) = (overlay.existing_rows(), 0.5 / task.methods().len() as f64);
    for &method in task.methods() {
        let start = 0.5 + share * strategies.len() as f64;
        let progress = &|done| progress(start + share * done);
        let scores = match &questions {
            Questions::Items(cases) => {
                metrics::ranks(context, &rows, cases, method.strategy(), k, progress)?
                    .scores(context, cases)
            }
            Questions::Baskets(baskets) => {
                baskets::scores(context, baskets, task, method, k, progress)?
            }
        };
        strategies.insert(method, scores);
    }
    let (users, cold_users) = match &questions {
        Questions::Items(cases) => {
            (cases.len(), cases.iter().filter(|case| case.is_cold(&behavior)).count())
        }
        Questions::Baskets(baskets) => {
            (baskets.len(), baskets.iter().filter(|basket| basket.is_cold(task, &behavior)).count())
        }
    };
    Ok(Evaluation {
        generation: overlay.generation().id,
        split,
        cutoff,
        k,
        task,
        users,
        cold_users,
        events_in_tables: for_tables.count(),
        tuning,
        strategies,
        note: SEEN_ELSEWHERE.into(),
    })
}

/// Users with three events are asked for their last. The tables lack their last two.
fn leave_one_out<'a>(whole: &Histories<'a>, max_users: usize) -> Result<Trial<'a>> {
    let is_asked = |user| likes_from_end(whole.steps(user)).nth(2).is_some();
    let without_last = |count: usize| {
        whole.narrowed(|user, steps| {
            likes_from_end(steps).nth(count - 1).filter(|_| is_asked(user)).unwrap_or(steps.len())
        })
    };
    let users =
        sample(whole.users().filter(|&user| is_asked(user)), max_users, |user| whole.hash(user));
    let cases = users.into_iter().filter_map(|user| Case::last_of(whole, user)).collect();
    Ok(Trial {
        for_tuning: without_last(1)?,
        for_tables: without_last(2)?,
        questions: Questions::Items(cases),
    })
}

/// Users are asked for their last event, or their baskets, from `cutoff` on. The tables end before that,
/// while a history runs on, as it does for a server between two jobs.
fn split_at<'a>(
    whole: &Histories<'a>,
    task: Task,
    cutoff: i64,
    max_users: usize,
) -> Result<Trial<'a>> {
    let before =
        || whole.narrowed(|_, steps| steps.iter().take_while(|step| step.time < cutoff).count());
    let case = |user| Case::last_of(whole, user).filter(|case| case.next.time >= cutoff);
    let questions = if task == Task::NextItem {
        let users = sample(whole.users().filter(|&user| case(user).is_some()), max_users, |user| {
            whole.hash(user)
        });
        Questions::Items(users.into_iter().filter_map(case).collect())
    } else {
        Questions::Baskets(baskets::since(whole, task, cutoff, max_users))
    };
    Ok(Trial { for_tuning: before()?, for_tables: before()?, questions })
}
