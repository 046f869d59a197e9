//! Keeps new and edited items in the space of the sequence model, which takes no graph.

use anyhow::Result;
use nextup_model::{Fields, Rows};

use super::spaces::{SpaceVector, SpaceView};
use super::{Overlay, SUPERSEDED};
use crate::generation::{SequenceModel, SpaceName};

impl Rows for SpaceView<'_> {
    fn vector(&self, row: u32) -> Option<&[f32]> {
        SpaceView::vector(*self, row)
    }

    /// The sequence model's tower reads vectors alone.
    fn fields(&self, _: u32) -> nextup_model::Result<Fields> {
        Ok(Fields::new())
    }
}

impl Overlay {
    pub fn sequence(&self) -> Option<(&SequenceModel, SpaceView<'_>)> {
        self.generation.sequence.as_ref().zip(self.space(SpaceName::Sequence))
    }

    /// What the sequence model makes of a history, of rows and their weights.
    pub fn sequence_query(
        &self,
        latest_first: impl Iterator<Item = (u32, f64)>,
    ) -> Option<Vec<f32>> {
        let (model, space) = self.sequence()?;
        model.tower.query(|row| space.vector(row), latest_first)
    }

    /// An item has its row of the model's table, or else a vector that follows from its content.
    pub(super) fn place_in_sequence(&mut self, row: u32) -> Result<()> {
        let generation = self.generation.clone();
        let Some(model) = &generation.sequence else { return Ok(()) };
        let own = self.item(row).ok().and_then(|item| {
            model.stored.item([&*item.id].into_iter().chain(item.aliases())).ok()?
        });
        let is_as_built =
            row < generation.items.rows() && (own.is_some() || !self.is(row, SUPERSEDED));
        let vector = own.or_else(|| model.vector_of_content(self.vector(row)?));
        let vector = match &vector {
            _ if is_as_built => SpaceVector::AsBuilt,
            Some(vector) => SpaceVector::Fresh(vector),
            None => SpaceVector::Absent,
        };
        // There is room for as many as the overlay has fresh vectors of content.
        self.set_vector(SpaceName::Sequence, row, vector).map(drop)
    }
}
