//! The stages that read events: the tables, and the tuning of the blend.

use std::collections::HashSet;

use anyhow::Result;
use nextup_index::Index;
use nextup_model::Bundle;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Build, Checkpoint};
use crate::behavior::{Behavior, HistoryEvent, HistoryFile, HistoryWriter, NO_TIME, latest_time};
use crate::catalog::{EventWeights, StoredEvent};
use crate::error::quoted;
use crate::evaluate::{self, OnProgress};
use crate::generation::{self, Blend, Items, Tuning};
use crate::recommend::FEW_ROWS;
use crate::store::files;

pub fn build_tables(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    let rules = checkpoint.settings()?.events.clone();
    checkpoint.event_offset = build.runtime.block_on(build.catalog.state())?.event_offset;
    let (log, events) =
        read_log(build, &build.items()?, &build.bundle()?, &rules.weights, &|done| {
            build.progress.advance(0.6 * done)
        })?;
    let folder = build.folder.join(generation::BEHAVIOR);
    files::recreate_folder(&folder)?;
    let progress = |done| build.progress.advance(0.6 + 0.4 * done);
    checkpoint.half_life_seconds =
        Behavior::write(&folder, &log.whole()?, rules.half_life, &progress)?;
    checkpoint.popular_at = latest_time(&log.whole()?);
    if events == 0
        && checkpoint.rows as usize > FEW_ROWS
        && !build.bundle()?.vector_space().has_vectors()
    {
        let advice = "import events, or send candidates, a narrow filter or exact";
        build.progress.warn(format!(
            "with no item tower and no events, the ranker's candidates are arbitrary; {advice}"
        ));
    }
    checkpoint.events = events;
    checkpoint.checksums.seal(&build.folder, generation::BEHAVIOR)
}

/// The ranker is inherited until the settings or the space change, a fifth of the items do, or the
/// events double or halve.
pub fn tune(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    let (settings, events) = (checkpoint.settings()?.clone(), checkpoint.events);
    if let Some((_, active)) = build.predecessor()
        && let Some(origin) = active.tuned_at
        && active.settings.has_space_of(&settings)
        && (&active.settings.events, active.whitened_at)
            == (&settings.events, checkpoint.whitened_at)
        && (origin.events / 2 + 1..origin.events * 2).contains(&events)
        && build.is_recent(origin)?
    {
        (checkpoint.blend, checkpoint.tuned_at) = (Some(active.blend), Some(origin));
        checkpoint.tuning = Tuning { inherited: true, ..active.summary.tuning };
    } else {
        checkpoint.blend = Some(Blend::untuned(&Index::open(&build.index_folder())?));
        let (overlay, log) = (
            build.overlay_with(build.manifest_of(checkpoint)?)?,
            HistoryFile::open(&build.log_folder(), checkpoint.rows)?,
        );
        let progress = |done| build.progress.advance(done);
        let (blend, tuning) = build.with_subject(&overlay, |subject| {
            evaluate::tune(subject, &log.whole()?, settings.events.half_life, &|_| true, &progress)
        })?;
        let is_tuned = blend.ranker.is_some() || blend.behavior_weight > 0.0;
        checkpoint.tuned_at = is_tuned.then(|| checkpoint.origin());
        (checkpoint.blend, checkpoint.tuning) = (Some(blend), tuning);
    }
    build.progress.update(|report| report.tuning = Some(checkpoint.tuning));
    Ok(())
}

/// Copies the events into a log in the rows of `items`. Also returns how many there were.
pub fn read_log(
    build: &Build,
    items: &Items,
    bundle: &Bundle,
    weights: &EventWeights,
    progress: OnProgress,
) -> Result<(HistoryFile, u64)> {
    let expected = build.runtime.block_on(build.catalog.state())?.events.max(1) as f64;
    let (mut writer, mut last) = (HistoryWriter::create(&build.log_folder())?, None);
    let (mut events, mut unknown, mut unmet) = (0, 0, HashSet::<&str>::from_iter(weights.types()));
    loop {
        let mut page = build.runtime.block_on(build.events.after(last.as_ref()))?;
        // A trained model finds a user's stored row by the hash, which an erased user must not have.
        let mut users = Vec::from_iter(
            page.iter()
                .filter(|_| bundle.user_encoder().is_some())
                .map(|stored| &*stored.event.user),
        );
        users.dedup();
        let erased = build.runtime.block_on(build.events.erased_among(&users))?;
        for StoredEvent { event, .. } in &page {
            event.kind.as_deref().map(|kind| unmet.remove(kind));
            let row =
                items.row_of_id(&event.item).or_else(|| items.row_of_alias(&event.item, |_| true));
            unknown += u64::from(row.is_none());
            let weight = weights.of(event);
            if let Some(row) = row.filter(|_| weight != 0.0) {
                let time = event.time.map_or(NO_TIME, |time| time.as_millisecond());
                let basket = event.basket.as_ref().map_or(0, |name| xxh3_64(name.as_bytes()) | 1);
                let user =
                    xxh3_64_with_seed(event.user.as_bytes(), erased.contains(&*event.user).into());
                writer.push(user, HistoryEvent { time, basket, row, weight })?;
            }
        }
        events += page.len() as u64;
        progress((events as f64 / expected).min(1.0));
        last = page.pop();
        if last.is_none() {
            break;
        }
    }
    for kind in weights.types().filter(|kind| events > 0 && unmet.contains(kind)) {
        build
            .progress
            .warn(format!("--event-weights names the type {}, which no event has", quoted(kind)));
    }
    build
        .progress
        .update(|report| (report.events, report.events_of_unknown_items) = (events, unknown));
    Ok((writer.finish(items.rows())?, events))
}
