//! Lists of rows that are too long for the heap.

use std::path::Path;

use crate::Result;
use crate::mapped::MappedMut;

/// Collects rows into a scratch file, going over them once to count them.
pub fn collect_rows<I: Iterator<Item = u32>>(
    folder: &Path,
    rows: impl Fn() -> I,
) -> Result<MappedMut<u32>> {
    let mut list = MappedMut::scratch(folder, rows().count())?;
    list.iter_mut().zip(rows()).for_each(|(slot, row)| *slot = row);
    Ok(list)
}
