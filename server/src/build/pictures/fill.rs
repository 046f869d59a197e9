//! Gives each row its picture's vector, and reports the rows that get none.

use anyhow::Result;
use nextup_index::IndexWriter;

use super::encode::Reasons;
use super::keys::{EarlierPictures, NO_PICTURE, PictureRows};
use crate::build::job::{MOST_LISTED_ITEMS, PictureReport, UnencodedItem};
use crate::build::state::Build;

const ROWS_PER_LOOKUP: usize = 256;

/// Cached vectors after the number `cached_at_start` are this stage's own work.
pub fn run(
    Build { job, cache, .. }: &Build,
    rows: &PictureRows,
    earlier: Option<&EarlierPictures>,
    reasons: &Reasons,
    cached_at_start: i64,
    index: &mut IndexWriter,
) -> Result<()> {
    let inherited =
        |key| earlier.and_then(|earlier| Some((&earlier.index, earlier.row_with_vector(key)?)));
    let (mut report, mut unnamed) = (PictureReport::default(), Vec::new());
    let list = |list: &mut Vec<UnencodedItem>, row, reason: &str| {
        if list.len() < MOST_LISTED_ITEMS {
            list.push(UnencodedItem { id: rows.items.id(row).into(), reason: reason.into() });
        }
    };
    for (start, keys) in
        (0..).step_by(ROWS_PER_LOOKUP).zip(rows.by_key.keys().chunks(ROWS_PER_LOOKUP))
    {
        let others =
            keys.iter().copied().filter(|&key| key != NO_PICTURE && inherited(key).is_none());
        let cached = job.runtime.block_on(cache.get(&Vec::from_iter(others)))?;
        for (row, &key) in (start..).zip(keys) {
            match (inherited(key), cached.get(&key)) {
                (Some((earlier, from)), _) => {
                    index.copy(row, earlier, from)?;
                    report.items_reused += 1;
                }
                (None, Some(cached)) => match index.set(row, &cached.vector) {
                    Ok(()) if cached.number > cached_at_start => report.items_encoded += 1,
                    Ok(()) => report.items_reused += 1,
                    Err(error) => list(&mut report.unencoded_items, row, &error.to_string()),
                },
                (None, None) if key == NO_PICTURE => list(&mut unnamed, row, "it names no picture"),
                (None, None) => {
                    let reason = reasons.get(&key).map_or("it cannot be read", String::as_str);
                    list(&mut report.unencoded_items, row, reason);
                }
            }
        }
    }
    // These need no explanation, so they must not crowd out those that do.
    report.unencoded_items.extend(unnamed);
    report.unencoded_items.truncate(MOST_LISTED_ITEMS);
    let (items, without) = (rows.items.rows(), rows.items.rows() - index.rows_with_vector());
    report.items_without_vector = without;
    job.progress.update(|whole| {
        report.device = whole.pictures.take().and_then(|earlier| earlier.device);
        whole.pictures = Some(report);
    });
    if without > 0 {
        job.progress.warn(format!(
            "{without} of {items} items have no usable picture; see pictures.unencoded_items"
        ));
    }
    Ok(())
}
