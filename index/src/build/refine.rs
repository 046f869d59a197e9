//! Adds the edges that no partition could see, by searching the merged graph around each node.

use rayon::prelude::*;

use super::freeze::merge;
use super::space::{Nearest, Space};
use crate::graph::{self, DEGREE};
use crate::walk::Walker;

const EF: usize = 128;

/// `rows` should lie near each other, so that their searches meet the same codes.
pub fn link_around(space: &Space, rows: &[u32], edges: &mut [u32]) {
    let share = rows.len().div_ceil(rayon::current_num_threads()).max(1);
    let search = |rows: &[u32]| {
        let mut walker = Walker::new(space.rows());
        Vec::from_iter(rows.iter().map(|&row| missing_neighbors(space, edges, row, &mut walker)))
    };
    let found: Vec<_> = rows.par_chunks(share).flat_map_iter(search).collect();
    for (&row, missing) in rows.iter().zip(found) {
        merge(space, edges, row, missing.iter().copied());
        for neighbor in missing {
            if graph::neighbors(edges, neighbor).count() < DEGREE {
                merge(space, edges, neighbor, [row].into_iter());
            }
        }
    }
}

/// Near rows in directions that no shorter edge of `row` leads in.
fn missing_neighbors(space: &Space, edges: &[u32], row: u32, walker: &mut Walker) -> Vec<u32> {
    let goal = Nearest { space, to: space.point(row) };
    let near = walker.walk(edges, &[row], &goal, EF, usize::MAX).unwrap_or_default();
    let mut kept: Vec<_> =
        graph::neighbors(edges, row).map(|n| (space.between(row, n), n)).collect();
    let existing = kept.len();
    for hit in near.iter().filter(|hit| hit.row != row) {
        let distance = -hit.score;
        let covers = |&(nearer, neighbor): &(f32, u32)| {
            nearer <= distance && space.between(neighbor, hit.row) <= distance
        };
        if kept.len() < DEGREE.max(existing + 2)
            && kept.iter().all(|&(_, n)| n != hit.row)
            && !kept.iter().any(covers)
        {
            kept.push((distance, hit.row));
        }
    }
    kept[existing..].iter().map(|&(_, neighbor)| neighbor).collect()
}
