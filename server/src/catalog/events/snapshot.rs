//! Reads the events that were stored at one moment, while writes go on.
//!
//! One long transaction would stop SQLite from emptying its write-ahead log, and would not outlive
//! an outage of PostgreSQL. So each row says when it was stored, and when a merge last moved it.

use std::path::Path;

use anyhow::Result;
use nextup_index::mapped::MappedMut;
use tempfile::TempDir;

use super::table::{read, select};
use super::{EventPosition, Events, PAGE_EVENTS, StoredEvent};
use crate::store::files::AtPath;
use crate::store::{ArrayWriter, Database, sql};

/// Gives each event once that was stored when it was taken, unless the event is deleted meanwhile.
pub struct EventSnapshot {
    /// The event log has the later events from here on, and none of the snapshot's.
    pub event_offset: i64,
    /// How many events there were.
    pub events: i64,
    database: Database,
    /// Later merges have higher numbers.
    last_merge: i64,
    pass: Pass,
    _scratch: TempDir,
}

/// Both passes keep the arrival numbers of what the first has given, in a file.
enum Pass {
    /// Over the events that have not moved, by user.
    ByUser {
        user: String,
        place: EventPosition,
        given: ArrayWriter<i64>,
    },
    /// Over those that moved during the first pass, by merge.
    Merged {
        until: i64,
        given: MappedMut<i64>,
    },
    Done,
}

impl Events {
    /// It keeps 8 bytes an event in a temporary folder inside `scratch`.
    pub async fn snapshot(&self, scratch: &Path) -> Result<EventSnapshot> {
        let state = sql("SELECT activity, events, arrivals FROM state");
        let (event_offset, events, last_merge) = state.one(&self.database).await?;
        let scratch = tempfile::tempdir_in(scratch).at(scratch)?;
        let given = ArrayWriter::create(&scratch.path().join("arrivals"))?;
        Ok(EventSnapshot {
            event_offset,
            events,
            database: self.database.clone(),
            last_merge,
            pass: Pass::ByUser { user: String::new(), place: EventPosition::START, given },
            _scratch: scratch,
        })
    }
}

impl EventSnapshot {
    /// Events come by user, and oldest first. Those that a merge moved before they were read come
    /// last, as a history of their own.
    pub async fn next_page(&mut self) -> Result<Option<Vec<StoredEvent>>> {
        if let Pass::ByUser { user, place, given } = &mut self.pass {
            let which = "(user_id, moment, arrival) > ($1, $2, $3) AND log_offset <= $4
                AND COALESCE(merge_number, 0) <= $5 ORDER BY user_id, moment, arrival";
            let query = select(which, PAGE_EVENTS).bind(&*user).bind(place.moment);
            let query = query.bind(place.arrival).bind(self.event_offset).bind(self.last_merge);
            let page = read(query, &self.database).await?;
            if let Some(last) = page.last() {
                (*user, *place) = (last.event.user.clone(), last.place);
                page.iter().try_for_each(|stored| given.push(stored.place.arrival))?;
                return Ok(Some(page));
            }
            self.end_first_pass().await?;
        }
        let Pass::Merged { until, given } = &self.pass else { return Ok(None) };
        let next = "SELECT MIN(merge_number) FROM events WHERE merge_number > $1";
        while let Some(number) =
            sql(next).bind(self.last_merge).value::<Option<i64>>(&self.database).await?
            && number <= *until
        {
            // A merge takes a new number for each page that it moves.
            let query = select("merge_number = $1 AND log_offset <= $2", PAGE_EVENTS);
            let mut page = read(query.bind(number).bind(self.event_offset), &self.database).await?;
            self.last_merge = number;
            page.retain(|stored| given.binary_search(&stored.place.arrival).is_err());
            page.sort_unstable_by_key(|stored| (stored.place.moment, stored.place.arrival));
            if !page.is_empty() {
                return Ok(Some(page));
            }
        }
        Ok(None)
    }

    async fn end_first_pass(&mut self) -> Result<()> {
        let latest = sql("SELECT MAX(merge_number) FROM events WHERE merge_number > $1");
        let latest: Option<i64> = latest.bind(self.last_merge).value(&self.database).await?;
        if let (Pass::ByUser { given, .. }, Some(until)) =
            (std::mem::replace(&mut self.pass, Pass::Done), latest)
        {
            let mut given = given.finish()?;
            given.sort_unstable();
            self.pass = Pass::Merged { until, given };
        }
        Ok(())
    }
}
