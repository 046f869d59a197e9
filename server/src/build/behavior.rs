//! The stages that read events: the tables, and the tuning of the blend.

use anyhow::Result;
use nextup_index::Index;

use super::checkpoint::Checkpoint;
use super::state::Build;
use crate::behavior::{
    Behavior, Histories, HistoryFile, Live, REPLAYED_EVENTS, Trend, latest_likes, latest_time,
};
use crate::evaluate::{self, OnProgress};
use crate::generation::{self, Blend, SequenceSettings, Tuning};
use crate::recommend::FEW_ROWS;
use crate::serving::Overlay;
use crate::store::{files, retry_in_outage};

pub fn build_tables(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    let rules = checkpoint.settings()?.events.clone();
    let (bundle, copying) = (build.bundle()?, |done| build.job.progress.advance(0.6 * done));
    let copied = build.job.copy_events(&build.items()?, &bundle, &rules.weights, &copying)?;
    let storing = || build.job.events.store_census(&copied.census);
    build.job.runtime.block_on(retry_in_outage(storing))?;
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
    let histories = HistoryFile::open(&build.job.history_folder(), checkpoint.rows)?;
    let (histories, progress) = (histories.whole()?, |done| build.job.progress.advance(done));
    if build.trains {
        weigh_sequence(build, checkpoint, &histories, &progress)?;
    } else if !inherit_blend(build, checkpoint)? {
        tune_anew(build, checkpoint, &histories, &progress)?;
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

fn inherit_blend(build: &Build, checkpoint: &mut Checkpoint) -> Result<bool> {
    let Some((_, active)) = build.inheritable().filter(|_| !build.is_refresh) else {
        return Ok(false);
    };
    let Some(fit_point) = active.tuned_at else { return Ok(false) };
    let inherits = checkpoint.has_vectors_of(&active)
        && active.settings.events == checkpoint.settings()?.events
        && active.settings.picture_space() == checkpoint.settings()?.picture_space()
        && active.sequence.clone().map(SequenceSettings::without_refit) == checkpoint.sequence
        && (fit_point.events / 2 + 1..fit_point.events * 2).contains(&checkpoint.events)
        && evaluate::has_tried_all_signals(&active.blend, untuned(build, checkpoint)?.generation())
        && build.is_recent(fit_point)?;
    if inherits {
        (checkpoint.blend, checkpoint.tuned_at) = (Some(active.blend), Some(fit_point));
        checkpoint.tuning = Tuning { inherited: true, ..active.summary.tuning };
    }
    Ok(inherits)
}

pub fn tune_anew(
    build: &Build,
    checkpoint: &mut Checkpoint,
    histories: &Histories,
    progress: OnProgress,
) -> Result<()> {
    let (overlay, half_life) =
        (untuned(build, checkpoint)?, checkpoint.settings()?.events.half_life);
    let [first, second] = [0.0, 0.5].map(|start| move |done: f64| progress(start + 0.5 * done));
    let (blend, tuning) = build.job.with_subject(&overlay, |subject| {
        let timeless = evaluate::tune(subject, histories, half_life, &|_| true, &first)?;
        evaluate::tune_live(subject, histories, half_life, timeless, &second)
    })?;
    let is_tuned = blend.ranker.is_some() || blend.behavior_weight > 0.0;
    checkpoint.tuned_at = is_tuned.then(|| checkpoint.fit_point());
    (checkpoint.blend, checkpoint.tuning) = (Some(blend), tuning);
    Ok(())
}

/// The checkpoint has the blend without the new model, which stays unless the model improves on it.
fn weigh_sequence(
    build: &Build,
    checkpoint: &mut Checkpoint,
    histories: &Histories,
    progress: OnProgress,
) -> Result<()> {
    let without = build.manifest_of(checkpoint)?.blend;
    let half_life = checkpoint.settings()?.events.half_life;
    let weighed = build.job.with_subject(&untuned(build, checkpoint)?, |subject| {
        evaluate::weigh_sequence(
            subject,
            histories,
            half_life,
            (&without, checkpoint.tuning),
            progress,
        )
    })?;
    let gain = weighed.as_ref().map(|&(_, _, figures)| figures);
    build.job.progress.update(|report| report.training.get_or_insert_default().conclude(gain));
    if let Some((blend, tuning, _)) = weighed.filter(|(_, _, figures)| figures.is_gain()) {
        checkpoint.sequence.iter_mut().for_each(|sequence| sequence.is_blended = true);
        (checkpoint.blend, checkpoint.tuning) = (Some(blend), tuning);
        checkpoint.tuned_at = Some(checkpoint.fit_point());
    }
    Ok(())
}

/// The generation with the default weights, which need no live signals on file.
pub fn untuned(build: &Build, checkpoint: &Checkpoint) -> Result<Overlay> {
    let blend = Some(Blend::untuned(&Index::open(&build.index_folder())?));
    build.overlay_with(build.manifest_of(&Checkpoint { blend, ..checkpoint.clone() })?)
}
