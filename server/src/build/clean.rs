//! Removes what no kept generation needs.

use std::collections::HashSet;

use anyhow::Result;

use super::key_rows::KeyRows;
use super::pictures;
use super::state::Build;
use crate::catalog::Item;
use crate::generation::registry::GenerationRecord;
use crate::generation::{Generation, Manifest};
use crate::store::DataDir;

/// Many times what servers encode between two jobs.
const MOST_CHANGED_KEYS: usize = 100_000;

/// Removes the item tombstones, and the cached vectors up to number `latest_cached`, that none of
/// `kept` needs.
pub fn sweep(
    build: &Build,
    dir: &DataDir,
    kept: &[GenerationRecord],
    latest_cached: i64,
) -> Result<()> {
    if let Some(oldest) = kept.iter().map(|entry| entry.revision).min() {
        build.job.runtime.block_on(build.job.catalog.forget_deletions(oldest))?;
    }
    // One that does not open cannot be served either, so it has no use for its vectors.
    let opened =
        kept.iter().filter_map(|entry| Generation::open(entry.id, &dir.generation(entry.id)).ok());
    let (built, mut key_sets, mut of_changes) =
        (Manifest::read(&build.job.folder)?.settings, Vec::new(), HashSet::new());
    for generation in opened {
        let settings = &generation.manifest.settings;
        if settings.pictures.is_some() {
            key_sets.extend(pictures::key_rows(&generation.folder, &build.job.folder).ok());
        }
        if !generation.bundle.item_encoder().computes_vectors() {
            continue;
        }
        // Under the new settings, the changed items' keys are in the new generation.
        if (&settings.fingerprint, &settings.text_fields)
            != (&built.fingerprint, &built.text_fields)
        {
            add_keys_of_changes(build, &generation, &mut of_changes)?;
        }
        key_sets.push(KeyRows::new(generation.input_keys, &build.job.folder)?);
    }
    let is_used = |key: u128| {
        of_changes.contains(&key) || key_sets.iter().any(|keys| keys.first_row(key).is_some())
    };
    build.job.runtime.block_on(build.cache.sweep(latest_cached, is_used))
}

/// The keys of the texts that are new since `generation`, whose vectors are needed to serve it.
fn add_keys_of_changes(
    build: &Build,
    generation: &Generation,
    keys: &mut HashSet<u128>,
) -> Result<()> {
    let Generation { manifest, bundle, items, input_keys, .. } = generation;
    let mut revision = manifest.revision;
    while keys.len() < MOST_CHANGED_KEYS {
        let page = build.job.runtime.block_on(build.job.catalog.changes_after(revision))?;
        let Some(last) = page.last() else { break };
        revision = last.revision;
        for json in page.iter().flat_map(|record| &record.json) {
            let item = Item::from_stored(json)?;
            let row = items.row_of_id(&item.id);
            let key = manifest.settings.input(bundle, item).key;
            keys.extend(row.is_none_or(|row| input_keys[row as usize] != key).then_some(key));
        }
    }
    Ok(())
}
