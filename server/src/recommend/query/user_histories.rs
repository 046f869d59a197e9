//! Gives a request its user's events. A short history is read each time. A long one is read once,
//! and after that only what has been added to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::event_reader::EventReader;
use super::long_history::LongHistory;
use super::stored_events::{HistoryQuery, StoredEvents};
use crate::budget::Reservation;
use crate::catalog::{EventPosition, Events, HistoryMark, PAGE_EVENTS};
use crate::store::{Scratch, blocking};

/// A summary is dropped when no request has used it for so long.
const MOST_IDLE: Duration = Duration::from_secs(600);
const LONGEST_WRITE: Duration = Duration::from_secs(1);
/// Each has a few mapped files.
const MOST_SUMMARIES: usize = 256;

#[derive(Default)]
pub struct UserHistory {
    pub latest: StoredEvents,
    /// If `latest` may not be all.
    pub summary: Option<Arc<Mutex<LongHistory>>>,
}

pub struct UserHistories {
    reader: EventReader,
    scratch: Scratch,
    most_bytes: u64,
    /// The one that was used last is last.
    kept: Mutex<Vec<Kept>>,
}

struct Kept {
    /// A restored database gives out the same marks for other events, so its timeline is here too.
    key: (HistoryQuery, u64),
    summary: Arc<OnceCell<Summary>>,
    bytes: u64,
    used_at: Instant,
}

struct Summary {
    history: Arc<Mutex<LongHistory>>,
    /// It has every event up to here. `None` if the database could not be written to.
    mark: Mutex<Option<HistoryMark>>,
}

impl UserHistories {
    pub fn new(events: Events, scratch: &Scratch, most_bytes: u64) -> Self {
        let reader = EventReader::new(events);
        Self { reader, scratch: scratch.clone(), most_bytes, kept: Mutex::default() }
    }

    /// It has every event that was stored before the call. `memory` grows by what it takes.
    pub async fn read(
        &self,
        key: (HistoryQuery, u64),
        memory: &mut Reservation,
    ) -> Result<UserHistory> {
        let (reader, query) = (&self.reader, &key.0);
        loop {
            let cell = match self.find(&key) {
                Some(cell) => cell,
                None => match reader.short_history(query, memory).await? {
                    Some(latest) => return Ok(UserHistory { latest, summary: None }),
                    None => self.find_or_add(&key),
                },
            };
            let mut is_own = false;
            let summarize = || {
                is_own = true;
                self.summarize(query, memory)
            };
            let summary = cell.get_or_try_init(summarize).await?;
            // Each try ends in a summary of the request's own or in a newer one of another's.
            if is_own || summary.catch_up(reader, &query.user, memory).await? {
                let (history, mut held) = (summary.history.clone(), memory.beside(0)?);
                let (latest, bytes, held) = blocking(move || {
                    let history = history.lock();
                    Ok((history.latest_events(&mut held)?, history.bytes(), held.bytes()))
                })
                .await?;
                memory.grow(held)?;
                self.weigh(&cell, bytes);
                return Ok(UserHistory { latest, summary: Some(summary.history.clone()) });
            }
            self.kept.lock().retain(|kept| !Arc::ptr_eq(&kept.summary, &cell));
        }
    }

    /// Drops the summaries that are no longer used, and all of them if some may be in the memory
    /// that stood in for a full disk. Jobs wait for that memory.
    pub fn expire(&self) {
        let may_stay = !self.scratch.can_return_to_disk();
        self.kept.lock().retain(|kept| may_stay && kept.used_at.elapsed() < MOST_IDLE);
    }

    fn find(&self, key: &(HistoryQuery, u64)) -> Option<Arc<OnceCell<Summary>>> {
        Self::use_in(&mut self.kept.lock(), key)
    }

    fn find_or_add(&self, key: &(HistoryQuery, u64)) -> Arc<OnceCell<Summary>> {
        let mut all = self.kept.lock();
        Self::use_in(&mut all, key).unwrap_or_else(|| {
            let (key, summary) = (key.clone(), Arc::<OnceCell<_>>::default());
            all.push(Kept { key, summary: summary.clone(), bytes: 0, used_at: Instant::now() });
            summary
        })
    }

    fn use_in(all: &mut Vec<Kept>, key: &(HistoryQuery, u64)) -> Option<Arc<OnceCell<Summary>>> {
        let kept = all.remove(all.iter().position(|kept| kept.key == *key)?);
        let summary = kept.summary.clone();
        all.push(Kept { used_at: Instant::now(), ..kept });
        Some(summary)
    }

    /// Notes what a summary takes, and drops the least recently used until all fit.
    fn weigh(&self, summary: &Arc<OnceCell<Summary>>, bytes: u64) {
        let mut all = self.kept.lock();
        for kept in all.iter_mut().filter(|kept| Arc::ptr_eq(&kept.summary, summary)) {
            kept.bytes = bytes;
        }
        all.retain(|kept| kept.bytes <= self.most_bytes);
        while all.len() > MOST_SUMMARIES
            || all.iter().map(|kept| kept.bytes).sum::<u64>() > self.most_bytes
        {
            all.remove(0);
        }
    }

    async fn summarize(&self, query: &HistoryQuery, memory: &Reservation) -> Result<Summary> {
        let reader = &self.reader;
        // A full disk or a held lock must not fail a read. The summary then serves this request alone.
        let mark = timeout(LONGEST_WRITE, reader.events.mark_history(&query.user)).await;
        let mark = mark.ok().and_then(Result::ok).flatten();
        let history = LongHistory::new(query, &self.scratch, memory.beside(0)?)?;
        let (history, mut next) = (Arc::new(Mutex::new(history)), Some(EventPosition::END));
        while let Some(position) = next {
            let _turn = reader.turn(memory).await?;
            let (page, history) = (reader.page(&query.user, position).await?, history.clone());
            next = page.next;
            blocking(move || history.lock().add(&page.rows)).await?;
        }
        Ok(Summary { history, mark: Mutex::new(mark) })
    }
}

impl Summary {
    /// False if it must be made anew.
    async fn catch_up(
        &self,
        reader: &EventReader,
        user: &str,
        memory: &Reservation,
    ) -> Result<bool> {
        loop {
            let _turn = reader.turn(memory).await?;
            let Some(mark) = *self.mark.lock() else { return Ok(false) };
            let Some((page, reached)) = reader.events.added_after(user, mark).await? else {
                return Ok(false);
            };
            let (count, history) = (page.len(), self.history.clone());
            if count > 0 {
                blocking(move || history.lock().add(&page)).await?;
                // If this takes it back, some events are only added again.
                *self.mark.lock() = Some(reached);
            }
            if count < PAGE_EVENTS as usize {
                return Ok(true);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::budget::Ledger;
    use crate::catalog::{Event, EventWeights};
    use crate::store::{DataDir, Database};

    #[tokio::test]
    async fn a_history_is_current_though_the_database_was_locked_or_its_summary_is_too_large() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(&DataDir::new(folder.path()).unwrap()).await.unwrap();
        let (events, weights) = (Events::new(&database), EventWeights::default());
        let send = async |items: std::ops::Range<u32>| {
            let event = |item| json!({"user": "guest", "item": item, "time": 1_700_000_000 + item});
            let all =
                items.map(|item| Event::from_object(event(item).as_object().unwrap()).unwrap());
            events.add(all.collect(), &weights).await.unwrap();
        };
        let latest = async |histories: &UserHistories| {
            let (user, weights, depth) = ("guest".into(), weights.clone(), PAGE_EVENTS as usize);
            let key = (HistoryQuery { user, types: None, weights, depth }, 0);
            let mut memory = Ledger::new(u64::MAX).reserve("request", 0).unwrap();
            let history = histories.read(key, &mut memory).await.unwrap();
            assert!(history.summary.is_some());
            history.latest.latest_first().next().unwrap().0.parse::<u32>().unwrap()
        };
        let scratch = Scratch::new(folder.path(), 0);
        let [roomy, tight] =
            [u64::MAX, 1].map(|bytes| UserHistories::new(events.clone(), &scratch, bytes));
        send(0..PAGE_EVENTS + 1).await;

        let lock = database.write().await.unwrap();
        assert_eq!(latest(&roomy).await, PAGE_EVENTS);
        drop(lock);
        send(9000..9001).await;
        assert_eq!([latest(&roomy).await, latest(&tight).await], [9000; 2]);
        assert_eq!([roomy, tight].map(|histories| histories.kept.lock().len()), [1, 0]);
    }
}
