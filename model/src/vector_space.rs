//! How a model's vectors are laid out in an index.

use crate::{Bundle, ScoreKind};

/// One set of item vectors, with the queries that search it.
#[derive(Clone, Copy, Debug)]
pub struct VectorSpace {
    pub score: ScoreKind,
    /// Whitening would change a trained model's scores, and the lengths that `dot` relies on.
    pub may_be_whitened: bool,
    layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layout {
    /// The bundle is only a reranker, or is empty. Its index has one column, and no vectors.
    Empty,
    Plain,
    /// An item's bias is one more column, against a constant 1 in the query.
    WithBias,
}

impl Bundle {
    pub fn vector_space(&self) -> VectorSpace {
        let (encoder, score) = (self.item_encoder(), self.score());
        let layout = match encoder.table() {
            Some(table) if table.bias.is_some() => Layout::WithBias,
            None if !encoder.computes_vectors() => Layout::Empty,
            _ => Layout::Plain,
        };
        let may_be_whitened = encoder.text_settings().is_some()
            && score == ScoreKind::Cosine
            && self.user_encoder().is_none();
        VectorSpace { score, may_be_whitened, layout }
    }
}

impl VectorSpace {
    pub fn has_vectors(self) -> bool {
        self.layout != Layout::Empty
    }

    /// How many of so many items should have a vector.
    pub fn expected_vectors(self, items: u32) -> u32 {
        if self.has_vectors() { items } else { 0 }
    }

    /// The width of the index, for a model whose vectors are `dim` wide.
    pub fn index_dim(self, dim: usize) -> usize {
        dim + self.extra_columns()
    }

    /// The inverse of [`VectorSpace::index_dim`].
    pub fn model_dim(self, index_dim: usize) -> usize {
        index_dim - self.extra_columns()
    }

    /// One of the model's queries, as the index takes it.
    pub fn index_query(self, query: &[f32]) -> Vec<f32> {
        query.iter().copied().chain((self.layout == Layout::WithBias).then_some(1.0)).collect()
    }

    fn extra_columns(self) -> usize {
        usize::from(self.layout != Layout::Plain)
    }
}
