//! Reads the vectors that were sent for the model's table, in the order of the rows.

use anyhow::Result;
use nextup_model::{Bundle, BundleTables};

use crate::build::checkpoint::Checkpoint;
use crate::build::job::JobContext;
use crate::catalog::VECTORS_PER_STATEMENT;
use crate::generation::{ItemTable, Items};

/// The key of the bundle's table, if any vector was sent for it. One that comes after this has a
/// later revision than the snapshot, so servers apply it by themselves.
pub fn table_with_sent_vectors(
    job: &JobContext,
    checkpoint: &Checkpoint,
    bundle: &Bundle,
    stored: &BundleTables,
) -> Result<Option<String>> {
    let table = ItemTable::of(bundle, stored, &checkpoint.checksums).map(|table| table.key);
    let key = table.as_deref();
    if !checkpoint.proven_model {
        let unused = job.runtime.block_on(job.catalog.count_vectors_of_others(key))?;
        if unused > 0 {
            job.progress.warn(format!(
                "{unused} vectors were sent for another model's table. They are kept, and this model does not use them"
            ));
        }
    }
    let has_any = key.map(|key| job.runtime.block_on(job.catalog.has_vectors_for(key)));
    Ok(if has_any.transpose()? == Some(true) { table } else { None })
}

pub struct SentVectors<'a> {
    job: &'a JobContext,
    table: &'a str,
    items: &'a Items,
    next_row: u32,
    read: std::vec::IntoIter<Option<Vec<f32>>>,
}

impl<'a> SentVectors<'a> {
    pub fn new(job: &'a JobContext, table: &'a str, items: &'a Items) -> Self {
        Self { job, table, items, next_row: 0, read: Vec::new().into_iter() }
    }

    /// That of the next row, if it has one.
    pub fn take(&mut self) -> Result<Option<Vec<f32>>> {
        if self.read.len() == 0 {
            let rows = (self.next_row..self.items.rows()).take(VECTORS_PER_STATEMENT);
            let ids = Vec::from_iter(rows.map(|row| self.items.id(row)));
            let reading = self.job.catalog.vectors_of(self.table, &ids);
            self.read = self.job.runtime.block_on(reading)?.into_iter();
        }
        self.next_row += 1;
        Ok(self.read.next().flatten())
    }
}
