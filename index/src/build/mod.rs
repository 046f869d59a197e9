//! Builds an index in a stated number of bytes.
//!
//! Whatever has an element for every row is a mapped file. The heap holds only the graphs of the
//! partitions being built, so the bytes allowed decide their size, not whether the build works.

mod checkpoint;
mod connect;
mod freeze;
mod order;
mod partition;
mod passes;
mod refine;
mod space;

use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use self::checkpoint::Checkpoint;
use self::order::Order;
use self::passes::Passes;
use self::space::Space;
use crate::codes::{ABSENT, Codes, Quantizer, code_width};
use crate::files::{self, Header, Metric};
use crate::graph::DEGREE;
use crate::mapped::{MappedMut, row_of, row_of_mut};
use crate::{Error, MAX_DIM, NO_ROW, Result, Whitening, row_table};

/// The heap that `hnsw_rs` takes for a point with every edge slot used. tests/memory.rs checks it.
const BYTES_PER_POINT: u64 = 2000;
/// Centroids, samples and the working memory of the threads.
const FIXED_BYTES: u64 = 4 << 20;
/// The graph by node, beside the checkpoint that says how far it has come.
const UNFINISHED_EDGES: &str = "unfinished.u32";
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
    let walked = (code_width(dim) + (DEGREE + 2) * 4) as u64;
    (rows * (walked + dim as u64 * 4), rows * (walked + 64))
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
        self.vectors.par_chunks_mut(self.dim).try_for_each(|vector| whitening.apply(vector))
    }

    /// Quantises the vectors, builds the graph and writes the header.
    pub fn finish(mut self, options: &BuildOptions) -> Result<BuildReport> {
        let (needed, allowed) = (minimum_build_bytes(), options.memory_bytes);
        if allowed < needed {
            return Err(Error::TooLittleMemory { needed, allowed });
        }
        let points = (allowed - FIXED_BYTES) / bytes_per_point(self.dim);
        let capacity = points.min(LARGEST_PARTITION);
        let mut checkpoint = Checkpoint::load(&self.folder, capacity as usize);
        let Checkpoint { partition_capacity, merged_partitions: partitions_resumed, .. } =
            checkpoint;
        checkpoint.save(&self.folder)?;
        let rows = self.rows() as usize;

        let (quantizer, codes) = self.quantize(options)?;
        let nodes = self.link_twins()?;
        let table = Codes::new(&codes, &self.scales, self.dim);
        let space = Space::new(&self.folder, table, rows, self.dim, self.metric)?;
        let mut partitions =
            partition::split(&self.folder, &space, &nodes, partition_capacity, options)?;
        if self.metric == Metric::Dot && partitions.len() > 1 {
            partitions.push(partition::longest(&self.folder, &space, &nodes, partition_capacity)?);
        }

        let folder = &self.folder;
        let order = Order::new(folder, table, self.dim, (nodes.len(), rows), &mut partitions)?;
        let space = &Space::new(folder, order.codes(), nodes.len(), self.dim, self.metric)?;
        let mut graph = match partitions_resumed {
            0 => self.file(UNFINISHED_EDGES, nodes.len() * DEGREE)?.filled(NO_ROW),
            _ => MappedMut::reopen(&folder.join(UNFINISHED_EDGES), nodes.len() * DEGREE)?,
        };
        let mut passes = Passes {
            folder,
            space,
            partitions: &partitions,
            edges: &mut graph,
            checkpoint: &mut checkpoint,
            options,
        };
        passes.merge(points as usize)?;
        passes.refine()?;
        let mut entries = checkpoint.entries;
        entries.extend((entries.is_empty() && !nodes.is_empty()).then_some(0));
        entries.sort_unstable();
        entries.dedup();
        connect::link_unreached(folder, space, &entries, &mut graph, options)?;

        let mut edges = self.file(files::EDGES, rows * DEGREE)?.filled(NO_ROW);
        order.copy_by_row(&graph, &mut edges);
        let mut entry_file = self.file(files::ENTRIES, entries.len())?;
        entry_file.iter_mut().zip(&entries).for_each(|(row, &node)| *row = order.row(node));
        entry_file.sort_unstable();
        let header = Header {
            format: files::FORMAT,
            metric: self.metric,
            dim: self.dim,
            rows: self.rows(),
            vectors: self.rows_with_vector(),
            entries: entries.len(),
            quantizer,
        };
        entry_file.finish()?;
        edges.finish()?;
        codes.finish()?;
        self.scales.finish()?;
        self.vectors.finish()?;
        header.write(&self.folder)?;
        Checkpoint::remove(&self.folder)?;
        fs::remove_file(self.folder.join(UNFINISHED_EDGES)).map_err(Error::io(&self.folder))?;
        Ok(BuildReport { partitions: partitions.len(), partitions_resumed, partition_capacity })
    }

    fn quantize(&mut self, options: &BuildOptions) -> Result<(Quantizer, MappedMut<i8>)> {
        let mut sums = vec![0.0; self.dim];
        for row in self.present() {
            sums.iter_mut().zip(self.vector(row)).for_each(|(sum, &x)| *sum += f64::from(x));
        }
        let count = f64::from(self.rows_with_vector().max(1));
        let mut quantizer = Quantizer::new(sums.iter().map(|sum| (sum / count) as f32).collect());

        let width = code_width(self.dim);
        let mut codes = self.file(files::CODES, self.rows() as usize * width)?;
        for row in 0..self.rows() {
            if self.has(row) {
                let code = row_of_mut(&mut codes, width, row);
                self.scales[row as usize] = quantizer.encode(self.vector(row), code);
            }
            if row % 4096 == 0 {
                options.report(0.0)?;
            }
        }
        Ok((quantizer, codes))
    }

    /// Chains rows that have the same vector, and returns the first row of each chain: the nodes
    /// of the graph. Left in the graph, copies would fill each other's edges and every beam.
    fn link_twins(&self) -> Result<MappedMut<u32>> {
        let rows = self.rows() as usize;
        let mut twins = self.file(files::TWINS, rows)?.filled(NO_ROW);
        let mut firsts = MappedMut::scratch(&self.folder, row_table::slots_for(rows))?;
        let mut last_of = MappedMut::scratch(&self.folder, rows)?.filled(NO_ROW);
        for row in self.present() {
            let vector = self.vector(row);
            let hash = xxh3_64(bytemuck::cast_slice(vector));
            let first = row_table::insert(&mut firsts, hash, row, |r| self.vector(r) == vector);
            let previous = std::mem::replace(&mut last_of[first.unwrap_or(row) as usize], row);
            if previous != NO_ROW {
                twins[previous as usize] = row;
            }
        }
        twins.finish()?;
        collect_rows(&self.folder, || self.present().filter(|&r| last_of[r as usize] != NO_ROW))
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
