//! Numbers the nodes partition by partition.
//!
//! In the order of the rows, a search's neighbors lie all over the files, and at a million rows
//! most of its time goes to misses in the page tables. In this order they lie together.

use std::path::Path;

use super::partition::Partition;
use crate::codes::{Codes, code_width};

use crate::mapped::{MappedMut, row_of_mut};
use crate::{NO_ROW, Result};

pub struct NodeOrder {
    dim: usize,
    /// These are all by node.
    pub rows: MappedMut<u32>,
    codes: MappedMut<i8>,
    scales: MappedMut<f32>,
}

impl NodeOrder {
    /// Replaces the rows in `partitions`, `nodes` different ones of `rows`, with their numbers.
    pub fn new(
        folder: &Path,
        codes: Codes,
        dim: usize,
        (nodes, rows): (usize, usize),
        partitions: &mut [Partition],
    ) -> Result<Self> {
        let width = code_width(dim);
        let mut order = Self {
            dim,
            rows: MappedMut::scratch(folder, nodes)?,
            codes: MappedMut::scratch(folder, nodes * width)?.on_huge_pages(),
            scales: MappedMut::scratch(folder, nodes)?,
        };
        let (mut node_of, mut count) = (MappedMut::scratch(folder, rows)?.filled(NO_ROW), 0);
        for member in partitions.iter_mut().flat_map(|members| members.iter_mut()) {
            let (row, node) = (*member, &mut node_of[*member as usize]);
            if *node == NO_ROW {
                (order.rows[count as usize], order.scales[count as usize]) =
                    (row, codes.scale(row));
                row_of_mut(&mut order.codes, width, count).copy_from_slice(codes.code(row));
                *node = count;
                count += 1;
            }
            *member = *node;
        }
        Ok(order)
    }

    pub fn codes(&self) -> Codes<'_> {
        Codes::new(&self.codes, &self.scales, self.dim)
    }
}
