//! A generation with the changes since it laid over it. Rows past the generation's are new items.
//!
//! A clone is a snapshot, and is cheap. A change that fails may be half done, so make it to a clone.

mod changed;
mod changed_words;
mod fresh;
pub(super) mod names;
mod new_pictures;
mod pictures;
mod selection;
mod sequence;
mod slices;
pub(super) mod spaces;
pub(super) mod values;
mod write_log;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use nextup_index::{Effort, Hit, RowFilter};

use self::changed::ChangedItems;
use self::changed_words::ChangedWords;
use self::fresh::FreshVectors;
use self::new_pictures::NewPictures;
use self::spaces::{SpaceChanges, SpaceVector, SpaceView};
use self::write_log::WriteLog;
use crate::behavior::{Live, LiveEvent};
use crate::catalog::item::StoredNames;
use crate::catalog::{EarlierLike, EventDelta, EventWeights, Item, Record};
use crate::filter::cells_of;
use crate::generation::{Generation, ModelInput, SpaceName, row_of_sent};
use crate::store::{NameIndex, PagedArray, PagedBits, RowMap, RowSet, Scratch, now_millis};
use crate::words::{Pattern, Sketch};

const DELETED: u8 = 1;
/// The generation's vector for the row is replaced by a fresh one, or by none.
const SUPERSEDED: u8 = 2;
/// The model has yet to see the row's current input.
const PENDING: u8 = 4;
/// Pending, and past the cap on fresh vectors: only a re-index will encode it.
const WAITING: u8 = 8;

static VERSIONS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub changed: i64,
    pub pending: i64,
    pub waiting: i64,
    pub without_vector: i64,
    /// The pictures that the server is about to encode, and those that it leaves to a re-index.
    pub pending_pictures: i64,
    pub waiting_pictures: i64,
}

#[derive(Clone)]
pub struct Overlay {
    generation: Arc<Generation>,
    number: u64,
    revision: i64,
    version: u64,
    names_version: u64,
    rows: u32,
    flags: PagedArray<u8>,
    changed: ChangedItems,
    item_writes: usize,
    write_log: Arc<WriteLog>,
    words: ChangedWords,
    deleted: PagedBits,
    new_ids: NameIndex,
    aliases: NameIndex,
    fresh: FreshVectors,
    spaces: BTreeMap<SpaceName, SpaceChanges>,
    /// Pending rows that have room among the fresh vectors, with the revision that made them so.
    unencoded: RowMap<i64>,
    pictures: NewPictures,
    counts: Counts,
    live: Live,
}

impl Overlay {
    /// `folder` takes the nameless files that hold the changes.
    pub fn new(generation: Arc<Generation>, folder: &Path) -> Result<Self> {
        Self::with_scratch(generation, &Scratch::new(folder, 0))
    }

    pub(super) fn with_scratch(generation: Arc<Generation>, scratch: &Scratch) -> Result<Self> {
        let index = &generation.index;
        let expected = generation.space.expected_vectors(index.rows());
        let without_vector = i64::from(expected) - i64::from(index.rows_with_vector());
        let mut overlay = Self {
            number: VERSIONS.fetch_add(1, Ordering::Relaxed),
            revision: generation.manifest.revision,
            version: VERSIONS.fetch_add(1, Ordering::Relaxed),
            names_version: VERSIONS.fetch_add(1, Ordering::Relaxed),
            rows: index.rows(),
            flags: PagedArray::new(scratch),
            changed: ChangedItems::new(scratch),
            item_writes: 0,
            write_log: Arc::default(),
            words: ChangedWords::new(scratch),
            deleted: PagedBits::new(scratch),
            new_ids: NameIndex::new(scratch),
            aliases: NameIndex::new(scratch),
            fresh: FreshVectors::new(scratch, index.dim()),
            spaces: (generation.spaces.iter())
                .map(|(&name, space)| (name, SpaceChanges::new(scratch, &space.index)))
                .collect(),
            unencoded: RowMap::new(scratch),
            pictures: NewPictures::new(scratch),
            counts: Counts { without_vector, ..Counts::default() },
            live: Live::new(scratch, generation.manifest.trend(), generation.live.as_ref())?,
            generation: generation.clone(),
        };
        for (id, _) in &generation.manifest.unknown_items {
            overlay.add_if_no_catalog(id)?;
        }
        Ok(overlay)
    }

    pub fn generation(&self) -> &Generation {
        &self.generation
    }

    pub fn revision(&self) -> i64 {
        self.revision
    }

    /// Only its own snapshots share it.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// It changes whenever an item does, and no other overlay of the process has it.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// As [`Overlay::version`], but it changes only when an id or an alias comes or goes.
    pub fn names_version(&self) -> u64 {
        self.names_version
    }

    pub fn counts(&self) -> Counts {
        Counts {
            changed: self.changed.count() as i64,
            pending_pictures: self.pictures.pending_count(),
            waiting_pictures: self.pictures.waiting_count,
            ..self.counts
        }
    }

    /// Deleted items keep their rows.
    pub fn rows(&self) -> u32 {
        self.rows
    }

    pub fn existing_rows(&self) -> RowSet {
        self.deleted.complement(self.rows)
    }

    /// Those of `among` whose current words match any of the patterns.
    pub fn find_words(&self, patterns: &[Pattern], among: &RowSet) -> Result<RowSet> {
        self.words.find(&self.generation, patterns, among)
    }

    #[inline]
    pub fn sketch(&self, row: u32) -> Option<&Sketch> {
        self.words.sketch(&self.generation, row)
    }

    /// The rows whose sketches have a term, the newest first. A few others may be among them.
    pub fn rows_with_term(&self, hash: u32) -> impl Iterator<Item = u32> {
        let built = self.generation.words.sketches.as_ref().map(|built| built.rows_with(hash));
        self.words.rows_with(hash).chain(built.unwrap_or_default().iter().rev().copied())
    }

    pub fn id(&self, row: u32) -> Result<String> {
        let items = &self.generation.items;
        if row < items.rows() {
            return Ok(items.id(row).to_owned());
        }
        Ok(StoredNames::of(&self.json(row)?)?.id.into_owned())
    }

    pub fn item(&self, row: u32) -> Result<Item> {
        Item::from_stored(&self.json(row)?)
    }

    pub fn json(&self, row: u32) -> Result<Cow<'_, str>> {
        self.changed.json(row).unwrap_or_else(|| Ok(self.generation.items.json(row).into()))
    }

    /// An edited item keeps its earlier vector until it is encoded again.
    pub fn vector(&self, row: u32) -> Option<&[f32]> {
        if self.is(row, DELETED | SUPERSEDED) {
            self.fresh.vector(row)
        } else {
            self.generation.index.vector(row)
        }
    }

    /// The vector without its bias, for comparing items with each other.
    pub fn direction(&self, row: u32) -> Option<&[f32]> {
        self.vector(row)?.get(..self.generation.dim())
    }

    /// `None` if the generation has no such space.
    pub fn space(&self, name: SpaceName) -> Option<SpaceView<'_>> {
        let (built, changes) = (self.generation.spaces.get(&name)?, self.spaces.get(&name)?);
        Some(SpaceView { built, changes })
    }

    /// False if a fresh vector is unusable or finds no place. A deletion takes the row's vector away,
    /// so an item that comes back must be given it again.
    pub fn set_vector(&mut self, name: SpaceName, row: u32, vector: SpaceVector) -> Result<bool> {
        let vector = if self.deleted.contains(row) { SpaceVector::Absent } else { vector };
        let space = self.generation.spaces.get(&name).zip(self.spaces.get_mut(&name));
        space.map_or(Ok(false), |(built, changes)| changes.set(&built.index, row, vector))
    }

    /// The best `k` items among those that `allowed` takes.
    pub fn search(
        &self,
        query: &[f32],
        k: usize,
        effort: Effort,
        allowed: impl RowFilter + Copy,
    ) -> Result<Vec<Hit>, nextup_index::Error> {
        let index = &self.generation.index;
        let current = allowed.and_mostly(|row| !self.is(row, DELETED | SUPERSEDED));
        let found = index.search(query, k, effort, current)?;
        // Where the index gives no nearby rows, far ones among the fresh do not take their places.
        let count = effort.sought(k).max(found.len());
        self.fresh.merge(found, index, query, count, allowed)
    }

    /// Every item, in an order that does not follow the catalogue's. New ones come last.
    pub fn shuffled_rows(&self) -> impl Iterator<Item = u32> {
        let items = &self.generation.items;
        items.shuffled_rows().chain(items.rows()..self.rows).filter(|&row| !self.is(row, DELETED))
    }

    /// Applies the next write.
    pub fn apply(&mut self, record: &Record) -> Result<()> {
        self.apply_with(record, None)
    }

    /// `sent` is the vector that was sent for the item, if any was for this model's table.
    pub fn apply_with(&mut self, record: &Record, sent: Option<Vec<f32>>) -> Result<()> {
        if self.revision == 0 {
            self.drop_ids_of_events()?;
        }
        let known = self.row_of_id(&record.id);
        let row = known.unwrap_or(self.rows);
        match (&record.json, known) {
            (Some(json), _) => self.put(row, json, record.revision, sent)?,
            (None, Some(row)) => {
                self.update(row, |overlay| overlay.fresh.release(row).map(|()| DELETED))?
            }
            (None, None) => {}
        }
        self.follow_picture(row, record.revision)?;
        self.revision = record.revision;
        Ok(())
    }

    pub fn live(&self) -> &Live {
        &self.live
    }

    /// Counts an event that is newer than the generation.
    pub fn add_event(
        &mut self,
        EventDelta(item, kind, weight, time, links): &EventDelta,
        weights: &EventWeights,
    ) -> Result<()> {
        let weight = weights.of_parts(kind.as_deref(), *weight);
        if weight > 0.0 {
            self.add_if_no_catalog(item)?;
            let earlier = links.earlier.iter().map(|EarlierLike(item, weight, _, is_in_basket)| {
                (self.resolve(item).ok_or(item.as_str()), *weight, *is_in_basket)
            });
            let event = LiveEvent {
                item: self.resolve(item).ok_or(item.as_str()),
                weight,
                time: time.map(|time| time.min(now_millis())),
                is_repeat: links.is_repeat,
                is_onward: links.is_onward,
                earlier: earlier.collect(),
            };
            self.live.add(&event)?;
        }
        Ok(())
    }

    pub fn skip_to(&mut self, revision: i64) -> Result<()> {
        if self.revision == 0 {
            self.drop_ids_of_events()?;
        }
        self.revision = revision;
        Ok(())
    }

    /// Until the first item is written, an id that an event names is an item.
    fn add_if_no_catalog(&mut self, id: &str) -> Result<()> {
        if self.revision == 0 && self.row_of_id(id).is_none() {
            self.put(self.rows, &serde_json::json!({"id": id}).to_string(), 0, None)?;
        }
        Ok(())
    }

    /// From the first write on, the catalogue alone says what may be recommended.
    fn drop_ids_of_events(&mut self) -> Result<()> {
        (0..self.rows).try_for_each(|row| self.update(row, |_| Ok(DELETED)))
    }

    /// Rows to encode next, the latest first: a single write should not wait behind an import.
    pub fn unencoded_rows(&self) -> Vec<u32> {
        let mut rows = Vec::from_iter(self.unencoded.iter());
        rows.sort_unstable_by_key(|&(row, revision)| (std::cmp::Reverse(revision), row));
        rows.into_iter().map(|(row, _)| row).collect()
    }

    pub fn input(&self, row: u32) -> Result<ModelInput> {
        Ok(self.generation.manifest.settings.input(&self.generation.bundle, self.item(row)?))
    }

    /// Takes the model's answer for the input with this key, unless the item has changed since.
    /// `None` means that the model has no vector for it.
    pub fn supply(&mut self, row: u32, key: u128, vector: Option<&[f32]>) -> Result<()> {
        if !self.unencoded.contains(row) || self.changed.input_key(row) != Some(key) {
            return Ok(());
        }
        let index = &self.generation.index;
        let mut prepared = vec![0.0; index.dim()];
        let vector = vector.and_then(|vector| self.generation.in_space(vector).ok());
        let usable =
            vector.is_some_and(|vector| index.metric().prepare(&vector, &mut prepared).is_ok());
        self.update(row, |overlay| {
            if usable {
                overlay.fresh.fill(row, &prepared)?
            } else {
                overlay.fresh.release(row)?
            }
            Ok(SUPERSEDED)
        })
    }

    /// How many of these items found no room among the fresh vectors.
    pub fn count_waiting(&self, ids: &[String]) -> usize {
        ids.iter().filter_map(|id| self.row_of_id(id)).filter(|&row| self.is(row, WAITING)).count()
    }

    /// Leaves a pending row to the next re-index.
    pub fn defer(&mut self, row: u32) -> Result<()> {
        if self.unencoded.contains(row) {
            self.update(row, |overlay| Ok(overlay.flags.get(row as usize) | WAITING))?;
        }
        Ok(())
    }

    fn put(&mut self, row: u32, json: &str, revision: i64, sent: Option<Vec<f32>>) -> Result<()> {
        let (item, earlier) = (Item::from_stored(json)?, self.changed.input_key(row));
        let Generation { manifest, bundle, space, stored, .. } = &*self.generation;
        let mut input = manifest.settings.input(bundle, item.clone());
        let sent = sent.map(|sent| row_of_sent(sent, &mut input, bundle, stored)).transpose()?;
        let (key, needs_vector) = (input.key, space.has_vectors());
        item.aliases().try_for_each(|alias| self.aliases.add(alias, row))?;
        if row == self.rows {
            self.new_ids.add(&item.id, row)?;
        }
        self.words.put(&self.generation, row, &item)?;
        if row < self.rows && !self.has_aliases_of(row, &item) {
            self.names_version = VERSIONS.fetch_add(1, Ordering::Relaxed);
        }
        self.changed.put(row, key, json, &cells_of(&item))?;
        self.write_log.record(self.item_writes, row);
        self.item_writes += 1;
        self.version = VERSIONS.fetch_add(1, Ordering::Relaxed);

        item.aliases().chain([&*item.id]).try_for_each(|name| self.live.adopt(name, row))?;
        if row == self.rows {
            self.flags.set(row as usize, DELETED)?;
            self.rows += 1;
        }
        if !needs_vector || self.generation.input_keys.get(row as usize) == Some(&key) {
            self.update(row, |overlay| overlay.fresh.release(row).map(|()| 0))?;
        } else if self.is(row, DELETED) || earlier != Some(key) {
            self.update(row, |overlay| {
                let waiting = if overlay.fresh.reserve(row)? { 0 } else { WAITING };
                Ok(overlay.flags.get(row as usize) & SUPERSEDED | PENDING | waiting)
            })?;
            if !self.is(row, WAITING) {
                self.unencoded.insert(row, revision)?;
            }
            if let Some(vector) = sent {
                self.supply(row, key, Some(&vector))?;
            }
        }
        Ok(())
    }

    /// Gives the row the flags that `change` returns, and keeps the counts in step.
    fn update(&mut self, row: u32, change: impl FnOnce(&mut Self) -> Result<u8>) -> Result<()> {
        self.version = VERSIONS.fetch_add(1, Ordering::Relaxed);
        let was_deleted = self.is(row, DELETED);
        self.count(row, -1);
        self.unencoded.remove(row)?;
        let flags = change(self)?;
        self.flags.set(row as usize, flags)?;
        if self.is(row, DELETED) != was_deleted {
            self.names_version = self.version;
        }
        self.deleted.set(row, self.is(row, DELETED))?;
        self.count(row, 1);
        if self.is(row, DELETED) {
            self.spaces.values_mut().try_for_each(|changes| changes.remove(row))
        } else {
            self.place_in_sequence(row)
        }
    }

    fn count(&mut self, row: u32, step: i64) {
        let without_vector = self.generation.space.has_vectors()
            && !self.is(row, DELETED | PENDING)
            && self.vector(row).is_none();
        self.counts.without_vector += step * i64::from(without_vector);
        self.counts.pending += step * i64::from(self.is(row, PENDING));
        self.counts.waiting += step * i64::from(self.is(row, WAITING));
    }

    fn row_of_id(&self, id: &str) -> Option<u32> {
        let has_id = |row| self.has_id(row, id);
        self.generation.items.row_of_id(id).or_else(|| self.new_ids.find(id, has_id))
    }

    #[inline]
    fn is(&self, row: u32, any_of: u8) -> bool {
        self.flags.get(row as usize) & any_of != 0
    }
}

impl nextup_model::Rows for Overlay {
    fn vector(&self, row: u32) -> Option<&[f32]> {
        self.vector(row)
    }

    fn fields(&self, row: u32) -> nextup_model::Result<nextup_model::Fields> {
        self.item(row)
            .map(Item::into_object)
            .map_err(|error| nextup_model::Error::Rows(error.into()))
    }
}
