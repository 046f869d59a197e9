//! The stages that read events: the tables, and the tuning of the blend.

use anyhow::Result;
use nextup_index::Index;

use super::checkpoint::Checkpoint;
use super::state::Build;
use crate::behavior::{
    Behavior, HistoryFile, Live, REPLAYED_EVENTS, Trend, latest_likes, latest_time,
};
use crate::evaluate;
use crate::generation::{self, Blend, Tuning};
use crate::recommend::FEW_ROWS;
use crate::store::files;

pub fn build_tables(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    let rules = checkpoint.settings()?.events.clone();
    let (bundle, copying) = (build.bundle()?, |done| build.job.progress.advance(0.6 * done));
    let copied = build.job.copy_events(&build.items()?, &bundle, &rules.weights, &copying)?;
    (checkpoint.events, checkpoint.event_offset) = (copied.count, copied.event_offset);
    let folder = build.job.folder.join(generation::BEHAVIOR);
    files::recreate_folder(&folder)?;
    let progress = |done| build.job.progress.advance(0.6 + 0.4 * done);
    checkpoint.half_life_seconds =
        Behavior::write(&folder, &copied.file.whole()?, rules.half_life, &progress)?;
    checkpoint.popular_at = latest_time(&copied.file.whole()?);
    checkpoint.unknown_items =
        copied.unknown_items.most_popular(checkpoint.popular_at, checkpoint.half_life_seconds);
    if copied.count == 0
        && checkpoint.rows as usize > FEW_ROWS
        && bundle.reranker().is_some()
        && !bundle.vector_space().has_vectors()
    {
        let advice = "import events, or send candidates, a narrow filter or exact";
        build.job.progress.warn(format!(
            "with no item tower and no events, the ranker's candidates are arbitrary; {advice}"
        ));
    }
    checkpoint.checksums.seal(&build.job.folder, generation::BEHAVIOR)
}

/// The blend is inherited until the signals, the event settings or the vectors change, a fifth of
/// the items do, or the events double or halve. A refresh always tunes it.
pub fn tune(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    let (settings, events) = (checkpoint.settings()?.clone(), checkpoint.events);
    let histories = HistoryFile::open(&build.job.history_folder(), checkpoint.rows)?;
    let histories = histories.whole()?;
    checkpoint.blend = Some(Blend::untuned(&Index::open(&build.index_folder())?));
    let overlay = build.overlay_with(build.manifest_of(checkpoint)?)?;
    if let Some((_, active)) = build.inheritable().filter(|_| !build.is_refresh)
        && let Some(fit_point) = active.tuned_at
        && active.settings.has_space_of(&settings)
        && active.settings.picture_space() == settings.picture_space()
        && (&active.settings.events, active.whitened_at)
            == (&settings.events, checkpoint.whitened_at)
        && (fit_point.events / 2 + 1..fit_point.events * 2).contains(&events)
        && evaluate::has_tried_all_signals(&active.blend, overlay.generation())
        && build.is_recent(fit_point)?
    {
        (checkpoint.blend, checkpoint.tuned_at) = (Some(active.blend), Some(fit_point));
        checkpoint.tuning = Tuning { inherited: true, ..active.summary.tuning };
    } else {
        let half_life = settings.events.half_life;
        let progress = |done| build.job.progress.advance(0.5 * done);
        let (blend, tuning) = build.job.with_subject(&overlay, |subject| {
            let timeless = evaluate::tune(subject, &histories, half_life, &|_| true, &progress)?;
            evaluate::tune_live(subject, &histories, half_life, timeless, &|done| {
                progress(1.0 + done)
            })
        })?;
        let is_tuned = blend.ranker.is_some() || blend.behavior_weight > 0.0;
        checkpoint.tuned_at = is_tuned.then(|| checkpoint.fit_point());
        (checkpoint.blend, checkpoint.tuning) = (Some(blend), tuning);
    }
    let folder = build.job.folder.join(generation::LIVE);
    files::remove_folder(&folder)?;
    if checkpoint.blend.as_ref().is_some_and(|blend| blend.reads_live) {
        let likes = latest_likes(&histories, REPLAYED_EVENTS)?;
        Live::after(&histories, &likes, Trend::new(None, None))?.write(&folder)?;
        checkpoint.checksums.seal(&build.job.folder, generation::LIVE)?;
    }
    build.job.progress.update(|report| report.tuning = Some(checkpoint.tuning));
    Ok(())
}
