//! Makes every node reachable from the entry points.
//!
//! `hnsw_rs` drops a node's farthest edge when it gets one too many, which leaves outliers with no
//! edge that leads to them.

use std::path::Path;

use super::options::BuildOptions;
use super::space::{Nearest, Space};
use crate::Result;
use crate::graph::{self, DEGREE};
use crate::mapped::MappedMut;
use crate::walk::{Limits, Walker};

const EF: usize = 64;

pub fn link_unreached(
    folder: &Path,
    space: &Space,
    entries: &[u32],
    edges: &mut [u32],
    options: &BuildOptions,
) -> Result<()> {
    let mut reach = Reachability {
        reached: MappedMut::scratch(folder, space.rows())?,
        stack: MappedMut::scratch(folder, space.rows())?,
    };
    entries.iter().for_each(|&entry| reach.spread_from(entry, edges));

    let mut walker = Walker::default();
    for node in 0..space.rows() as u32 {
        if reach.reached[node as usize] != 0 {
            continue;
        }
        options.report(1.0)?;
        // A walk from the entry points meets reached nodes only.
        let target = Nearest { space, to: space.point(node) };
        let near = walker.walk(edges, entries, &target, Limits::of_beam(EF)).unwrap_or_default();
        let with_room = near.iter().find(|hit| graph::neighbors(edges, hit.row).count() < DEGREE);
        if let Some(host) = with_room.or(near.first()) {
            // The edge that is replaced is rerouted through the node, so nothing is cut off. The
            // node's own edges can go: nothing was reached through them yet.
            if let Some(displaced) = add_edge(edges, host.row, node) {
                add_edge(edges, node, displaced);
            }
            reach.spread_from(node, edges);
        }
    }
    Ok(())
}

/// Adds an edge, in place of the last one if there is no room, and returns where that one led.
fn add_edge(edges: &mut [u32], from: u32, to: u32) -> Option<u32> {
    let mut neighbors: Vec<u32> = graph::neighbors(edges, from).collect();
    if neighbors.contains(&to) {
        return None;
    }
    let displaced = neighbors.get(DEGREE - 1).copied();
    neighbors.truncate(DEGREE - 1);
    neighbors.push(to);
    graph::set_neighbors(edges, from, &neighbors);
    displaced
}

struct Reachability {
    reached: MappedMut<u8>,
    stack: MappedMut<u32>,
}

impl Reachability {
    fn spread_from(&mut self, start: u32, edges: &[u32]) {
        self.reached[start as usize] = 1;
        self.stack[0] = start;
        let mut depth = 1;
        while depth > 0 {
            depth -= 1;
            for neighbor in graph::neighbors(edges, self.stack[depth]) {
                if std::mem::replace(&mut self.reached[neighbor as usize], 1) == 0 {
                    self.stack[depth] = neighbor;
                    depth += 1;
                }
            }
        }
    }
}
