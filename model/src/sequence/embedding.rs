//! Items' vectors: an own row plus a projection of the content, scaled to length 1.

use super::items::Items;
use super::kernels::{normalize, normalize_backward};
use super::matrix::{Matrix, add_product, add_transposed_product};
use super::weights::{WIDTH, Weights};

/// So many content vectors are copied side by side at a time.
pub const CONTENT_CHUNK: usize = 64;

/// Everything that decides a score.
#[derive(Clone, Copy)]
pub struct Network<'a> {
    pub items: &'a Items<'a>,
    /// By slot.
    pub own: &'a [[f32; WIDTH]],
    pub weights: &'a Weights,
}

/// The items of one batch, each once.
#[derive(Default)]
pub struct Embedding {
    /// In rising order.
    rows: Vec<u32>,
    /// `None` where no own row was added.
    slots: Vec<Option<usize>>,
    pub vectors: Matrix,
    lengths: Vec<f32>,
    content: Matrix,
}

impl Embedding {
    /// Of finished vectors, whose rows count from 0.
    pub fn of(finished: &[&[f32; WIDTH]]) -> Self {
        let mut vectors = Matrix::zeros(finished.len(), WIDTH);
        vectors.as_chunks_mut().0.iter_mut().zip(finished).for_each(|(to, &&from)| *to = from);
        Self { rows: (0..finished.len() as u32).collect(), vectors, ..Self::default() }
    }

    /// `drops_own_row` is asked for each item that also has content.
    pub fn forward(
        &mut self,
        network: Network,
        rows: impl Iterator<Item = u32>,
        drops_own_row: impl FnMut() -> bool,
    ) {
        self.add_up(network, rows, drops_own_row);
        normalize(&mut self.vectors, WIDTH, &mut self.lengths);
    }

    /// The vectors before they are scaled, as a bundle's table has them.
    pub fn add_up(
        &mut self,
        Network { items, own, weights }: Network,
        rows: impl Iterator<Item = u32>,
        mut drops_own_row: impl FnMut() -> bool,
    ) {
        self.rows.clear();
        self.rows.extend(rows);
        self.rows.sort_unstable();
        self.rows.dedup();
        self.vectors.reshape(self.rows.len(), WIDTH);
        self.slots.clear();
        for (&row, vector) in self.rows.iter().zip(self.vectors.chunks_exact_mut(WIDTH)) {
            let slot = items.slot(row).filter(|_| items.content(row).is_none() || !drops_own_row());
            vector.copy_from_slice(slot.map_or(&[0.0; WIDTH], |slot| &own[slot]));
            self.slots.push(slot);
        }
        let chunks = self.vectors.chunks_mut(CONTENT_CHUNK * WIDTH);
        for (rows, vectors) in self.rows.chunks(CONTENT_CHUNK).zip(chunks) {
            gather_content(items, rows, &mut self.content);
            add_product(vectors, &self.content, &weights.projection);
        }
    }

    /// Turns `slopes`, the gradient of `vectors`, into that of the own rows.
    pub fn backward(&mut self, items: &Items, slopes: &mut Matrix, gradient: &mut Weights) {
        normalize_backward(slopes, &self.vectors, WIDTH, &self.lengths);
        let chunks = slopes.chunks(CONTENT_CHUNK * WIDTH);
        for (rows, slopes) in self.rows.chunks(CONTENT_CHUNK).zip(chunks) {
            gather_content(items, rows, &mut self.content);
            add_transposed_product(&mut gradient.projection, &self.content, slopes);
        }
    }

    /// Where in `vectors` one of the batch's rows is.
    #[inline(always)]
    pub fn place(&self, row: u32) -> usize {
        self.rows.partition_point(|&other| other < row)
    }

    #[inline(always)]
    pub fn vector(&self, row: u32) -> &[f32] {
        self.vectors.row(self.place(row))
    }

    pub fn slots(&self) -> &[Option<usize>] {
        &self.slots
    }
}

fn gather_content(items: &Items, rows: &[u32], content: &mut Matrix) {
    content.reshape(rows.len(), items.data.content_width());
    for (at, &row) in rows.iter().enumerate() {
        match items.content(row) {
            Some(vector) => content.row_mut(at).copy_from_slice(vector),
            None => content.row_mut(at).fill(0.0),
        }
    }
}
