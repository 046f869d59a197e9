//! Reads users' events a page at a time. Requests that wait for the database together share a
//! query, which for a short history costs more than its rows do.

use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::stored_events::{HistoryQuery, StoredEvents};
use crate::budget::Reservation;
use crate::catalog::{EventPosition, Events, HistoryRow, PAGE_EVENTS};

/// A page of ordinary events, as rows and parsed.
const PAGE_BYTES: u64 = PAGE_EVENTS as u64 * 512;
/// Enough to keep the database's connections busy. More would only make the groups smaller.
const TURNS: usize = 4;
/// The users of a group share one page evenly.
const MOST_IN_GROUP: usize = 10;
/// For the group before. No longer, so that a distant database gets several queries at once.
const LONGEST_WAIT: Duration = Duration::from_millis(2);

pub struct EventReader {
    pub events: Events,
    turns: Arc<Semaphore>,
    /// The group whose query has not begun.
    open: Mutex<Weak<Group>>,
    /// Held by a group while it is read, so that the next one fills meanwhile.
    reading: tokio::sync::Mutex<()>,
}

/// To be held while a page is. So requests that wait for the database hold no memory for one.
pub struct Turn {
    _permit: OwnedSemaphorePermit,
    _memory: Reservation,
}

#[derive(Default)]
struct Group {
    users: Mutex<Vec<String>>,
    /// Each user's part of the page. `None` if the query failed.
    read: OnceCell<Option<(Vec<Page>, Turn)>>,
}

pub struct Page {
    /// The latest first.
    pub rows: Vec<HistoryRow>,
    /// Where to read on, if there may be more.
    pub next: Option<EventPosition>,
}

impl Page {
    fn new(rows: Vec<HistoryRow>, limit: u32) -> Self {
        let last = rows.last().filter(|_| rows.len() == limit as usize);
        Self { next: last.map(|&(moment, arrival, ..)| EventPosition { moment, arrival }), rows }
    }
}

impl EventReader {
    pub fn new(events: Events) -> Self {
        let turns = Arc::new(Semaphore::new(TURNS));
        Self { events, turns, open: Mutex::default(), reading: tokio::sync::Mutex::default() }
    }

    pub async fn turn(&self, memory: &Reservation) -> Result<Turn> {
        let _permit = self.turns.clone().acquire_owned().await?;
        Ok(Turn { _permit, _memory: memory.beside(PAGE_BYTES)? })
    }

    /// The user's events before `position`.
    pub async fn page(&self, user: &str, position: EventPosition) -> Result<Page> {
        Ok(Page::new(self.events.of_user_before(user, position).await?, PAGE_EVENTS))
    }

    /// `None` if the user has as many events as the query's depth, or more.
    pub async fn short_history(
        &self,
        query: &HistoryQuery,
        memory: &mut Reservation,
    ) -> Result<Option<StoredEvents>> {
        let (mut stored, mut next) = (StoredEvents::default(), Some(EventPosition::END));
        let mut count = 0;
        let (group, place) = self.join(&query.user);
        if let Some(page) = self.read_once(&group, memory).await?.get(place) {
            stored.extend(query.counted(&page.rows), memory)?;
            (count, next) = (page.rows.len(), page.next);
        }
        drop(group);
        while let Some(position) = next.filter(|_| count < query.depth) {
            let _turn = self.turn(memory).await?;
            let page = self.page(&query.user, position).await?;
            stored.extend(query.counted(&page.rows), memory)?;
            (count, next) = (count + page.rows.len(), page.next);
        }
        if count < query.depth {
            return Ok(Some(stored));
        }
        stored.discard(memory);
        Ok(None)
    }

    /// A group whose query has yet to begin, so that it finds all that is stored by now, and the
    /// user's place in it.
    fn join(&self, user: &str) -> (Arc<Group>, usize) {
        let mut open = self.open.lock();
        let has_room = |group: &Arc<Group>| group.users.lock().len() < MOST_IN_GROUP;
        let group = open.upgrade().filter(has_room).unwrap_or_default();
        *open = Arc::downgrade(&group);
        let place = {
            let mut users = group.users.lock();
            users.push(user.to_owned());
            users.len() - 1
        };
        (group, place)
    }

    /// One request reads for all, and another takes over if that one is cancelled. It alone gets
    /// an error. The others then get no pages, and read for themselves.
    async fn read_once<'a>(&self, group: &'a Group, memory: &Reservation) -> Result<&'a [Page]> {
        let mut outcome = Ok(());
        let read = group.read.get_or_init(|| async {
            self.read(group, memory).await.map_err(|error| outcome = Err(error)).ok()
        });
        let pages = read.await.as_ref().map_or(&[][..], |(pages, _)| pages);
        outcome.map(|()| pages)
    }

    async fn read(&self, group: &Group, memory: &Reservation) -> Result<(Vec<Page>, Turn)> {
        let _reading = timeout(LONGEST_WAIT, self.reading.lock()).await;
        let turn = self.turn(memory).await;
        let users = self.close(group);
        let (turn, limit) = (turn?, PAGE_EVENTS / users.len() as u32);
        let latest = self.events.latest_of_users(&users, limit).await?;
        Ok((latest.into_iter().map(|rows| Page::new(rows, limit)).collect(), turn))
    }

    fn close(&self, group: &Group) -> Vec<String> {
        let mut open = self.open.lock();
        if std::ptr::eq(open.as_ptr(), group) {
            *open = Weak::new();
        }
        group.users.lock().clone()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::join_all;
    use serde_json::json;
    use tempfile::TempDir;

    use super::*;
    use crate::budget::Ledger;
    use crate::catalog::{Event, EventWeights};
    use crate::store::{DataDir, Database};

    const DEPTH: usize = 600;

    /// A user is named for the number of their events, and an item for its place among them.
    async fn reader_of(counts: &[usize]) -> (EventReader, TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(&DataDir::new(folder.path()).unwrap()).await.unwrap();
        let reader = EventReader::new(Events::new(&database));
        for &count in counts {
            send(&reader, count, 0..count).await;
        }
        (reader, folder)
    }

    async fn send(reader: &EventReader, user: usize, items: std::ops::Range<usize>) {
        // Three at a time share a moment, so that a page can end among them.
        let fields = |item| json!({"user": user, "item": item, "time": 1_700_000_000 + item / 3});
        let all = items.map(|item| Event::from_object(fields(item).as_object().unwrap()).unwrap());
        reader.events.add(all.collect(), &EventWeights::default()).await.unwrap();
    }

    async fn items(reader: &EventReader, user: usize, bytes: u64) -> Result<Option<Vec<usize>>> {
        let (user, weights) = (user.to_string(), EventWeights::default());
        let query = HistoryQuery { user, types: None, weights, depth: DEPTH };
        let mut memory = Ledger::new(bytes).reserve("request", 0)?;
        let stored = reader.short_history(&query, &mut memory).await?;
        assert!(stored.is_some() || memory.bytes() == 0);
        Ok(stored.map(|all| all.latest_first().map(|(item, _)| item.parse().unwrap()).collect()))
    }

    fn latest_first(count: usize) -> Option<Vec<usize>> {
        (count < DEPTH).then(|| (0..count).rev().collect())
    }

    #[tokio::test]
    async fn users_get_the_same_events_in_a_group_as_alone() {
        let counts = [0, 1, 49, 50, 51, 500, 550, DEPTH - 1, DEPTH, 1200, 2];
        let (reader, _folder) = reader_of(&counts).await;
        let users = [counts, counts].concat();
        let all_turns = reader.turns.acquire_many(TURNS as u32).await.unwrap();
        let mut together = Box::pin(join_all(users.iter().map(|&n| items(&reader, n, u64::MAX))));
        assert!((&mut together).now_or_never().is_none());
        let last_group = reader.open.lock().upgrade().unwrap().users.lock().len();
        assert_eq!(last_group, users.len() % MOST_IN_GROUP);
        drop(all_turns);
        for (&count, found) in users.iter().zip(together.await) {
            assert_eq!(found.unwrap(), latest_first(count));
            assert_eq!(items(&reader, count, u64::MAX).await.unwrap(), latest_first(count));
        }
        assert_eq!(reader.turns.available_permits(), TURNS);
    }

    #[tokio::test]
    async fn a_group_fills_while_the_one_before_is_read_but_does_not_need_it_to_end() {
        let counts = [1, 2, 3];
        let (reader, _folder) = reader_of(&counts).await;
        let _never_ends = reader.reading.lock().await;
        let mut together = Box::pin(join_all(counts.map(|n| items(&reader, n, u64::MAX))));
        assert!((&mut together).now_or_never().is_none());
        assert_eq!(reader.open.lock().upgrade().unwrap().users.lock().len(), counts.len());
        for (count, found) in counts.into_iter().zip(together.await) {
            assert_eq!(found.unwrap(), latest_first(count));
        }
    }

    #[tokio::test]
    async fn a_group_outlives_its_first_request_and_takes_nobody_once_it_has_been_read() {
        let (reader, _folder) = reader_of(&[2, 3]).await;
        for is_cancelled in [true, false] {
            let all_turns = reader.turns.acquire_many(TURNS as u32).await.unwrap();
            let [mut first, mut second] =
                [(2, 1), (3, u64::MAX)].map(|(user, bytes)| Box::pin(items(&reader, user, bytes)));
            assert!((&mut first).now_or_never().is_none());
            assert!((&mut second).now_or_never().is_none());
            drop(all_turns);
            if is_cancelled {
                drop(first);
            } else {
                assert!(first.await.is_err());
            }
            assert_eq!(second.await.unwrap(), latest_first(3));
        }

        let (earlier, _) = reader.join("2");
        let memory = Ledger::new(u64::MAX).reserve("request", 0).unwrap();
        assert_eq!(reader.read_once(&earlier, &memory).await.unwrap()[0].rows.len(), 2);
        send(&reader, 2, 2..3).await;
        assert_eq!(items(&reader, 2, u64::MAX).await.unwrap(), latest_first(3));
        assert_eq!(earlier.users.lock().len(), 1);
    }
}
