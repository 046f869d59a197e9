//! What a user encoder makes of a user and a history.

use crate::UserFeatures;

#[derive(Clone)]
pub struct UserEmbedding {
    /// Under cosine their length is 1. A bundle with only a reranker has none.
    pub queries: Vec<Vec<f32>>,
    pub(crate) bias: f32,
    /// The user tower's second output, for the reranker.
    pub(crate) state: Vec<f32>,
    pub(crate) user_features: UserFeatures,
}

impl UserEmbedding {
    /// The best query's inner product, and the biases.
    pub fn similarity(&self, vector: &[f32]) -> f32 {
        let score = |query: &Vec<f32>| {
            let product: f32 = query.iter().zip(vector).map(|(q, x)| q * x).sum();
            product + vector.get(query.len()).unwrap_or(&0.0)
        };
        self.queries.iter().map(score).fold(f32::MIN, f32::max) + self.bias
    }
}
