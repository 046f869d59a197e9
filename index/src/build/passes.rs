//! The two long passes over the partitions, with their progress and their checkpoints.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use rayon::prelude::*;

use super::checkpoint::BuildCheckpoint;
use super::options::BuildOptions;
use super::partition::Partition;
use super::space::Space;
use super::{freeze, refine};
use crate::Result;
use crate::mapped::MappedMut;

/// Saving syncs the edge file, so it waits for this many rows or a sixteenth of all.
const ROWS_PER_CHECKPOINT: usize = 50_000;
/// The edges of a large graph change all over the file, and there it waits for a share of them.
const MOST_CHECKPOINTS: usize = 30;
/// Merging's share of the time.
const MERGING: f64 = 0.6;
const NODES_PER_REFINING_STEP: usize = 1024;

pub struct Passes<'a> {
    pub folder: &'a Path,
    pub space: &'a Space<'a>,
    pub partitions: &'a [Partition],
    pub edges: &'a mut MappedMut<u32>,
    pub checkpoint: &'a mut BuildCheckpoint,
    pub options: &'a BuildOptions<'a>,
}

impl Passes<'_> {
    /// Builds as many partitions at once as there are threads, and as `points` has room for.
    /// Threads that share one graph lose much of their time to its reference counts.
    pub fn merge(&mut self, points: usize) -> Result<()> {
        let Self { space, options, partitions, .. } = *self;
        let (merged, mut waiting) =
            partitions.split_at(self.checkpoint.merged_partitions.min(partitions.len()));
        let (total, inserted, mut unsaved) =
            (rows_in(partitions) as f64, AtomicUsize::new(rows_in(merged)), 0);
        let report = |more| {
            options.report(MERGING * (inserted.fetch_add(more, Relaxed) + more) as f64 / total)
        };
        while !waiting.is_empty() {
            let most = waiting.len().min(rayon::current_num_threads());
            let count = (2..=most).take_while(|&count| rows_in(&waiting[..count]) <= points).last();
            let together;
            (together, waiting) = waiting.split_at(count.unwrap_or(1));
            let edges = Mutex::new(&mut **self.edges);
            let entries = together
                .par_iter()
                .map(|rows| freeze::merge_partition(space, rows, &edges, report));
            self.checkpoint.entries.extend(entries.collect::<Result<Vec<_>>>()?.concat());
            self.checkpoint.merged_partitions += together.len();
            self.save_if_due(&mut unsaved, rows_in(together))?;
        }
        Ok(())
    }

    pub fn refine(&mut self) -> Result<()> {
        let (total, mut unsaved) = (self.space.rows(), 0);
        for start in (self.checkpoint.refined_nodes..total).step_by(NODES_PER_REFINING_STEP) {
            let end = total.min(start + NODES_PER_REFINING_STEP);
            refine::link_around(self.space, &Vec::from_iter(start as u32..end as u32), self.edges);
            self.checkpoint.refined_nodes = end;
            self.save_if_due(&mut unsaved, end - start)?;
            self.options.report(MERGING + (1.0 - MERGING) * end as f64 / total as f64)?;
        }
        Ok(())
    }

    fn save_if_due(&self, unsaved: &mut usize, more: usize) -> Result<()> {
        *unsaved += more;
        let rows = self.space.rows();
        if *unsaved >= ROWS_PER_CHECKPOINT.min(rows / 16).max(rows / MOST_CHECKPOINTS) {
            *unsaved = 0;
            self.edges.sync()?;
            self.checkpoint.save(self.folder)?;
        }
        Ok(())
    }
}

fn rows_in(partitions: &[Partition]) -> usize {
    partitions.iter().map(|rows| rows.len()).sum()
}
