//! Measures recommendations on held-out events, through the code that serves them.

mod compare;
mod holdout;
mod metrics;
mod probes;
mod trained;
mod tune;

use std::collections::BTreeMap;

use anyhow::Result;
pub use compare::{Shared, compare};
use jiff::Timestamp;
pub use metrics::{Accuracy, Scores};
use nextup_model::Towers;
pub use probes::probes;
use serde::{Deserialize, Serialize};
pub use tune::tune;

use self::holdout::{Case, likes_from_end, sample};
use crate::behavior::{Behavior, HalfLife, Log, Part};
use crate::generation::{Blend, Tuning};
use crate::live::View;
use crate::recommend::{Scene, Strategy};
use crate::refusal::refuse;
use crate::store::timestamp;

/// By default, a split by time holds out this share of the events.
const LATEST_SHARE: f64 = 0.1;

/// Hears the share of the work that is done.
pub type OnProgress<'a> = &'a (dyn Fn(f64) + Sync);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Protocol {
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evaluation {
    pub generation: i64,
    pub split: Split,
    pub cutoff: Option<Timestamp>,
    pub k: usize,
    pub users: usize,
    /// Those whose held-out item has no event in the tables.
    pub cold_users: usize,
    pub events_in_tables: usize,
    pub tuning: Tuning,
    pub strategies: BTreeMap<Strategy, Scores>,
    pub note: String,
}

const SEEN_ELSEWHERE: &str = "a model trained elsewhere may have seen the held-out events";

/// A generation to measure, with its user tower and ranker if it has any.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub view: &'a View,
    pub towers: Option<&'a Towers>,
}

impl<'a> Subject<'a> {
    fn scene(self, behavior: &'a Behavior, blend: &'a Blend) -> Scene<'a> {
        Scene { view: self.view, towers: self.towers, behavior, blend }
    }
}

/// What tuning may read, what the tables are built from, and what is asked.
struct Trial<'a> {
    for_tuning: Part<'a>,
    for_tables: Part<'a>,
    cases: Vec<Case<'a>>,
}

pub fn evaluate(
    subject: Subject,
    log: &Log,
    half_life: HalfLife,
    protocol: Protocol,
    progress: OnProgress,
) -> Result<Evaluation> {
    let Protocol { split, k, max_users, .. } = protocol;
    let whole = log.whole()?;
    let cutoff = match (split, whole.time_at(1.0 - LATEST_SHARE)) {
        (Split::LeaveOneOut, _) => None,
        (Split::Time, Some(usual)) => Some(protocol.cutoff.unwrap_or(timestamp(usual))),
        (Split::Time, None) => refuse!(Catalog, "no event has a time to split by"),
    };
    let Trial { for_tuning, for_tables, cases } = match cutoff {
        Some(cutoff) => split_at(&whole, cutoff.as_millisecond(), max_users)?,
        None => leave_one_out(&whole, max_users)?,
    };
    if cases.is_empty() {
        let wanted =
            if cutoff.is_some() { "two events, the last after the cutoff" } else { "three events" };
        refuse!(
            Catalog,
            "no user has {wanted}, on items of the generation; see `nextup import events`"
        );
    }
    let (blend, tuning) =
        tune(subject, &for_tuning, half_life, &|_| true, &|done| progress(0.5 * done))?;
    let behavior = Behavior::temporary(&for_tables, half_life)?;
    let (view, scene) = (subject.view, subject.scene(&behavior, &blend));

    let mut strategies = BTreeMap::new();
    for strategy in [Strategy::Popular, Strategy::Behavior, Strategy::Model, Strategy::Auto] {
        let start = 0.5 + 0.125 * strategies.len() as f64;
        let ranks = metrics::ranks(scene, &view.existing_rows(), &cases, strategy, k, &|done| {
            progress(start + 0.125 * done)
        })?;
        strategies.insert(strategy, ranks.scores(scene, &cases));
    }
    Ok(Evaluation {
        generation: view.generation().id,
        split,
        cutoff,
        k,
        users: cases.len(),
        cold_users: cases.iter().filter(|case| case.is_cold(&behavior)).count(),
        events_in_tables: for_tables.count(),
        tuning,
        strategies,
        note: SEEN_ELSEWHERE.into(),
    })
}

/// Users with three events are asked for their last. The tables lack their last two.
fn leave_one_out<'a>(whole: &Part<'a>, max_users: usize) -> Result<Trial<'a>> {
    let is_asked = |user| likes_from_end(whole.steps(user)).nth(2).is_some();
    let without_last = |count: usize| {
        whole.narrowed(|user, steps| {
            likes_from_end(steps).nth(count - 1).filter(|_| is_asked(user)).unwrap_or(steps.len())
        })
    };
    let users =
        sample(whole.users().filter(|&user| is_asked(user)), max_users, |user| whole.hash(user));
    let cases = users.into_iter().filter_map(|user| Case::last_of(whole, user)).collect();
    Ok(Trial { for_tuning: without_last(1)?, for_tables: without_last(2)?, cases })
}

/// Users are asked for their last event if it is from `cutoff` on. The tables end before that,
/// while a history runs on, as it does for a server between two jobs.
fn split_at<'a>(whole: &Part<'a>, cutoff: i64, max_users: usize) -> Result<Trial<'a>> {
    let before =
        || whole.narrowed(|_, steps| steps.iter().take_while(|step| step.time < cutoff).count());
    let case = |user| Case::last_of(whole, user).filter(|case| case.next.time >= cutoff);
    let users = sample(whole.users().filter(|&user| case(user).is_some()), max_users, |user| {
        whole.hash(user)
    });
    Ok(Trial {
        for_tuning: before()?,
        for_tables: before()?,
        cases: users.into_iter().filter_map(case).collect(),
    })
}
