//! `nextup evaluate`: splits the histories, and scores each method on the held-out part.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::baskets::{self, Basket};
use super::holdout::{Case, likes_from_end, sample};
use super::metrics::{self, Scores};
use super::protocol::{Method, Protocol, Split, Task};
use super::replay::{Replay, replay};
use super::subject::{OnProgress, SEEN_ELSEWHERE, Subject};
use super::tune::tune;
use crate::behavior::{Behavior, HalfLife, Histories, HistoryFile};
use crate::error::api_bail;
use crate::generation::Tuning;
use crate::store::timestamp;

/// By default, a split by time holds out this fraction of the events.
const HOLDOUT_FRACTION: f64 = 0.1;
const SEEN_BY_SEQUENCE: &str = "auto is measured without the sequence model, which has learnt from \
    events of this split; the training job reports its gain, and a --cutoff after training includes it";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evaluation {
    pub generation: i64,
    #[serde(default)]
    pub task: Task,
    pub split: Split,
    pub cutoff: Option<Timestamp>,
    pub k: usize,
    /// In a task on baskets, the baskets that were asked for. In a replay, the events.
    pub users: usize,
    /// Those whose held-out item has no event in the tables.
    pub cold_users: usize,
    pub events_in_tables: usize,
    pub tuning: Tuning,
    pub strategies: BTreeMap<Method, Scores>,
    pub note: String,
}

/// What tuning may read, what the tables are built from, and what is asked.
struct HoldOut<'a> {
    for_tuning: Histories<'a>,
    for_tables: Histories<'a>,
    questions: TestCases<'a>,
}

enum TestCases<'a> {
    Items(Vec<Case<'a>>),
    Baskets(Vec<Basket<'a>>),
}

pub fn evaluate(
    subject: Subject,
    file: &HistoryFile,
    half_life: HalfLife,
    protocol: Protocol,
    progress: OnProgress,
) -> Result<Evaluation> {
    let Protocol { task, split, k, max_users, .. } = protocol;
    let whole = file.whole()?;
    // Orders may come nightly, long after the views that fill the end of the log.
    let usual = whole
        .time_among(1.0 - HOLDOUT_FRACTION, |event| task == Task::NextItem || event.basket != 0);
    let cutoff = match (split, usual) {
        (Split::LeaveOneOut, _) => None,
        (_, Some(usual)) => Some(protocol.cutoff.unwrap_or(timestamp(usual))),
        (_, None) if task != Task::NextItem => {
            api_bail!(Catalog, "no event has both a time and a basket; see --basket-field")
        }
        (_, None) => api_bail!(Catalog, "no event has a time to split by"),
    };
    let sequence = subject.overlay.generation().manifest.sequence.as_ref();
    let is_new =
        |until: Option<i64>| cutoff.is_some_and(|time| Some(time.as_millisecond()) > until);
    let (subject, note) = match sequence.filter(|sequence| !is_new(sequence.trained_until)) {
        Some(_) => (subject.without_sequence(), SEEN_BY_SEQUENCE),
        None => (subject, SEEN_ELSEWHERE),
    };
    if let Some(time) = cutoff.filter(|_| split == Split::Replay) {
        let Replay { asked, cold, events_in_tables, tuning, strategies } =
            replay(subject, &whole, half_life, time.as_millisecond(), protocol, progress)?;
        let (generation, note) = (subject.overlay.generation().id, note.into());
        return Ok(Evaluation {
            generation,
            task,
            split,
            cutoff,
            k,
            users: asked,
            cold_users: cold,
            events_in_tables,
            tuning,
            strategies,
            note,
        });
    }
    let HoldOut { for_tuning, for_tables, questions } = match cutoff {
        Some(cutoff) => split_at(&whole, task, cutoff.as_millisecond(), max_users)?,
        None => leave_one_out(&whole, max_users)?,
    };
    match &questions {
        TestCases::Items(cases) if cases.is_empty() => {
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
        TestCases::Baskets(baskets) if baskets.is_empty() => {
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
    let (overlay, scoring) = (subject.overlay, subject.scoring(&behavior, &blend));
    // Training holds back every user's last like, unless there are very many users.
    let asks_sequence = sequence.is_some_and(|sequence| {
        is_new(sequence.trained_until)
            || cutoff.is_none() && sequence.held_back.least_recent.is_none()
    });
    let mut methods = task.methods().to_vec();
    methods.extend((asks_sequence && task == Task::NextItem).then_some(Method::Sequence));

    let mut strategies = BTreeMap::new();
    let (rows, fraction) = (overlay.existing_rows(), 0.5 / methods.len() as f64);
    for method in methods {
        let start = 0.5 + fraction * strategies.len() as f64;
        let progress = &|done| progress(start + fraction * done);
        let scores = match &questions {
            TestCases::Items(cases) => {
                metrics::ranks(scoring, &rows, cases, method.strategy(), k, progress)?
                    .scores(scoring, cases)
            }
            TestCases::Baskets(baskets) => {
                baskets::scores(scoring, baskets, task, method, k, progress)?
            }
        };
        strategies.insert(method, scores);
    }
    let (users, cold_users) = match &questions {
        TestCases::Items(cases) => {
            (cases.len(), cases.iter().filter(|case| case.is_cold(&behavior)).count())
        }
        TestCases::Baskets(baskets) => {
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
        note: note.into(),
    })
}

/// Users with three events are asked for their last. The tables lack their last two.
fn leave_one_out<'a>(whole: &Histories<'a>, max_users: usize) -> Result<HoldOut<'a>> {
    let is_asked =
        |user| !whole.is_guest(user) && likes_from_end(whole.events(user)).nth(2).is_some();
    let without_last = |count: usize| {
        whole.narrowed(|user, events| {
            likes_from_end(events).nth(count - 1).filter(|_| is_asked(user)).unwrap_or(events.len())
        })
    };
    let users =
        sample(whole.users().filter(|&user| is_asked(user)), max_users, |user| whole.hash(user));
    let cases = users.into_iter().filter_map(|user| Case::last_of(whole, user)).collect();
    Ok(HoldOut {
        for_tuning: without_last(1)?,
        for_tables: without_last(2)?,
        questions: TestCases::Items(cases),
    })
}

/// Users are asked for their last event, or their baskets, from `cutoff` on. The tables end before that,
/// while a history runs on, as it does for a server between two jobs.
fn split_at<'a>(
    whole: &Histories<'a>,
    task: Task,
    cutoff: i64,
    max_users: usize,
) -> Result<HoldOut<'a>> {
    let case = |user| {
        Case::last_of(whole, user).filter(|case| case.next.time >= cutoff && !whole.is_guest(user))
    };
    let questions = if task == Task::NextItem {
        let users = sample(whole.users().filter(|&user| case(user).is_some()), max_users, |user| {
            whole.hash(user)
        });
        TestCases::Items(users.into_iter().filter_map(case).collect())
    } else {
        TestCases::Baskets(baskets::since(whole, task, cutoff, max_users))
    };
    Ok(HoldOut { for_tuning: whole.before(cutoff)?, for_tables: whole.before(cutoff)?, questions })
}
