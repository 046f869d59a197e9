//! From a visitor and a history to query vectors, by whichever user tower the bundle has.

use super::history::{WeightedRow, standing};
use super::{Model, Rows, UserFeatures, als};
use crate::bundle::{GraphSpec, InputSource, UserTower};
use crate::pooling::normalize;
use crate::tower::{HistoryStep, InputSources, TowerInput};
use crate::{Fields, Result, ScoreKind};

/// In the mean, what an item weighs beside the one after it, and how many can still matter.
const RECENCY: f64 = 0.5;
const MEAN_EVENTS: usize = 64;
/// A step without its numbers, and the few fields that it holds.
const STEP_BYTES: usize = 512;

#[derive(Clone)]
pub struct UserEmbedding {
    /// Under cosine their length is 1. A bundle with only a ranker has none.
    pub queries: Vec<Vec<f32>>,
    bias: f32,
    pub(super) state: Vec<f32>,
    pub(super) user_features: UserFeatures,
}

/// A taste that needs nothing more from the items.
pub struct PendingEmbedding(Pending);

enum Pending {
    Known(Option<UserEmbedding>),
    ForGraph(TowerInput, UserFeatures),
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

impl Model<'_> {
    /// The most heap that working out a taste takes, for a history of so many events.
    pub fn user_embedding_bytes(&self, events: usize) -> u64 {
        let bytes = match (&self.bundle.manifest().user, self.tower(|towers| &towers.user)) {
            (UserTower::Als(_), _) => als::working_bytes(self.dim, events),
            (UserTower::Onnx(spec), Ok(tower)) => {
                let steps = spec.history.map_or(0, |history| history.length).min(events);
                2 * tower.example_bytes(steps) + steps * STEP_BYTES
            }
            _ => 0,
        };
        (bytes + self.dim * 32) as u64
    }

    /// The first half of working out a taste: all that reads `items`.
    pub fn prepare(
        &self,
        user_features: UserFeatures,
        items: &impl Rows,
        latest_first: impl Iterator<Item = WeightedRow>,
    ) -> Result<PendingEmbedding> {
        let tower = &self.bundle.manifest().user;
        let reads_tokens = matches!(tower, UserTower::Onnx(spec) if spec.tokens.is_some());
        let events = latest_first.filter(|&(row, _)| reads_tokens || items.vector(row).is_some());
        let stored = || user_features.user.map_or(Ok(None), |user| self.stored.user(user));
        let numbers = match tower {
            _ if self.bundle.item().is_none() => Some(Vec::new()),
            UserTower::Onnx(spec) => return self.prepare_graph(spec, user_features, items, events),
            UserTower::Als(spec) => match als::fold_in(self, spec, items, events)? {
                None => stored()?,
                folded => folded,
            },
            UserTower::Mean {} | UserTower::Table(_) => {
                stored()?.or_else(|| self.mean(items, events))
            }
        };
        Ok(PendingEmbedding(Pending::Known(numbers.map(|numbers| {
            let (query, bias) = numbers.split_at(self.dim);
            UserEmbedding {
                bias: bias.first().copied().unwrap_or(0.0),
                user_features,
                ..self.embedding_of(query)
            }
        }))))
    }

    /// The second half, which may wait for a graph. `None` if there is nothing to go on.
    pub fn user_embedding(&self, prepared: PendingEmbedding) -> Result<Option<UserEmbedding>> {
        let (example, user_features) = match prepared.0 {
            Pending::Known(user_embedding) => return Ok(user_embedding),
            Pending::ForGraph(example, user_features) => (example, user_features),
        };
        let tower = self.tower(|towers| &towers.user)?;
        let numbers = tower.run(vec![example])?.remove(0)?;
        let (queries, state) = numbers.split_at(numbers.len() - tower.state_width());
        Ok(Some(UserEmbedding {
            state: state.to_vec(),
            user_features,
            ..self.embedding_of(queries)
        }))
    }

    /// The taste that is these queries, end to end, and nothing more.
    pub fn embedding_of(&self, queries: &[f32]) -> UserEmbedding {
        let queries = queries.chunks(self.dim.max(1)).map(|query| self.as_scored(query.to_vec()));
        UserEmbedding {
            queries: queries.collect(),
            bias: 0.0,
            state: Vec::new(),
            user_features: UserFeatures::default(),
        }
    }

    /// The queries of at most `count` of the users in the bundle's table.
    pub fn stored_user_embeddings(&self, count: usize) -> Result<Vec<UserEmbedding>> {
        Ok(self
            .stored
            .some_users(count)?
            .iter()
            .map(|row| self.embedding_of(&row[..self.dim]))
            .collect())
    }

    /// Under cosine, at length 1.
    pub fn as_scored(&self, mut vector: Vec<f32>) -> Vec<f32> {
        if self.bundle.score() == ScoreKind::Cosine {
            normalize(&mut vector);
        }
        vector
    }

    fn prepare_graph(
        &self,
        spec: &GraphSpec,
        user_features: UserFeatures,
        items: &impl Rows,
        events: impl Iterator<Item = WeightedRow>,
    ) -> Result<PendingEmbedding> {
        let likes = spec.history.map(|history| history.select(events));
        if likes.as_ref().is_some_and(Vec::is_empty) {
            return Ok(PendingEmbedding(Pending::Known(None)));
        }
        let (likes, zeros) = (likes.unwrap_or_default(), vec![0.0; self.dim]);
        let step = |&(row, weight): &WeightedRow| {
            let mut fields = Fields::new();
            if spec.reads(InputSource::HistoryField) {
                let mut all = items.fields(row)?;
                fields.extend(
                    spec.fields(InputSource::HistoryField)
                        .filter_map(|name| all.swap_remove_entry(name)),
                );
            }
            Ok(HistoryStep {
                vector: &items.vector(row).unwrap_or(&zeros)[..self.dim],
                weight,
                fields,
            })
        };
        let texts = likes.iter().map(|&(row, _)| items.fields(row));
        let sources = InputSources {
            tokens: &self.towers()?.tokens(spec.tokens.as_ref(), texts)?,
            steps: &likes.iter().map(step).collect::<Result<Vec<_>>>()?,
            user_features: Some(&user_features),
            ..InputSources::default()
        };
        let example = sources.example(spec, Some(self.stored));
        Ok(PendingEmbedding(Pending::ForGraph(example, user_features)))
    }

    fn mean(
        &self,
        items: &impl Rows,
        events: impl Iterator<Item = WeightedRow>,
    ) -> Option<Vec<f32>> {
        let (mut sums, mut total) = (vec![0.0; self.dim], 0.0);
        for (age, (row, weight)) in (0..).zip(standing(events).take(MEAN_EVENTS)) {
            let weight = weight * RECENCY.powi(age);
            sums.iter_mut()
                .zip(items.vector(row)?)
                .for_each(|(sum, &x)| *sum += weight * f64::from(x));
            total += weight.abs();
        }
        (total > 0.0).then(|| sums.iter().map(|sum| (sum / total) as f32).collect())
    }
}
