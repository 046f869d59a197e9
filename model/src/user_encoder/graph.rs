//! An ONNX user tower, fed the history's ids, vectors or text, and the user's fields.

use super::interface::{EncoderHistory, Pending, PendingEmbedding, UserEncoder};
use crate::bundle::{GraphSpec, InputSource};
use crate::scoring::history::WeightedRow;
use crate::tower::{HistoryStep, InputSources, TowerInput};
use crate::{Fields, Model, Result, Rows, UserEmbedding, UserFeatures};

/// A step without its numbers, and the few fields that it holds.
const STEP_BYTES: usize = 512;

impl UserEncoder for GraphSpec {
    fn prepare(
        &self,
        model: &Model,
        user: UserFeatures,
        items: &dyn Rows,
        history: EncoderHistory,
    ) -> Result<PendingEmbedding> {
        let reads_tokens = self.tokens.is_some();
        let events = history.filter(|&(row, _)| reads_tokens || items.vector(row).is_some());
        let likes = self.history.map(|spec| spec.select(events));
        if likes.as_ref().is_some_and(Vec::is_empty) {
            return Ok(PendingEmbedding(Pending::Done(None)));
        }
        let (likes, zeros) = (likes.unwrap_or_default(), vec![0.0; model.dim]);
        let step = |&(row, weight): &WeightedRow| {
            let mut fields = Fields::new();
            if self.reads(InputSource::HistoryField) {
                let mut all = items.fields(row)?;
                fields.extend(
                    self.fields(InputSource::HistoryField)
                        .filter_map(|name| all.swap_remove_entry(name)),
                );
            }
            Ok(HistoryStep {
                vector: &items.vector(row).unwrap_or(&zeros)[..model.dim],
                weight,
                fields,
            })
        };
        let texts = likes.iter().map(|&(row, _)| items.fields(row));
        let sources = InputSources {
            tokens: &model.towers()?.tokens(self.tokens.as_ref(), texts)?,
            steps: &likes.iter().map(step).collect::<Result<Vec<_>>>()?,
            user_features: Some(&user),
            ..InputSources::default()
        };
        let input = sources.tower_input(self, Some(model.stored));
        Ok(PendingEmbedding(Pending::ForGraph(input, user)))
    }

    fn working_bytes(&self, model: &Model, events: usize) -> usize {
        let steps = self.history.map_or(0, |history| history.length).min(events);
        let tower = model.tower(|towers| &towers.user);
        tower.map_or(0, |tower| 2 * tower.input_bytes(steps) + steps * STEP_BYTES)
    }
}

pub fn run(model: &Model, input: TowerInput, user_features: UserFeatures) -> Result<UserEmbedding> {
    let tower = model.tower(|towers| &towers.user)?;
    let numbers = tower.run(vec![input])?.remove(0)?;
    let (queries, state) = numbers.split_at(numbers.len() - tower.state_width());
    Ok(UserEmbedding { state: state.to_vec(), user_features, ..model.embedding_of(queries) })
}
