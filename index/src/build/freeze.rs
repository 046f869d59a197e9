//! Builds each partition's graph with `hnsw_rs` and merges its bottom layer into the flat one.

use hnsw_rs::prelude::{Distance, Hnsw};
use rayon::prelude::*;

use super::space::Space;
use crate::Result;
use crate::graph::{self, DEGREE};

const EF_CONSTRUCTION: usize = 100;
const LAYERS: usize = 16;
/// Points of this layer and above, one in 256, are where searches start.
const ENTRY_LAYER: u8 = 2;
/// Points inserted between two reports of progress.
const STEP: usize = 512;

/// The points that `hnsw_rs` holds are row numbers, so it keeps no copy of any vector.
struct RowDistance<'a>(&'a Space<'a>);

impl Distance<u32> for RowDistance<'_> {
    #[inline]
    fn eval(&self, a: &[u32], b: &[u32]) -> f32 {
        self.0.between(a[0], b[0])
    }
}

/// Adds the graph of `rows` to `edges` and returns its entry points. `report` hears how many rows
/// are in. Doing it again, whole or after a part, does no harm.
pub fn merge_partition(
    space: &Space,
    rows: &[u32],
    edges: &mut [u32],
    report: impl Fn(usize) -> Result<()>,
) -> Result<Vec<u32>> {
    let hnsw = Hnsw::new(DEGREE / 2, rows.len(), LAYERS, EF_CONSTRUCTION, RowDistance(space));
    let insert = |&row: &u32| hnsw.insert_slice((&[row], row as usize));
    // Threads that all find the graph empty would each start a graph of their own.
    let (first, rest) = rows.split_at(rows.len().min(DEGREE));
    first.iter().for_each(insert);
    let mut inserted = first.len();
    for step in rest.chunks(STEP) {
        step.par_iter().for_each(insert);
        inserted += step.len();
        report(inserted)?;
    }
    let mut entries = Vec::new();
    for point in hnsw.get_point_indexation() {
        let row = point.get_origin_id() as u32;
        let layers = point.get_neighborhood_id();
        merge(space, edges, row, layers[0].iter().map(|neighbor| neighbor.d_id as u32));
        if point.get_point_id().0 >= ENTRY_LAYER {
            entries.push(row);
        }
    }
    Ok(entries)
}

/// Adds `more` to the edges that `row` has from other partitions. If they do not all fit, those
/// that lead in a new direction stay first, and then the shortest.
fn merge(space: &Space, edges: &mut [u32], row: u32, more: impl Iterator<Item = u32>) {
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
