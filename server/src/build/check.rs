//! Checks a finished generation as a server will read it, and writes its manifest.

use std::sync::Arc;

use anyhow::Result;
use nextup_index::Index;
use nextup_model::Bundle;

use super::checkpoint::Checkpoint;
use super::state::Build;
use crate::behavior::HistoryFile;
use crate::error::{ApiError, ErrorCode, api_bail, quoted};
use crate::evaluate::{CommonItems, compare, probes};
use crate::generation::{self, Comparison, Generation, Items, Manifest, Outcome, Summary};
use crate::inference::{JobModel, require_servable};
use crate::serving::Overlay;

/// The beam is the narrowest that reaches this.
pub(super) const TARGET_RECALL: f64 = 0.99;
const LEAST_RECALL: f64 = 0.95;

pub fn run(build: &Build, checkpoint: &mut Checkpoint) -> Result<()> {
    checkpoint.checksums.verify(&build.job.folder)?;
    build.share_identical_files(checkpoint)?;
    build.job.progress.advance(0.2);
    let (items, index) = (build.items()?, Index::open(&build.index_folder())?);
    let in_catalog = match checkpoint.revision {
        // With no catalogue, its items are the ids that events name.
        0 => (items.rows().into(), 0),
        revision => build.job.runtime.block_on(build.job.catalog.count_around(revision))?,
    };
    let listed = build.job.progress.report().items_without_vector;
    let bundle = build.bundle()?;
    let space = bundle.vector_space();
    let without_vector = listed + (items.rows() - space.expected_vectors(items.rows()));
    check_counts(&items, &index, in_catalog, without_vector)?;
    if bundle.has_cases() {
        replay_cases(build, &bundle)?;
    }
    build.job.progress.advance(0.3);

    let mut manifest = build.manifest_of(checkpoint)?;
    let histories = HistoryFile::open(&build.job.history_folder(), items.rows())?;
    let tuning = if bundle.user_encoder().is_some() && space.has_vectors() {
        let overlay = build.overlay_with(manifest.clone())?;
        index.tune_on(
            &build.job.with_subject(&overlay, |subject| probes(subject, &histories.whole()?))?,
            TARGET_RECALL,
        )?
    } else if let Some(tuning) = build.tuning_of_same_index(checkpoint) {
        tuning
    } else {
        index.tune(TARGET_RECALL)?
    };
    build.job.progress.update(|report| report.recall = Some(tuning.recall));
    if listed > 0 {
        build.job.progress.warn(format!(
            "{listed} of {} items have no vector; see unencoded_items",
            items.rows()
        ));
    }
    build.job.progress.advance(0.5);

    manifest.summary.set_beam(tuning);
    manifest.summary.comparison = compare_with_active(build, &manifest, &histories)?;
    build.job.progress.update(|report| report.comparison.clone_from(&manifest.summary.comparison));
    manifest.write(&build.job.folder)
}

fn replay_cases(build: &Build, bundle: &Bundle) -> Result<()> {
    let stored = generation::stored_in(&build.job.folder, bundle)?;
    let cases = JobModel::new(bundle, &stored, build.job.gpu_for(bundle)?, &build.job.budget)?
        .replay_cases()?;
    build.job.progress.update(|report| report.cases = Some(cases));
    if cases.skipped > 0 {
        build.job.progress.warn(format!(
            "{} reference cases were skipped, since the budget has no room for the item graph",
            cases.skipped
        ));
    }
    Ok(())
}

/// The active generation, unless it has the same settings, has no catalogue or cannot be served
/// anyway.
fn baseline(build: &Build, new: &Manifest) -> Result<Option<Generation>> {
    let active = build.job.active.as_ref().zip(build.active_manifest()?);
    let Some((folder, active)) = active
        .filter(|(_, old)| !old.settings.has_space_of(&new.settings) && !old.has_no_catalog())
    else {
        return Ok(None);
    };
    let checksums = active.checksums.clone();
    let error = match Generation::with(active.without_refit(), 0, folder) {
        Ok(old) => return Ok(require_servable(&old, &build.job.budget).is_ok().then_some(old)),
        Err(error) => error,
    };
    // A file that only failed to open must not let worse settings through unchecked.
    let is_damaged = checksums
        .verify(folder)
        .is_err_and(|error| ErrorCode::of(&error) == ErrorCode::IntegrityCheck);
    if !(is_damaged || build.force) {
        return Err(error.context("cannot compare with the active generation; --force skips that"));
    }
    build.job.progress.warn(format!("not compared with the active generation: {error:#}"));
    Ok(None)
}

fn compare_with_active(
    build: &Build,
    manifest: &Manifest,
    histories: &HistoryFile,
) -> Result<Option<Comparison>> {
    let Some(active) = baseline(build, manifest)? else { return Ok(None) };
    let (old, new) = (
        Overlay::new(Arc::new(active), &build.job.folder)?,
        build.overlay_with(manifest.clone().without_refit())?,
    );

    let half_life = manifest.settings.events.half_life;
    // One after the other, since the budget may hold only one model.
    let gains = |overlay: &Overlay, shared: CommonItems, start: f64| {
        let progress = |done| build.job.progress.advance(start + 0.25 * done);
        build.job.with_subject(overlay, |subject| shared.gains(subject, half_life, &progress))
    };
    let [in_old, in_new] = CommonItems::by_both(&old, &new, histories)?;
    Ok(Some(compare(&gains(&old, in_old, 0.5)?, &gains(&new, in_new, 0.75)?)))
}

/// Items written since the snapshot began may or may not be in it. All others must be.
fn check_counts(
    items: &Items,
    index: &Index,
    (unchanged, changed): (i64, i64),
    listed: u32,
) -> Result<()> {
    let rows = items.rows();
    if !(unchanged..=unchanged + changed).contains(&i64::from(rows)) {
        api_bail!(
            IntegrityCheck,
            "the generation has {rows} items, but the catalogue has {unchanged} and {changed} changed since"
        );
    }
    let vectors = index.rows_with_vector();
    if index.rows() != rows || u64::from(vectors) + u64::from(listed) != u64::from(rows) {
        api_bail!(
            IntegrityCheck,
            "of {rows} items, {vectors} have a vector and {listed} are listed as having none"
        );
    }
    if let Some(row) = (0..rows).find(|&row| items.row_of_id(items.id(row)) != Some(row)) {
        api_bail!(IntegrityCheck, "item {} cannot be found by its id", quoted(items.id(row)));
    }
    Ok(())
}

/// Why the generation should be kept but not served, if it should.
pub fn quality_verdict(summary: &Summary) -> Option<ApiError> {
    let fault = match &summary.comparison {
        _ if summary.recall < LEAST_RECALL => {
            format!("recall@10 against exact search is {:.3}, under {LEAST_RECALL}", summary.recall)
        }
        Some(comparison) if comparison.outcome == Outcome::Worse => {
            format!("the new settings are worse than the active ones: {comparison}")
        }
        _ => return None,
    };
    Some(ErrorCode::QualityCheck.because(format!(
        "{fault}. The generation is kept: activate it, or re-index with --force, to serve it anyway"
    )))
}

#[cfg(test)]
mod tests {
    use nextup_index::{BuildOptions, IndexWriter, Metric};

    use super::*;
    use crate::catalog::Item;
    use crate::generation::ItemsWriter;

    #[test]
    fn a_missing_item_an_extra_one_and_an_unlisted_gap_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let mut items = ItemsWriter::create(folder.path()).unwrap();
        for json in [r#"{"id":"a"}"#, r#"{"id":"b"}"#] {
            items.push(&Item::from_stored(json).unwrap(), json).unwrap();
        }
        let mut index = IndexWriter::create(folder.path(), 2, 1, Metric::Dot).unwrap();
        index.set(0, &[1.0]).unwrap();
        index.finish(&BuildOptions { memory_bytes: 1 << 30, progress: &|_| true }).unwrap();
        let (items, index) = (items.finish().unwrap(), Index::open(folder.path()).unwrap());

        let cases = [((2, 0), 1), ((1, 5), 1), ((3, 0), 1), ((1, 0), 1), ((2, 0), 0)];
        let passes = cases
            .map(|(in_catalog, listed)| check_counts(&items, &index, in_catalog, listed).is_ok());
        assert_eq!(passes, [true, true, false, false, false]);
    }
}
