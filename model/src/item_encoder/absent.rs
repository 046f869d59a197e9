//! For a bundle that is only a reranker, or is empty: items have no vectors.

use super::interface::{ItemContent, ItemEncoder, ItemInput};
use super::loaded::LoadedModel;
use crate::{Bundle, Limits, Result, Towers};

pub struct NoVectors;

impl ItemEncoder for NoVectors {
    fn input(&self, _: &dyn ItemContent) -> ItemInput {
        ItemInput::default()
    }

    fn describe(&self, _: u64) -> String {
        "no vectors for items".into()
    }

    fn load(
        &self,
        bundle: &Bundle,
        _: Option<usize>,
        limits: &Limits,
    ) -> Result<Box<dyn LoadedModel>> {
        Ok(Box::new(Towers::load(bundle, Some(0), limits)?))
    }
}
