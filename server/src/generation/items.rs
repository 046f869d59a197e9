//! A generation's copy of the catalogue: each row's id and attributes, and the way back from an id
//! or an alias to the row.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nextup_index::mapped::{Mapped, MappedMut};
use nextup_index::row_table;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::catalog::Item;
use crate::catalog::item::StoredNames;
use crate::store::{Strings, StringsWriter};

/// An id of 16 bytes, its end, and two slots of the table.
pub const USUAL_ID_BYTES: u64 = 32;

/// A placeholder such as "N/A" on thousands of items would make every lookup near it slow.
const MAX_ITEMS_PER_ALIAS: u64 = 8;

const IDS: &str = "ids";
const JSON: &str = "json";
const BY_ID: &str = "by_id.u32";
const BY_ALIAS: &str = "by_alias.u32";

pub struct Items {
    ids: Strings,
    json: Strings,
    by_id: Mapped<u32>,
    by_alias: Mapped<u32>,
}

impl Items {
    pub fn open(folder: &Path) -> Result<Self> {
        let (ids, json) = (Strings::open(&folder.join(IDS))?, Strings::open(&folder.join(JSON))?);
        ensure!(ids.rows() == json.rows(), "{} is damaged", folder.display());
        let by_id = Mapped::open(&folder.join(BY_ID), row_table::slots_for(ids.rows() as usize))?;
        Ok(Self { ids, json, by_id, by_alias: Mapped::open_any_length(&folder.join(BY_ALIAS))? })
    }

    pub(super) fn read_page_by_page(&self, is_wanted: bool) {
        [&self.ids, &self.json].iter().for_each(|file| file.read_page_by_page(is_wanted));
        [&self.by_id, &self.by_alias].iter().for_each(|file| file.read_page_by_page(is_wanted));
    }

    pub fn rows(&self) -> u32 {
        self.ids.rows()
    }

    pub fn id(&self, row: u32) -> &str {
        self.ids.get(row)
    }

    pub fn json(&self, row: u32) -> &str {
        self.json.get(row)
    }

    pub fn item(&self, row: u32) -> Result<Item> {
        Item::from_stored(self.json(row))
            .with_context(|| format!("row {row} of the generation is damaged"))
    }

    pub fn row_of_id(&self, id: &str) -> Option<u32> {
        row_table::find(&self.by_id, xxh3_64(id.as_bytes()), |row| {
            self.ids.bytes(row) == id.as_bytes()
        })
    }

    /// The first row that has the alias.
    pub fn row_of_alias(&self, alias: &str) -> Option<u32> {
        let has_alias = |names: StoredNames| names.aliases().any(|own| own == alias);
        self.find_by_alias(alias, |row| StoredNames::of(self.json(row)).is_ok_and(has_alias))
    }

    /// Of the rows that may have the alias, the first that `has_alias`.
    pub fn find_by_alias(&self, alias: &str, has_alias: impl Fn(u32) -> bool) -> Option<u32> {
        row_table::find(&self.by_alias, xxh3_64(alias.as_bytes()), has_alias)
    }

    /// Every row, in an order that has nothing to do with the catalogue's.
    pub fn shuffled_rows(&self) -> impl Iterator<Item = u32> {
        row_table::rows(&self.by_id).filter(|&row| row < self.rows())
    }
}

pub struct ItemsWriter {
    folder: PathBuf,
    ids: StringsWriter,
    json: StringsWriter,
    aliases: usize,
}

impl ItemsWriter {
    pub fn create(folder: &Path) -> Result<Self> {
        let create = |stem| StringsWriter::create(&folder.join(stem));
        Ok(Self { folder: folder.to_owned(), ids: create(IDS)?, json: create(JSON)?, aliases: 0 })
    }

    pub fn push(&mut self, item: &Item, json: &str) -> Result<()> {
        self.aliases += item.aliases().count();
        self.ids.push(&item.id)?;
        self.json.push(json)
    }

    pub fn finish(self) -> Result<Items> {
        let (ids, json) = (self.ids.finish()?, self.json.finish()?);
        let table =
            |name, len| MappedMut::create(&self.folder.join(name), row_table::slots_for(len));
        let (mut by_id, mut by_alias) =
            (table(BY_ID, ids.rows() as usize)?, table(BY_ALIAS, self.aliases)?);
        for row in 0..ids.rows() {
            let id = ids.get(row);
            row_table::insert(&mut by_id, xxh3_64(id.as_bytes()), row, |other| {
                ids.get(other) == id
            });
        }
        // Further holders are stored so that they take over if the first is deleted. Each has a
        // hash of its own here, by which the holders of an alias are counted.
        let mut hashes = MappedMut::<u64>::scratch(&self.folder, self.aliases)?;
        let (mut counted, mut count) = (MappedMut::scratch(&self.folder, by_alias.len())?, 0);
        for row in (0..ids.rows()).filter(|_| self.aliases > 0) {
            for alias in StoredNames::of(json.get(row))?.aliases() {
                let is_next_holder = |holder: u64| {
                    let hash = xxh3_64_with_seed(alias.as_bytes(), holder);
                    hashes[count as usize] = hash;
                    row_table::insert(&mut counted, hash, count, |at| hashes[at as usize] == hash)
                        .is_none()
                };
                if (0..MAX_ITEMS_PER_ALIAS).any(is_next_holder) {
                    count += 1;
                    row_table::insert(&mut by_alias, xxh3_64(alias.as_bytes()), row, |other| {
                        other == row
                    });
                }
            }
        }
        by_id.finish()?;
        by_alias.finish()?;
        Items::open(&self.folder)
    }
}
