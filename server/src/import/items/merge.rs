//! Merges the rows that share an id, and writes the spool.

use std::collections::HashSet;
use std::io::{BufWriter, Write};

use anyhow::{Context, Result, bail};
use fs_err::File;
use nextup_index::mapped::MappedMut;
use nextup_index::row_table;
use serde_json::Value;
use tokio::runtime::Handle;
use xxhash_rust::xxh3::xxh3_64;

use super::ImportedItems;
use super::reader::ItemRows;
use crate::catalog::item::{MAX_ITEM_BYTES, MAX_ITEM_VALUES, elements};
use crate::catalog::{Catalog, Item, PAGE_ITEMS, Record};
use crate::error::quoted;
use crate::import::spool::SPOOL;
use crate::import::{OnImportProgress, Phase};

const PREVIEW_ITEMS: usize = 3;

impl ItemRows {
    /// Writes one stored item a line, in the order of their first rows, and syncs the file. After
    /// them come the ids of the items in `replaced` that the rows lack.
    pub fn spool(
        mut self,
        replaced: Option<&Catalog>,
        progress: &OnImportProgress,
    ) -> Result<ImportedItems> {
        let (path, count) = (self.folder.join(SPOOL), self.ids.rows());
        let mut firsts = MappedMut::scratch(&self.folder, row_table::slots_for(count as usize))?;
        // For each row the next with its id, or 0; and for a first row the last so far, plus 1.
        let mut links = MappedMut::<[u32; 2]>::scratch(&self.folder, count as usize)?;
        for row in 0..count {
            let id = self.ids.get(row);
            let first = row_table::insert(&mut firsts, xxh3_64(id.as_bytes()), row, |r| {
                self.ids.get(r) == id
            });
            let last = std::mem::replace(&mut links[first.unwrap_or(row) as usize][1], row + 1);
            if let Some(last) = last.checked_sub(1) {
                links[last as usize][0] = row;
            }
        }
        let mut spool = BufWriter::new(File::create_new(path)?);
        for first in (0..count).filter(|&row| links[row as usize][1] != 0) {
            let rows = std::iter::successors(Some(first), |&row| {
                Some(links[row as usize][0]).filter(|&next| next != 0)
            });
            let failed = || {
                format!(
                    "nothing was imported: the rows with the id {}",
                    quoted(self.ids.get(first))
                )
            };
            let item =
                self.merged(rows).and_then(|item| Ok(item.stored()?)).with_context(failed)?;
            writeln!(spool, "{}", item.json)?;
            self.imported.items += 1;
            if self.imported.dry_run && self.imported.preview.len() < PREVIEW_ITEMS {
                self.imported.preview.push(serde_json::from_str(&item.json)?);
            }
            if first % 1024 == 0 {
                progress(Phase::Merging, first.into(), Some(count.into()));
            }
        }
        let mut position = 0;
        while let Some(catalog) = replaced
            && let page @ [.., last] =
                &Handle::current().block_on(catalog.items_after(position, PAGE_ITEMS))?[..]
        {
            position = last.position;
            for Record { id, .. } in page {
                if row_table::find(&firsts, xxh3_64(id.as_bytes()), |row| self.ids.get(row) == id)
                    .is_none()
                {
                    writeln!(spool, "{}", Value::from(id.as_str()))?;
                    self.imported.deleted += 1;
                }
            }
        }
        spool.into_inner()?.sync_all()?;
        Ok(self.imported)
    }

    /// Where the rows' values differ, they form a list.
    fn merged(&self, mut rows: impl Iterator<Item = u32>) -> Result<Item> {
        let mut merged = self.item(rows.next().unwrap_or_default())?;
        let (mut held, mut bytes) = (HashSet::new(), 0);
        for row in rows {
            if held.is_empty() {
                let values = merged
                    .attributes
                    .iter()
                    .flat_map(|(name, value)| elements(value).iter().map(move |v| (name, v)));
                held.extend(values.map(|(name, value)| value_hash(name, value)));
            }
            for (name, value) in self.item(row)?.attributes {
                let new: Vec<Value> = elements(&value)
                    .iter()
                    .filter(|v| held.insert(value_hash(&name, v)))
                    .cloned()
                    .collect();
                bytes += new.iter().filter_map(Value::as_str).map(str::len).sum::<usize>();
                match merged.attributes.get_mut(&name) {
                    None => _ = merged.attributes.insert(name, value),
                    Some(Value::Array(list)) => list.extend(new),
                    Some(single) if !new.is_empty() => {
                        *single = [single.take()].into_iter().chain(new).collect()
                    }
                    Some(_) => {}
                }
            }
            if held.len().max(merged.attributes.len()) > MAX_ITEM_VALUES || bytes > MAX_ITEM_BYTES {
                bail!(
                    "they are too many to be one item; is the right field the id? See --id-field"
                );
            }
        }
        Ok(merged)
    }
}

fn value_hash(name: &str, value: &Value) -> u128 {
    xxhash_rust::xxh3::xxh3_128(format!("{name}\0{value}").as_bytes())
}
