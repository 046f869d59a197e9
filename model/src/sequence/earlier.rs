//! Starts from the weights of an earlier run.

use super::items::Items;
use super::kernels::add_scaled;
use super::matrix::{Matrix, add_product};
use super::optimizer::State;
use super::tensors::TensorFile;
use super::weights::{WIDTH, Weights};
use crate::{Bundle, Result};

/// An inherited row starts with this much of squared gradients for each of its events, so that it
/// moves more slowly than a new one.
const SQUARES_OF_AN_EVENT: f32 = 100.0;

pub struct Earlier<'a> {
    pub bundle: &'a Bundle,
    /// Today's row for an id of the bundle's item table.
    pub row_of: &'a dyn Fn(&str) -> Option<u32>,
    /// Whether content vectors still have the width and the meaning that they had.
    pub same_content: bool,
}

impl Earlier<'_> {
    /// Every item of the earlier table gets the vector that it had there, whatever has become of
    /// its content: its own row makes up the difference.
    pub(super) fn load(self, items: &Items, state: &mut State) -> Result<()> {
        let Self { bundle, row_of, same_content } = self;
        let mut weights = Weights::zeros(if same_content { items.data.content_width() } else { 0 });
        TensorFile::of_weights(bundle)?.read_into("", &mut weights)?;
        if !same_content {
            weights.projection.clone_from(&state.weights.projection);
        }
        let mut projected = Matrix::default();
        bundle.for_each_item_vector(WIDTH, |id, vector| {
            let Some((row, slot)) = row_of(id).and_then(|row| Some((row, items.slot(row)?))) else {
                return;
            };
            projected.reset(1, WIDTH);
            if let Some(content) = items.content(row) {
                add_product(&mut projected, content, &weights.projection);
            }
            state.own.vectors[slot].copy_from_slice(vector);
            add_scaled(&mut state.own.vectors[slot], &projected, -1.0);
            state.own.squares[slot] =
                SQUARES_OF_AN_EVENT * items.root_of_count(slot).powi(2) as f32;
        })?;
        state.average.clone_from(&weights);
        state.weights = weights;
        Ok(())
    }
}
