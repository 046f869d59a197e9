//! Takes over an earlier index's graph, so that a small change makes a small build.
//!
//! Nodes are recognised by their vectors, whatever rows they have now. The gaps that the others
//! leave are closed, and new nodes are linked in by searching.

use std::path::Path;

use rand::prelude::*;
use rayon::prelude::*;

use super::duplicates::DistinctRows;
use super::freeze::{merge, rows_per_entry};
use super::options::BuildOptions;
use super::partition::Partition;
use super::refine;
use super::row_list::collect_rows;
use super::space::Space;
use crate::graph::{self, DEGREE};
use crate::mapped::MappedMut;
use crate::{Index, NO_ROW, Result};

/// Once one node in so many has come or gone since the graph was built whole, it is built anew.
const NODES_PER_CHANGE: usize = 5;
/// Nodes that are linked in together cannot find each other until the second pass.
const NEW_NODES_PER_STEP: usize = 64;
const REPAIRED_PER_STEP: usize = 4096;

pub struct InheritedGraph<'a> {
    earlier: &'a Index,
    /// By earlier node: its node now, or `NO_ROW`.
    successors: MappedMut<u32>,
    pub kept: usize,
    /// The nodes that have come or gone since the graph was last built whole.
    pub drift: usize,
}

impl<'a> InheritedGraph<'a> {
    /// Also returns the rows of the kept and of the new nodes, in the order in which they must be
    /// numbered. `None` if too much has changed.
    pub fn of(
        folder: &Path,
        earlier: &'a Index,
        distinct: &DistinctRows,
    ) -> Result<Option<(Self, Vec<Partition>)>> {
        let mut successors = MappedMut::<u32>::scratch(folder, earlier.nodes.len())?;
        successors.par_iter_mut().zip(&*earlier.nodes).for_each(|(row, node)| {
            let found = earlier.vector(node.row).and_then(|vector| distinct.row_with(vector));
            *row = found.unwrap_or(NO_ROW);
        });
        let rows = distinct.rows.last().map_or(0, |&last| last as usize + 1);
        let mut is_kept = MappedMut::<u8>::scratch(folder, rows)?;
        for row in successors.iter_mut().filter(|row| **row != NO_ROW) {
            if std::mem::replace(&mut is_kept[*row as usize], 1) == 1 {
                *row = NO_ROW;
            }
        }
        let kept = collect_rows(folder, || successors.iter().copied().filter(|&r| r != NO_ROW))?;
        let is_new = |row: &u32| is_kept[*row as usize] == 0;
        let mut new = collect_rows(folder, || distinct.rows.iter().copied().filter(is_new))?;
        let drift = earlier.header.drift + new.len() + successors.len() - kept.len();
        if drift.saturating_mul(NODES_PER_CHANGE) >= distinct.rows.len() {
            return Ok(None);
        }
        new.shuffle(&mut StdRng::seed_from_u64(0));
        let numbered = successors.iter_mut().filter(|row| **row != NO_ROW).zip(0..);
        numbered.for_each(|(successor, node)| *successor = node);
        Ok(Some((Self { earlier, successors, kept: kept.len(), drift }, vec![kept, new])))
    }

    /// Fills `edges`, which has none, and returns the entry points.
    pub fn link(
        &self,
        folder: &Path,
        space: &Space,
        edges: &mut [u32],
        options: &BuildOptions,
    ) -> Result<Vec<u32>> {
        for (before, node) in self.kept_nodes() {
            graph::set_neighbors(edges, node, &Vec::from_iter(self.kept_neighbors(before)));
        }
        let has_gap = |&before: &u32| self.lost_neighbors(before).next().is_some();
        let gaps =
            collect_rows(folder, || self.kept_nodes().map(|(before, _)| before).filter(has_gap))?;
        for step in gaps.chunks(REPAIRED_PER_STEP) {
            self.repair_edges(space, step, edges);
            options.report(0.1)?;
        }

        let mut entries =
            Vec::from_iter(self.earlier.entries.iter().filter_map(|&e| self.successor(e)));
        entries.extend(entries.is_empty().then_some(0));
        let new = self.kept as u32..space.rows() as u32;
        // What is left around these is too little to repair their edges from.
        let is_cut_off = |&&before: &&u32| {
            self.lost_neighbors(before).count() > self.kept_neighbors(before).count()
        };
        let cut_off =
            || gaps.iter().filter(is_cut_off).filter_map(|&before| self.successor(before));
        let loose = collect_rows(folder, || cut_off().chain(new.clone()))?;
        let share = |step: usize| 0.4 * (step * NEW_NODES_PER_STEP) as f64 / loose.len() as f64;
        for (step, nodes) in loose.chunks(NEW_NODES_PER_STEP).enumerate() {
            refine::link_in(space, nodes, &entries, edges);
            options.report(0.2 + share(step))?;
        }
        for (step, nodes) in loose.chunks(NEW_NODES_PER_STEP).enumerate() {
            refine::link_around(space, nodes, edges);
            options.report(0.6 + share(step))?;
        }
        // By chance, so that many small builds add no more of them than one large build.
        let mut rng = StdRng::seed_from_u64(self.drift as u64);
        let every = rows_per_entry(space.rows());
        entries.extend(new.filter(|_| rng.random_range(0..every) == 0));
        Ok(entries)
    }

    /// Gives each of these earlier nodes edges to where its lost neighbors led.
    fn repair_edges(&self, space: &Space, nodes: &[u32], edges: &mut [u32]) {
        let bridges = nodes.par_iter().map(|&before| {
            let node = self.successors[before as usize];
            let beyond = self.lost_neighbors(before).flat_map(|lost| self.kept_neighbors(lost));
            let mut near = Vec::from_iter(beyond.map(|other| (space.between(node, other), other)));
            near.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            (node, refine::uncovered(space, edges, node, near.into_iter().take(2 * DEGREE)))
        });
        for (node, more) in bridges.collect::<Vec<_>>() {
            merge(space, edges, node, more.into_iter());
        }
    }

    fn successor(&self, before: u32) -> Option<u32> {
        self.successors.get(before as usize).copied().filter(|&node| node != NO_ROW)
    }

    fn kept_nodes(&self) -> impl Iterator<Item = (u32, u32)> {
        (0..self.successors.len() as u32)
            .filter_map(|before| Some((before, self.successor(before)?)))
    }

    fn kept_neighbors(&self, before: u32) -> impl Iterator<Item = u32> {
        graph::neighbors(&self.earlier.edges, before).filter_map(|other| self.successor(other))
    }

    fn lost_neighbors(&self, before: u32) -> impl Iterator<Item = u32> {
        graph::neighbors(&self.earlier.edges, before)
            .filter(|&other| self.successor(other).is_none())
    }
}
