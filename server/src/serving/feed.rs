//! Feeds searchers the database's writes and events, and notices when the database was restored.
//!
//! A database that was restored, or replaced by a standby that lagged, gives out revisions, event
//! offsets and generation ids a second time. That starts a new *timeline*, and searchers of an
//! earlier one must be opened again.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use super::searcher::Searcher;
use crate::catalog::{Catalog, EventWeights, Events};
use crate::store::{Database, NoRoom, is_outage, sql};

const SQLITE_HEAD: &str = "SELECT revision, activity, '' FROM state";
/// New writes may take the counters past where they were before a replica looks again. But a
/// restore also starts another server, or makes another database, or rewrites the table. So does
/// a plain restart, after which opening again is needless, and costs what a restart does.
const POSTGRES_HEAD: &str = "SELECT revision, activity, concat_ws(' ',
        extract(epoch FROM pg_postmaster_start_time()),
        (SELECT oid FROM pg_database WHERE datname = current_database()),
        pg_relation_filenode(tableoid))
    FROM state";

pub struct ChangeFeed {
    database: Database,
    head_query: &'static str,
    catalog: Catalog,
    events: Events,
    /// By default each generation's own.
    weights: Option<EventWeights>,
    seen: Mutex<Seen>,
    /// Why stored writes are not being applied.
    fault: Mutex<Option<String>>,
}

/// How far the database has come.
#[derive(Clone, Debug, PartialEq)]
struct Head {
    revision: i64,
    event_offset: i64,
    /// Tells one copy of the database from another.
    instance: String,
}

#[derive(Clone, Default)]
struct Seen {
    timeline: u64,
    furthest: Option<Head>,
}

impl ChangeFeed {
    pub fn new(database: &Database, weights: Option<EventWeights>) -> Self {
        Self {
            database: database.clone(),
            head_query: if database.is_shared() { POSTGRES_HEAD } else { SQLITE_HEAD },
            catalog: Catalog::new(database),
            events: Events::new(database),
            weights,
            seen: Mutex::default(),
            fault: Mutex::default(),
        }
    }

    /// Asks the database, so that a restore up to now is noticed.
    pub async fn timeline(&self) -> Result<u64> {
        self.head().await.map(|_| self.seen.lock().timeline)
    }

    /// False if the searcher may hold writes that the database has lost.
    pub fn is_current(&self, searcher: &Searcher) -> bool {
        searcher.timeline == self.seen.lock().timeline
    }

    pub fn fault(&self) -> Option<String> {
        self.fault.lock().clone()
    }

    /// Applies every item write committed before the call.
    pub async fn apply_writes(&self, searchers: &[Arc<Searcher>]) -> Result<()> {
        let revision = self.head().await?.revision;
        // One that cannot follow must not hold up the others.
        let mut outcome = Ok(());
        for searcher in searchers {
            outcome = outcome.and(searcher.catch_up(&self.catalog, revision).await);
        }
        let fault = outcome.as_ref().err().filter(|error| !is_outage(error));
        *self.fault.lock() = fault.map(|error| format!("writes are not being applied: {error:#}"));
        outcome
    }

    /// Counts every event committed before the call.
    pub async fn apply_events(&self, searchers: &[Arc<Searcher>]) -> Result<()> {
        let latest = self.head().await?.event_offset;
        let mut outcome = Ok(());
        for searcher in searchers {
            outcome = outcome.and(self.count_events(searcher, latest).await);
        }
        outcome
    }

    /// Both, for one searcher. It can serve without the events that find no room, and gets them later.
    pub async fn catch_up(&self, searcher: &Arc<Searcher>) -> Result<()> {
        let head = self.head().await?;
        searcher.catch_up(&self.catalog, head.revision).await?;
        NoRoom::ignore(self.count_events(searcher, head.event_offset).await)
    }

    async fn count_events(&self, searcher: &Arc<Searcher>, latest: i64) -> Result<()> {
        searcher.catch_up_on_events(&self.events, latest, self.weights.as_ref()).await
    }

    async fn head(&self) -> Result<Head> {
        loop {
            let before = self.seen.lock().clone();
            let (revision, event_offset, instance) =
                sql(self.head_query).one(&self.database).await?;
            let head = Head { revision, event_offset, instance };
            if self.seen.lock().record(&before, &head) {
                return Ok(head);
            }
        }
    }
}

impl Seen {
    /// Answers come in any order, so `head` is compared with what was seen `before` it was asked
    /// for. False if the timeline has changed meanwhile, and `head` may be of either.
    fn record(&mut self, before: &Self, head: &Head) -> bool {
        if self.timeline != before.timeline {
            return false;
        }
        let has_diverged = before.furthest.as_ref().is_some_and(|earlier| {
            head.instance != earlier.instance
                || head.revision < earlier.revision
                || head.event_offset < earlier.event_offset
        });
        if has_diverged {
            tracing::warn!("the database was restarted or restored, so its changes are read again");
            *self = Self { timeline: self.timeline + 1, furthest: None };
        }
        let furthest = self.furthest.get_or_insert_with(|| head.clone());
        furthest.revision = furthest.revision.max(head.revision);
        furthest.event_offset = furthest.event_offset.max(head.event_offset);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head(revision: i64, event_offset: i64, instance: &str) -> Head {
        Head { revision, event_offset, instance: instance.into() }
    }

    #[test]
    fn a_lower_counter_or_another_instance_starts_a_timeline() {
        let mut seen = Seen::default();
        let heads =
            [(5, 5, "a"), (6, 9, "a"), (6, 8, "a"), (5, 9, "a"), (7, 20, "b"), (7, 20, "b")];
        let timelines = heads.map(|(revision, event_offset, instance)| {
            assert!(seen.record(&seen.clone(), &head(revision, event_offset, instance)));
            seen.timeline
        });
        assert_eq!(timelines, [0, 0, 1, 2, 3, 3]);
    }

    #[test]
    fn an_answer_that_was_overtaken_starts_none() {
        let mut seen = Seen { timeline: 0, furthest: Some(head(5, 5, "a")) };
        let before = seen.clone();
        assert!(seen.record(&before, &head(7, 7, "a")) && seen.record(&before, &head(6, 6, "a")));
        assert_eq!((seen.timeline, &seen.furthest), (0, &Some(head(7, 7, "a"))));

        assert!(seen.record(&before, &head(1, 1, "b")) && !seen.record(&before, &head(8, 8, "a")));
        assert_eq!((seen.timeline, &seen.furthest), (1, &Some(head(1, 1, "b"))));
    }
}
