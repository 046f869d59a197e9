//! Keeps new and edited items in the space of the sequence model, which takes no graph.

use nextup_model::{Fields, Model, Rows, Towers};

use super::spaces::{SpaceVector, SpaceView};
use super::{Overlay, SUPERSEDED};
use crate::generation::SpaceName;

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
    pub fn sequence<'a>(
        &'a self,
        towers: Option<&'a Towers>,
    ) -> Option<(Model<'a>, SpaceView<'a>)> {
        Some((self.generation.sequence.as_ref()?.model(towers), self.space(SpaceName::Sequence)?))
    }

    /// An item has its row of the model's table, or else a vector that follows from its content.
    pub(super) fn place_in_sequence(&mut self, row: u32) {
        let generation = self.generation.clone();
        let Some(model) = &generation.sequence else { return };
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
        self.set_vector(SpaceName::Sequence, row, vector);
    }
}
