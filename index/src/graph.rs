//! The frozen graph: a fixed number of edge slots a row, filled from the front.

use crate::NO_ROW;
use crate::mapped::{row_of, row_of_mut};

/// Two cache lines a row.
pub const DEGREE: usize = 32;

#[inline]
pub fn slots(edges: &[u32], row: u32) -> &[u32] {
    row_of(edges, DEGREE, row)
}

#[inline]
pub fn neighbors(edges: &[u32], row: u32) -> impl Iterator<Item = u32> {
    slots(edges, row).iter().copied().take_while(|&neighbor| neighbor != NO_ROW)
}

pub fn set_neighbors(edges: &mut [u32], row: u32, neighbors: &[u32]) {
    for (at, slot) in row_of_mut(edges, DEGREE, row).iter_mut().enumerate() {
        *slot = neighbors.get(at).copied().unwrap_or(NO_ROW);
    }
}

/// `row` and the later rows that have the same vector. Only the first of them is in the graph.
#[inline]
pub fn with_duplicates(duplicates: &[u32], row: u32) -> impl Iterator<Item = u32> {
    // Requiring a later row ends the chain at `NO_ROW`, and on a cycle in a damaged file.
    std::iter::successors(Some(row), |&row| {
        duplicates
            .get(row as usize)
            .copied()
            .filter(|&next| next > row && (next as usize) < duplicates.len())
    })
}
