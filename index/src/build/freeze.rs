//! Builds a partition's graph with `hnsw_rs` and merges its layers into the flat one.

use hnsw_rs::prelude::{Distance, Hnsw};
use parking_lot::Mutex;
use rayon::prelude::*;

use super::space::{PartitionCodes, PartitionPoint, Space};
use crate::Result;
use crate::graph::{self, DEGREE};

/// The bottom layer gets twice this: half of a row's slots. Other partitions and the refining pass
/// fill the rest.
const M: usize = DEGREE / 4;
/// It must be well above `2 * M`, or `hnsw_rs` keeps the nearest without regard to direction.
const EF_CONSTRUCTION: usize = 48;
const LAYERS: usize = 16;
/// Searches start from the points of layer 2 and up, one in 64. Each search scores them all, so
/// from this many rows on it is layer 3, one in 512.
const MANY_ROWS: usize = 100_000;
/// Points inserted between two reports of progress.
const STEP: usize = 512;

fn entry_layer(rows: usize) -> u8 {
    2 + u8::from(rows >= MANY_ROWS)
}

pub fn rows_per_entry(rows: usize) -> usize {
    M.pow(entry_layer(rows).into())
}

/// The points that `hnsw_rs` holds are positions in one table of codes, not vectors.
struct MemberDistance<'a>(&'a PartitionCodes<'a>);

impl Distance<PartitionPoint> for MemberDistance<'_> {
    #[inline]
    fn eval(&self, a: &[PartitionPoint], b: &[PartitionPoint]) -> f32 {
        self.0.between(a[0], b[0])
    }
}

/// Adds the graph of `rows` to `edges` and returns its entry points. `report` is told how many more
/// rows are in. Doing it again, whole or after a part, does no harm.
pub fn merge_partition(
    space: &Space,
    rows: &[u32],
    edges: &Mutex<&mut [u32]>,
    report: impl Fn(usize) -> Result<()>,
) -> Result<Vec<u32>> {
    let gathered = space.gather(rows);
    let hnsw = Hnsw::new(M, rows.len(), LAYERS, EF_CONSTRUCTION, MemberDistance(&gathered));
    let insert =
        |at: usize| hnsw.insert_slice((&[gathered.member(at, rows[at])], rows[at] as usize));
    // Threads that all find the graph empty would each start a graph of their own.
    let first = rows.len().min(DEGREE);
    (0..first).for_each(insert);
    report(first)?;
    for start in (first..rows.len()).step_by(STEP) {
        let step = start..rows.len().min(start + STEP);
        step.clone().into_par_iter().for_each(insert);
        report(step.len())?;
    }
    let (mut edges, mut entries) = (edges.lock(), Vec::new());
    for point in hnsw.get_point_indexation() {
        let row = point.get_origin_id() as u32;
        let (top, layers) = (point.get_point_id().0, point.get_neighborhood_id());
        // The upper layers hold the long edges, between clusters.
        let neighbors = layers.iter().take(usize::from(top) + 1).flatten();
        merge(space, &mut edges, row, neighbors.map(|neighbor| neighbor.d_id as u32));
        if top >= entry_layer(space.rows()) {
            entries.push(row);
        }
    }
    Ok(entries)
}

/// Adds `more` to the edges that `row` has from other partitions. If they do not all fit, those
/// that lead in a new direction stay first, and then the shortest.
pub fn merge(space: &Space, edges: &mut [u32], row: u32, more: impl Iterator<Item = u32>) {
    let mut all: Vec<u32> = graph::neighbors(edges, row).collect();
    for neighbor in more {
        if neighbor != row && !all.contains(&neighbor) {
            all.push(neighbor);
        }
    }
    if all.len() > DEGREE {
        let mut by_distance: Vec<_> = all.drain(..).map(|n| (space.between(row, n), n)).collect();
        by_distance.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut shadowed = Vec::new();
        for (distance, neighbor) in by_distance {
            if all.iter().any(|&kept| space.between(kept, neighbor) < distance) {
                shadowed.push(neighbor);
            } else {
                all.push(neighbor);
            }
        }
        all.extend(shadowed);
    }
    graph::set_neighbors(edges, row, &all);
}
