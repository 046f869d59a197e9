//! Adds the edges that no partition could see, by searching the graph around each node.

use rayon::prelude::*;

use super::freeze::merge;
use super::space::{Nearest, Space};
use crate::graph::{self, DEGREE};
use crate::walk::{Limits, Walker};

const EF: usize = 128;

/// `nodes` should lie near each other, so that their searches meet the same codes.
pub fn link_around(space: &Space, nodes: &[u32], edges: &mut [u32]) {
    for (&node, missing) in nodes.iter().zip(missing_neighbors(space, nodes, None, edges)) {
        merge(space, edges, node, missing.iter().copied());
        for neighbor in missing {
            if graph::neighbors(edges, neighbor).count() < DEGREE {
                merge(space, edges, neighbor, [node].into_iter());
            }
        }
    }
}

/// For nodes that have no edges to search from, and none that lead to them.
pub fn link_in(space: &Space, nodes: &[u32], entries: &[u32], edges: &mut [u32]) {
    for (&node, missing) in nodes.iter().zip(missing_neighbors(space, nodes, Some(entries), edges))
    {
        merge(space, edges, node, missing.iter().copied());
        missing.into_iter().for_each(|neighbor| merge(space, edges, neighbor, [node].into_iter()));
    }
}

/// Each search starts from `entries`, or else from its own node.
fn missing_neighbors(
    space: &Space,
    nodes: &[u32],
    entries: Option<&[u32]>,
    edges: &[u32],
) -> Vec<Vec<u32>> {
    let search = |walker: &mut Walker, node: &u32| {
        let target = Nearest { space, to: space.point(*node) };
        let start = entries.unwrap_or(std::slice::from_ref(node));
        let near = walker.walk(edges, start, &target, Limits::of_beam(EF)).unwrap_or_default();
        uncovered(space, edges, *node, near.iter().map(|hit| (-hit.score, hit.row)))
    };
    nodes.par_iter().with_min_len(16).map_init(Walker::default, search).collect()
}

/// Those of `near` that lie in directions that no shorter edge of `node` leads in. It has their
/// distances, the shortest first.
pub fn uncovered(
    space: &Space,
    edges: &[u32],
    node: u32,
    near: impl Iterator<Item = (f32, u32)>,
) -> Vec<u32> {
    let mut kept: Vec<_> =
        graph::neighbors(edges, node).map(|n| (space.between(node, n), n)).collect();
    let existing = kept.len();
    for (distance, other) in near.filter(|&(_, other)| other != node) {
        let covers = |&(nearer, neighbor): &(f32, u32)| {
            nearer <= distance && space.between(neighbor, other) <= distance
        };
        if kept.len() < DEGREE.max(existing + 2)
            && kept.iter().all(|&(_, n)| n != other)
            && !kept.iter().any(covers)
        {
            kept.push((distance, other));
        }
    }
    kept[existing..].iter().map(|&(_, neighbor)| neighbor).collect()
}
