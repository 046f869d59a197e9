//! Scores candidates for a user: by the bundle's reranker if it has one, else by similarity.
//!
//! `bundle.toml` and messages call the reranker `ranker`.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::bundle::{GraphSpec, InputSource};
use crate::tower::{InputSources, TowerInput};
use crate::{Bundle, Error, Model, Result, Rows, UserEmbedding};

const DEFAULT_CANDIDATES: usize = 200;

/// One bad item fails in request after request, so ever fewer failures are logged.
static FAILURES: AtomicU64 = AtomicU64::new(0);

/// A graph that scores each candidate from the user's and the item's vectors and fields.
#[derive(Clone, Copy)]
pub struct Reranker<'a>(&'a GraphSpec);

impl Bundle {
    pub fn reranker(&self) -> Option<Reranker<'_>> {
        self.manifest().reranker.as_ref().map(Reranker)
    }
}

impl Model<'_> {
    /// The scores before scale and link. A row is left out if it needs a vector and has none, or
    /// if the reranker fails on it.
    pub fn raw_scores(
        &self,
        user: &UserEmbedding,
        items: &impl Rows,
        rows: &[u32],
    ) -> Result<Vec<(u32, f32)>> {
        let similarity = |&row: &u32| Some((row, user.similarity(items.vector(row)?)));
        match self.bundle.reranker() {
            Some(reranker) => reranker.scores(self, user, items, rows),
            None => Ok(rows.iter().filter_map(similarity).collect()),
        }
    }
}

impl Reranker<'_> {
    /// How many of the best for each query it is to see.
    pub fn candidates(self) -> usize {
        self.0.candidates.unwrap_or(DEFAULT_CANDIDATES)
    }

    fn scores(
        self,
        model: &Model,
        user: &UserEmbedding,
        items: &dyn Rows,
        rows: &[u32],
    ) -> Result<Vec<(u32, f32)>> {
        let graph = model.tower(|towers| &towers.reranker)?;
        let needs_vector = model.bundle.vector_space().has_vectors();
        let rows = Vec::from_iter(
            rows.iter().copied().filter(|&row| !needs_vector || items.vector(row).is_some()),
        );
        let (mut scores, mut failure) = (Vec::with_capacity(rows.len()), None);
        for batch in rows.chunks(graph.inputs_per_call()) {
            let inputs = batch.iter().map(|&row| self.input(model, user, items, row));
            for (&row, output) in batch.iter().zip(graph.run(inputs.collect::<Result<_>>()?)?) {
                match output {
                    Ok(numbers) => scores.push((row, numbers[0])),
                    Err(error) => _ = failure.get_or_insert((row, error)),
                }
            }
        }
        let Some((row, error)) = failure else { return Ok(scores) };
        let id = items.fields(row)?.remove("id").unwrap_or_default();
        if scores.is_empty() && user.user_features.has_context {
            return Err(Error::Request(format!(
                "with this context the ranker fails on every item: {error}"
            )));
        } else if scores.is_empty() && rows.len() > 1 {
            return Err(Error::Inference(format!(
                "the ranker fails on every item, such as {id}: {error}"
            )));
        } else if (FAILURES.fetch_add(1, Ordering::Relaxed) + 1).is_power_of_two() {
            tracing::warn!("the ranker gives no score for item {id}; check its fields: {error}");
        }
        Ok(scores)
    }

    fn input(
        self,
        model: &Model,
        user: &UserEmbedding,
        items: &dyn Rows,
        row: u32,
    ) -> Result<TowerInput> {
        let (item_vector, bias) =
            items.vector(row).and_then(|v| v.split_at_checked(model.dim)).unwrap_or_default();
        let fields = self.0.reads(InputSource::ItemField).then(|| items.fields(row)).transpose()?;
        let sources = InputSources {
            user_features: Some(&user.user_features),
            item: fields.as_ref(),
            item_vector,
            item_bias: bias.first().copied().unwrap_or(0.0),
            user_vector: user.queries.first().map_or(&[], Vec::as_slice),
            user_state: &user.state,
            ..InputSources::default()
        };
        Ok(sources.tower_input(self.0, Some(model.stored)))
    }
}
