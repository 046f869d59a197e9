//! The steps from a writer's vectors to a finished index, and the memory and disk that they take.

use serde::{Deserialize, Serialize};

use super::checkpoint::BuildCheckpoint;
use super::connect;
use super::duplicates::DistinctRows;
use super::inherit::InheritedGraph;
use super::options::BuildOptions;
use super::order::NodeOrder;
use super::partition::{self, Partition};
use super::passes::Passes;
use super::space::Space;
use super::writer::IndexWriter;
use crate::codes::{Codes, code_width};
use crate::files::{self, Header, Metric};
use crate::graph::DEGREE;
use crate::mapped::MappedMut;
use crate::signs::sign_width;
use crate::{Error, Index, MAX_DIM, NO_ROW, Result, graph_bytes};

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
    let by_row = dim * 4 + code_width(dim) + sign_width(dim) + 8;
    (rows * by_row as u64 + graph_bytes(rows, dim), rows * (code_width(dim) as u64 + 80))
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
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

impl IndexWriter {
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
        let (inherited, mut partitions) = match earlier
            .map(|index| InheritedGraph::of(folder, index, &distinct))
            .transpose()?
            .flatten()
        {
            Some((inherited, kept_and_new)) => (Some(inherited), kept_and_new),
            None => (None, self.partition(table, &distinct.rows, partition_capacity, options)?),
        };

        let order = NodeOrder::new(folder, table, self.dim, (nodes, rows), &mut partitions)?;
        let space = &Space::new(folder, order.codes(), nodes, self.dim, self.metric)?;
        let mut edges = match partitions_resumed {
            0 => self.file(files::EDGES, nodes * DEGREE)?.on_huge_pages().filled(NO_ROW),
            _ => MappedMut::reopen(&folder.join(files::EDGES), nodes * DEGREE)?.on_huge_pages(),
        };
        let mut entries = if let Some(inherited) = &inherited {
            inherited.link(folder, space, &mut edges, options)?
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
        self.write_signs(&quantizer)?;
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
            drift: inherited.as_ref().map_or(0, |inherited| inherited.drift),
            has_signs: sign_width(self.dim) > 0,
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
            partitions: if inherited.is_some() { 0 } else { partitions.len() },
            partitions_resumed,
            partition_capacity,
            nodes_inherited: inherited.map_or(0, |inherited| inherited.kept),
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
}
