//! Takes over the active generation's whole index, if every row would get the vector that it has there.

use anyhow::Result;
use nextup_index::mapped::Mapped;
use nextup_index::{BuildReport, Index};
use nextup_model::{Bundle, Device};

use super::sent::{SentVectors, table_with_sent_vectors};
use crate::build::checkpoint::Checkpoint;
use crate::build::state::Build;
use crate::generation::{self, INDEX, INPUT_KEYS, Items, row_of_sent};

/// False if the stage has work to do.
pub fn take_index(
    build: &Build,
    checkpoint: &mut Checkpoint,
    bundle: &Bundle,
    items: &Items,
) -> Result<bool> {
    let Some((folder, active)) = build.inheritable() else { return Ok(false) };
    // An item that has no vector gets another try, and another device is put to the test.
    let may_be_same = active.settings.has_space_of(checkpoint.settings()?)
        && active.summary.items_without_vector == 0
        && bundle.vector_space().has_vectors()
        && active.summary.device == Device::of(build.job.gpu_for(bundle)?.as_ref()).to_string();
    let index = Index::open(&folder.join(INDEX)).ok().filter(Index::is_up_to_date);
    let keys = Mapped::open(&folder.join(INPUT_KEYS), items.rows() as usize).ok();
    let Some((index, keys)) = index.zip(keys).filter(|_| may_be_same) else { return Ok(false) };
    if !has_keys(build, checkpoint, bundle, items, &keys)?
        || !build.link_part(folder, &active.checksums, INDEX)?
    {
        return Ok(false);
    }
    checkpoint.checksums.add(active.checksums.only(&[INDEX]));
    (checkpoint.dim, checkpoint.whitened_at) = (active.summary.dim, active.whitened_at);
    checkpoint.device = active.summary.device;
    build.job.progress.update(|report| {
        (report.items_reused, report.device) = (items.rows(), Some(checkpoint.device.clone()));
        let nodes_inherited = index.node_count();
        report.sizes.graph = Some(BuildReport { nodes_inherited, ..BuildReport::default() });
    });
    Ok(true)
}

fn has_keys(
    build: &Build,
    checkpoint: &Checkpoint,
    bundle: &Bundle,
    items: &Items,
    keys: &[u128],
) -> Result<bool> {
    let stored = generation::stored_in(&build.job.folder, bundle)?;
    let table = table_with_sent_vectors(&build.job, checkpoint, bundle, &stored)?;
    let mut sent = table.as_ref().map(|table| SentVectors::new(&build.job, table, items));
    for (row, &key) in (0..).zip(keys) {
        let mut input = checkpoint.settings()?.input(bundle, items.item(row)?);
        if let Some(vector) = sent.as_mut().map(SentVectors::take).transpose()?.flatten() {
            row_of_sent(vector, &mut input, bundle, &stored)?;
        }
        if input.key != key {
            return Ok(false);
        }
    }
    Ok(true)
}
