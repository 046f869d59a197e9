//! Removes what no kept generation needs.

use anyhow::Result;
use nextup_index::mapped::MappedMut;
use nextup_index::row_table;

use super::Build;
use crate::generation::Generation;
use crate::generation::registry::Entry;
use crate::store::DataDir;

/// Removes old deletions, and encoder output up to number `latest_output`, that `kept` can spare.
pub fn sweep(build: &Build, dir: &DataDir, kept: &[Entry], latest_output: i64) -> Result<()> {
    if let Some(oldest) = kept.iter().map(|entry| entry.revision).min() {
        build.runtime.block_on(build.catalog.forget_deletions(oldest))?;
    }
    // One that does not open cannot be served either, so it has no use for its vectors.
    let opened =
        kept.iter().filter_map(|entry| Generation::open(entry.id, &dir.generation(entry.id)).ok());
    let mut key_sets = Vec::new();
    for Generation { input_keys: keys, .. } in
        opened.filter(|opened| opened.bundle.text().is_some())
    {
        let mut slots = MappedMut::scratch(&build.folder, row_table::slots_for(keys.len()))?;
        for (row, &key) in (0..).zip(keys.iter()) {
            row_table::insert(&mut slots, (key >> 64) as u64, row, |other| {
                keys[other as usize] == key
            });
        }
        key_sets.push((keys, slots));
    }
    let is_used = |key: u128| {
        key_sets.iter().any(|(keys, slots)| {
            row_table::find(slots, (key >> 64) as u64, |row| keys[row as usize] == key).is_some()
        })
    };
    build.runtime.block_on(build.output.sweep(latest_output, is_used))
}
