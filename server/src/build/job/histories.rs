//! Copies the stored events into a history file, which tables, tuning and evaluation then read.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use nextup_model::Bundle;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::context::JobContext;
use crate::behavior::{
    HistoryEvent, HistoryFile, HistoryWriter, NO_TIME, UnknownItems, guest_hash,
};
use crate::catalog::{Census, CensusTaker, EventWeights, StoredEvent, is_guest_key};
use crate::error::quoted;
use crate::evaluate::OnProgress;
use crate::generation::Items;

pub struct CopiedEvents {
    pub file: HistoryFile,
    /// With those that the file leaves out, for their item or their weight.
    pub count: u64,
    /// The position in the event log from which a server adds live events.
    pub event_offset: i64,
    pub unknown_items: UnknownItems,
    pub census: Census,
}

impl JobContext {
    /// It identifies users, so it must not outlast the job.
    pub fn history_folder(&self) -> PathBuf {
        self.folder.join("log")
    }

    /// The file names items by their rows in `items`.
    pub fn copy_events(
        &self,
        items: &Items,
        bundle: &Bundle,
        weights: &EventWeights,
        progress: OnProgress,
    ) -> Result<CopiedEvents> {
        let mut copier = Copier::new(self, items, bundle, weights)?;
        let mut snapshot = self.runtime.block_on(self.events.snapshot(&self.history_folder()))?;
        while let Some(page) = self.runtime.block_on(snapshot.next_page())? {
            copier.push(&page)?;
            progress((copier.count as f64 / snapshot.events.max(1) as f64).min(1.0));
        }
        copier.finish(snapshot.event_offset)
    }
}

struct Copier<'a> {
    job: &'a JobContext,
    items: &'a Items,
    weights: &'a EventWeights,
    /// A trained model finds a user's stored row by the hash of the id. An erased user gets
    /// another hash, so that the row is never used again.
    hides_erased_users: bool,
    writer: HistoryWriter,
    count: u64,
    census: CensusTaker,
    unknown_items: UnknownItems,
    unseen_types: HashSet<&'a str>,
}

impl<'a> Copier<'a> {
    fn new(
        job: &'a JobContext,
        items: &'a Items,
        bundle: &Bundle,
        weights: &'a EventWeights,
    ) -> Result<Self> {
        Ok(Self {
            job,
            items,
            weights,
            hides_erased_users: bundle.user_encoder().is_some(),
            writer: HistoryWriter::create(&job.history_folder())?,
            count: 0,
            census: CensusTaker::default(),
            unknown_items: UnknownItems::default(),
            unseen_types: weights.types().collect(),
        })
    }

    fn push(&mut self, page: &[StoredEvent]) -> Result<()> {
        let Self { job, items, .. } = *self;
        let users = page.iter().filter(|_| self.hides_erased_users);
        let mut users = Vec::from_iter(users.map(|stored| &*stored.event.user));
        users.dedup();
        let erased = job.runtime.block_on(job.events.erased_among(&users))?;
        for StoredEvent { event, .. } in page {
            event.kind.as_deref().map(|kind| self.unseen_types.remove(kind));
            let row = items.row_of_id(&event.item).or_else(|| items.row_of_alias(&event.item));
            self.census.count(event, row.is_some());
            let weight = self.weights.of(event);
            let time = event.time.map_or(NO_TIME, |time| time.as_millisecond());
            let user =
                xxh3_64_with_seed(event.user.as_bytes(), erased.contains(&*event.user).into());
            let user = if is_guest_key(&event.user) { guest_hash(user) } else { user };
            if row.is_none() {
                self.unknown_items.add(user, &event.item, weight, time);
                if weight > 0.0 {
                    self.writer.skip(user);
                }
            }
            if let Some(row) = row.filter(|_| weight != 0.0) {
                let basket = event.basket.as_ref().map_or(0, |name| xxh3_64(name.as_bytes()) | 1);
                self.writer.push(user, HistoryEvent { time, basket, row, weight })?;
            }
        }
        self.count += page.len() as u64;
        Ok(())
    }

    fn finish(self, event_offset: i64) -> Result<CopiedEvents> {
        let Self { job: JobContext { progress, .. }, count, .. } = self;
        let census = self.census.finish();
        for kind in
            self.weights.types().filter(|kind| count > 0 && self.unseen_types.contains(kind))
        {
            let kind = quoted(kind);
            progress.warn(format!("--event-weights names the type {kind}, which no event has"));
        }
        progress.update(|report| {
            (report.events, report.events_of_unknown_items) = (count, census.all.of_unknown_items);
        });
        let file = self.writer.finish(self.items.rows())?;
        Ok(CopiedEvents { file, count, event_offset, unknown_items: self.unknown_items, census })
    }
}
