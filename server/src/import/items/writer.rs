//! Writes the spool: one stored item a line, in the order of their first rows, and the ids to delete.

use std::io::{BufWriter, Write};

use anyhow::{Context, Result};
use fs_err::File;
use indexmap::IndexSet;
use nextup_index::mapped::MappedMut;
use nextup_index::row_table;
use serde_json::Value;
use tokio::runtime::Handle;
use xxhash_rust::xxh3::xxh3_64;

use super::former_names::{FormerNames, Stored, plain_spelling};
use super::merge::Merger;
use super::rows::ItemRows;
use super::{Import, ImportedItems};
use crate::catalog::item::ALIASES;
use crate::catalog::{Catalog, Item, PAGE_ITEMS, Record, StoredItem};
use crate::error::quoted;
use crate::import::spool::SPOOL;
use crate::import::{OnImportProgress, Phase};
use crate::store::Database;

const PREVIEW_ITEMS: usize = 3;
/// Items wait until their former names are worth a query.
const WAITING_BYTES: usize = 256 << 10;

struct SpoolWriter<'a> {
    rows: &'a ItemRows,
    /// The first row of each id.
    firsts: MappedMut<u32>,
    spool: BufWriter<File>,
    former_names: FormerNames<'a>,
    waiting: Vec<(StoredItem, Vec<String>)>,
    waiting_bytes: usize,
    imported: ImportedItems,
}

pub fn write(
    rows: &ItemRows,
    import: &Import,
    database: &Database,
    imported: ImportedItems,
    progress: &OnImportProgress,
) -> Result<ImportedItems> {
    let count = rows.ids.rows();
    let mut writer = SpoolWriter {
        rows,
        firsts: MappedMut::scratch(&rows.folder, row_table::slots_for(count as usize))?,
        spool: BufWriter::new(File::create_new(rows.folder.join(SPOOL))?),
        former_names: FormerNames::new(database),
        waiting: Vec::new(),
        waiting_bytes: 0,
        imported,
    };
    let (links, mut merger) = (writer.link_rows()?, Merger::new(rows, import));
    for first in (0..count).filter(|&row| links[row as usize][1] != 0) {
        let next = |&row: &u32| Some(links[row as usize][0]).filter(|&next| next != 0);
        let item = merger.item(std::iter::successors(Some(first), next));
        let item = item.and_then(|item| Ok(item.stored()?)).with_context(|| {
            format!("nothing was imported: the rows with the id {}", quoted(&rows.id(first)))
        })?;
        writer.push(item, merger.former_names.drain(..).collect())?;
        if first % 1024 == 0 {
            progress(Phase::Merging, first.into(), Some(count.into()));
        }
    }
    writer.flush()?;
    writer.imported.warnings.extend(merger.warnings()?);
    if writer.imported.renamed > 0 {
        writer.imported.warnings.push(format!(
            "{} items were stored under another spelling of their id, which is now an alias",
            writer.imported.renamed
        ));
    }
    if import.replace {
        writer.delete_others(&Catalog::new(database))?;
    }
    writer.spool.into_inner()?.sync_all()?;
    Ok(writer.imported)
}

impl SpoolWriter<'_> {
    /// For each row the next with its id, or 0; and for a first row the last so far, plus 1.
    fn link_rows(&mut self) -> Result<MappedMut<[u32; 2]>> {
        let (rows, count) = (self.rows, self.rows.ids.rows());
        let mut links = MappedMut::<[u32; 2]>::scratch(&rows.folder, count as usize)?;
        for row in 0..count {
            let id = rows.id(row);
            let first = row_table::insert(&mut self.firsts, xxh3_64(id.as_bytes()), row, |r| {
                rows.id(r) == id
            });
            let last = std::mem::replace(&mut links[first.unwrap_or(row) as usize][1], row + 1);
            if let Some(last) = last.checked_sub(1) {
                links[last as usize][0] = row;
            }
        }
        Ok(links)
    }

    fn first_row(&self, id: &str) -> Option<u32> {
        row_table::find(&self.firsts, xxh3_64(id.as_bytes()), |row| self.rows.id(row) == id)
    }

    fn push(&mut self, item: StoredItem, mut former: Vec<String>) -> Result<()> {
        former.retain(|name| self.first_row(name).is_none());
        self.waiting_bytes += item.json.len() + former.iter().map(String::len).sum::<usize>();
        self.waiting.push((item, former));
        if self.waiting_bytes > WAITING_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let names = Vec::from_iter(self.waiting.iter().flat_map(|(_, former)| former));
        let stored = Handle::current().block_on(self.former_names.stored_among(&names))?;
        let ids = Vec::from_iter(self.waiting.iter().map(|(item, _)| &item.id));
        let mut kept = Handle::current().block_on(self.former_names.kept_by(&ids))?;
        self.waiting_bytes = 0;
        for (mut item, mut former) in std::mem::take(&mut self.waiting) {
            former.retain(|name| stored.contains_key(name));
            if let Some(kept) = kept.remove(&item.id) {
                item = with_aliases(&item, &former, &kept)?;
            } else if !former.is_empty() {
                item = with_aliases(&item, &former, &[])?;
            }
            writeln!(self.spool, "{}", item.json)?;
            // That of an alias is another item's id.
            let is_own = |name: &&String| plain_spelling(name).is_none_or(|plain| plain == item.id);
            for id in former.iter().filter(|&name| stored[name] == Stored::AsId).filter(is_own) {
                writeln!(self.spool, "{}", Value::from(id.as_str()))?;
                self.imported.renamed += 1;
            }
            self.imported.items += 1;
            if self.imported.dry_run && self.imported.preview.len() < PREVIEW_ITEMS {
                self.imported.preview.push(serde_json::from_str(&item.json)?);
            }
        }
        Ok(())
    }

    fn delete_others(&mut self, catalog: &Catalog) -> Result<()> {
        let (mut position, mut others, is_sure) = (0, 0u64, self.imported.skipped_rows == 0);
        while let page @ [.., last] =
            &Handle::current().block_on(catalog.items_after(position, PAGE_ITEMS))?[..]
        {
            position = last.position;
            for Record { id, .. } in page {
                if self.first_row(id).is_none() {
                    others += 1;
                    if is_sure {
                        writeln!(self.spool, "{}", Value::from(id.as_str()))?;
                    }
                }
            }
        }
        let others = others.saturating_sub(self.imported.renamed);
        if is_sure {
            self.imported.deleted = others;
        } else {
            self.imported.not_deleted = others;
            let reason =
                "--replace deletes nothing, since a row that was skipped may be any item's";
            self.imported.warnings.push(reason.into());
        }
        Ok(())
    }
}

/// One of `kept` stays only while the item has the name that it is a spelling of.
fn with_aliases(item: &StoredItem, former: &[String], kept: &[String]) -> Result<StoredItem> {
    let mut item = Item::from_stored(&item.json)?;
    let mut aliases = IndexSet::<&str>::from_iter(item.aliases());
    let is_needed = |name: &&String| {
        plain_spelling(name).is_some_and(|plain| plain == item.id || aliases.contains(&*plain))
    };
    let kept = Vec::from_iter(kept.iter().filter(is_needed));
    aliases.extend(former.iter().chain(kept).map(String::as_str));
    if aliases.is_empty() {
        return Ok(item.stored()?);
    }
    let aliases = Value::from_iter(aliases);
    item.attributes.insert(ALIASES.into(), aliases);
    Ok(item.stored()?)
}
