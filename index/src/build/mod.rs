//! Builds an index in a stated number of bytes.
//!
//! Whatever has an element for every row is a mapped file. The heap holds only the graphs of the
//! partitions being built, so the bytes allowed decide their size, not whether the build works.

mod checkpoint;
mod connect;
mod duplicates;
mod encode;
mod freeze;
mod inherit;
mod order;
mod partition;
mod passes;
mod refine;
mod space;

use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::checkpoint::BuildCheckpoint;
use self::duplicates::DistinctRows;
use self::inherit::InheritedGraph;
use self::order::NodeOrder;
use self::partition::Partition;
use self::passes::Passes;
use self::space::Space;
use crate::codes::{ABSENT, Codes, code_width};
use crate::files::{self, Header, Metric};
use crate::graph::DEGREE;
use crate::mapped::{MappedMut, row_of, row_of_mut};
use crate::sketch::sketch_width;
use crate::{Error, Index, MAX_DIM, NO_ROW, Result, Whitening};

/// The heap that `hnsw_rs` takes for a point with every edge slot used. tests/memory.rs checks it.
const BYTES_PER_POINT: u64 = 2000;
/// Centroids, samples and the working memory of the threads.
const FIXED_BYTES: u64 = 4 << 20;
const SMALLEST_PARTITION: u64 = 1000;
/// A cluster that comes out larger than this is split again, whatever the memory.
const LARGEST_PARTITION: u64 = 20_000;

pub fn minimum_build_bytes() -> u64 {
    FIXED_BYTES + SMALLEST_PARTITION * bytes_per_point(MAX_DIM)
}

fn bytes_per_point(dim: usize) -> u64 {
    BYTES_PER_POINT + code_width(dim) as u64
}

/// The bytes of the files of an index, and of those that its build needs beside them.
pub fn file_bytes(rows: u64, dim: usize) -> (u64, u64) {
    let by_row = dim * 4 + code_width(dim) + 8;
    let by_node = sketch_width(dim) + DEGREE * 4 + 8;
    (rows * (by_row + by_node) as u64, rows * (code_width(dim) as u64 + 80))
}

pub struct BuildOptions<'a> {
    /// The heap that the build may use.
    pub memory_bytes: u64,
    /// Hears the share of the work that is done, often. Returning false cancels the build.
    pub progress: &'a (dyn Fn(f64) -> bool + Sync),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BuildReport {
    pub partitions: usize,
    /// Those that an earlier, interrupted build had finished.
    pub partitions_resumed: usize,
    /// The most rows that a partition was allowed.
    pub partition_capacity: usize,
    /// The nodes whose edges came from an earlier index. If there are any, no partition was built.
    #[serde(default)]
    pub nodes_inherited: usize,
}

/// Takes vectors in any order. A row that gets none is never returned by a search.
pub struct IndexWriter {
    folder: PathBuf,
    metric: Metric,
    dim: usize,
    vectors: MappedMut<f32>,
    scales: MappedMut<f32>,
}

impl IndexWriter {
    /// Starts an index in `folder`, which must not hold one.
    pub fn create(folder: &Path, rows: u32, dim: usize, metric: Metric) -> Result<Self> {
        if !(1..=MAX_DIM).contains(&dim) {
            return Err(Error::UnsupportedWidth(dim));
        }
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        let rows = rows as usize;
        Ok(Self {
            folder: folder.to_owned(),
            metric,
            dim,
            vectors: MappedMut::create(&folder.join(files::VECTORS), rows * dim)?,
            scales: MappedMut::create(&folder.join(files::SCALES), rows)?.filled(ABSENT),
        })
    }

    /// Syncs the vectors, for a later [`IndexWriter::resume`].
    pub fn suspend(self) -> Result<()> {
        self.vectors.finish()?;
        self.scales.finish()
    }

    /// Takes up a suspended index, also if a `finish` has been interrupted since. Its vectors must
    /// not be changed after that.
    pub fn resume(folder: &Path, rows: u32, dim: usize, metric: Metric) -> Result<Self> {
        let vectors = MappedMut::reopen(&folder.join(files::VECTORS), rows as usize * dim)?;
        let scales = MappedMut::reopen(&folder.join(files::SCALES), rows as usize)?;
        Ok(Self { folder: folder.to_owned(), metric, dim, vectors, scales })
    }

    pub fn set(&mut self, row: u32, vector: &[f32]) -> Result<()> {
        let rows = self.rows();
        let scale = self.scales.get_mut(row as usize).ok_or(Error::NoSuchRow { row, rows })?;
        self.metric.prepare(vector, row_of_mut(&mut self.vectors, self.dim, row))?;
        *scale = 0.0;
        Ok(())
    }

    /// Gives the row the very numbers that `from` has in `earlier`, by which
    /// [`IndexWriter::finish_after`] recognises it.
    pub fn copy(&mut self, row: u32, earlier: &Index, from: u32) -> Result<()> {
        let (rows, expected, found) = (self.rows(), self.dim, earlier.dim());
        let vector =
            earlier.vector(from).ok_or(Error::NoSuchRow { row: from, rows: earlier.rows() })?;
        if found != expected {
            return Err(Error::WrongWidth { expected, found });
        }
        *self.scales.get_mut(row as usize).ok_or(Error::NoSuchRow { row, rows })? = 0.0;
        row_of_mut(&mut self.vectors, self.dim, row).copy_from_slice(vector);
        Ok(())
    }

    pub fn has(&self, row: u32) -> bool {
        self.scales.get(row as usize).is_some_and(|&scale| scale != ABSENT)
    }

    pub fn rows_with_vector(&self) -> u32 {
        self.present().count() as u32
    }

    /// Those that are set, in the order of their rows.
    pub fn vectors(&self) -> impl Iterator<Item = &[f32]> {
        self.present().map(|row| self.vector(row))
    }

    /// Transforms every vector in place.
    pub fn whiten(&mut self, whitening: &Whitening) -> Result<()> {
        let rows = self.vectors.par_chunks_mut(self.dim).zip(&*self.scales);
        rows.filter(|&(_, &scale)| scale != ABSENT)
            .try_for_each(|(vector, _)| whitening.apply(vector))
    }

    /// Quantises the vectors, builds the graph and writes the header.
    pub fn finish(self, options: &BuildOptions) -> Result<BuildReport> {
        self.finish_after(None, options)
    }

    /// Takes over the graph of `earlier` if that has nearly the same vectors, in whatever rows.
    pub fn finish_after(
        mut self,
        earlier: Option<&Index>,
        options: &BuildOptions,
    ) -> Result<BuildReport> {
        let (needed, allowed) = (minimum_build_bytes(), options.memory_bytes);
        if allowed < needed {
            return Err(Error::TooLittleMemory { needed, allowed });
        }
        let points = (allowed - FIXED_BYTES) / bytes_per_point(self.dim);
        let capacity = points.min(LARGEST_PARTITION);
        let mut checkpoint = BuildCheckpoint::load(&self.folder, capacity as usize);
        let BuildCheckpoint { partition_capacity, merged_partitions: partitions_resumed, .. } =
            checkpoint;
        checkpoint.save(&self.folder)?;

        let (quantizer, codes) = self.write_codes(options)?;
        let (folder, table) = (&self.folder, Codes::new(&codes, &self.scales, self.dim));
        let distinct = DistinctRows::find(&self)?;
        let (nodes, rows) = (distinct.rows.len(), self.rows() as usize);
        let earlier =
            earlier.filter(|index| index.metric() == self.metric && partitions_resumed == 0);
        let (heir, mut partitions) = match earlier
            .map(|index| InheritedGraph::of(folder, index, &distinct))
            .transpose()?
            .flatten()
        {
            Some((heir, kept_and_new)) => (Some(heir), kept_and_new),
            None => (None, self.partition(table, &distinct.rows, partition_capacity, options)?),
        };

        let order = NodeOrder::new(folder, table, self.dim, (nodes, rows), &mut partitions)?;
        let space = &Space::new(folder, order.codes(), nodes, self.dim, self.metric)?;
        let mut edges = match partitions_resumed {
            0 => self.file(files::EDGES, nodes * DEGREE)?.on_huge_pages().filled(NO_ROW),
            _ => MappedMut::reopen(&folder.join(files::EDGES), nodes * DEGREE)?.on_huge_pages(),
        };
        let mut entries = if let Some(heir) = &heir {
            heir.link(folder, space, &mut edges, options)?
        } else {
            let (partitions, edges, checkpoint) = (&partitions, &mut edges, &mut checkpoint);
            let mut passes = Passes { folder, space, partitions, edges, checkpoint, options };
            passes.merge(points as usize)?;
            passes.refine()?;
            std::mem::take(&mut checkpoint.entries)
        };
        entries.extend((entries.is_empty() && nodes > 0).then_some(0));
        entries.sort_unstable();
        entries.dedup();
        connect::link_unreached(folder, space, &entries, &mut edges, options)?;

        self.write_sketches(&quantizer, &order.rows)?;
        let mut entry_file = self.file(files::ENTRIES, entries.len())?;
        entry_file.copy_from_slice(&entries);
        let header = Header {
            format: files::FORMAT,
            metric: self.metric,
            dim: self.dim,
            rows: self.rows(),
            vectors: self.rows_with_vector(),
            nodes: nodes as u32,
            entries: entries.len(),
            drift: heir.as_ref().map_or(0, |heir| heir.drift),
            quantizer,
        };
        entry_file.finish()?;
        edges.finish()?;
        codes.finish()?;
        self.scales.sync()?;
        self.vectors.sync()?;
        header.write(folder)?;
        BuildCheckpoint::remove(folder)?;
        Ok(BuildReport {
            partitions: if heir.is_some() { 0 } else { partitions.len() },
            partitions_resumed,
            partition_capacity,
            nodes_inherited: heir.map_or(0, |heir| heir.kept),
        })
    }

    fn partition(
        &self,
        codes: Codes,
        nodes: &[u32],
        capacity: usize,
        options: &BuildOptions,
    ) -> Result<Vec<Partition>> {
        let space = Space::new(&self.folder, codes, self.rows() as usize, self.dim, self.metric)?;
        let mut partitions = partition::split(&self.folder, &space, nodes, capacity, options)?;
        if self.metric == Metric::Dot && partitions.len() > 1 {
            partitions.push(partition::longest(&self.folder, &space, nodes, capacity)?);
        }
        Ok(partitions)
    }

    fn rows(&self) -> u32 {
        self.scales.len() as u32
    }

    fn present(&self) -> impl Iterator<Item = u32> {
        (0..self.rows()).filter(|&row| self.has(row))
    }

    fn vector(&self, row: u32) -> &[f32] {
        row_of(&self.vectors, self.dim, row)
    }

    fn file<T: bytemuck::Pod>(&self, name: &str, len: usize) -> Result<MappedMut<T>> {
        let path = self.folder.join(name);
        // An interrupted build may have left one. If it cannot be removed, creating says so.
        _ = fs::remove_file(&path);
        MappedMut::create(&path, len)
    }
}

impl BuildOptions<'_> {
    fn report(&self, share: f64) -> Result<()> {
        if (self.progress)(share) { Ok(()) } else { Err(Error::Canceled) }
    }
}

/// Collects rows into a scratch file, going over them once to count them.
fn collect_rows<I: Iterator<Item = u32>>(
    folder: &Path,
    rows: impl Fn() -> I,
) -> Result<MappedMut<u32>> {
    let mut list = MappedMut::scratch(folder, rows().count())?;
    list.iter_mut().zip(rows()).for_each(|(slot, row)| *slot = row);
    Ok(list)
}
