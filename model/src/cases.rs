//! Replays a bundle's reference cases through the code that serves it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::stored::for_each_line;
use crate::tower::text_of;
use crate::{Error, Fields, ItemBatch, ItemContent, LoadedModel, Model, Result, Rows};

const TOLERANCE: f32 = 1e-3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReferenceCase {
    #[serde(default)]
    history: Vec<Fields>,
    user: Option<Value>,
    #[serde(default)]
    context: Fields,
    text: Option<String>,
    candidates: Vec<Fields>,
    scores: Vec<f32>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Replayed {
    pub passed: usize,
    /// Those that need the item graph, where there is no room for it.
    pub skipped: usize,
}

struct CaseItem<'a>(&'a Fields);

impl ItemContent for CaseItem<'_> {
    fn names(&self) -> String {
        self.0.get("id").map(text_of).unwrap_or_default().into_owned()
    }

    fn text(&self) -> String {
        self.0.get("text").map(text_of).unwrap_or_default().into_owned()
    }

    fn fields(&self) -> Fields {
        self.0.clone()
    }
}

/// The history's items, and then the candidates.
struct CaseItems(Vec<(Fields, Option<Vec<f32>>)>);

impl Rows for CaseItems {
    fn vector(&self, row: u32) -> Option<&[f32]> {
        self.0[row as usize].1.as_deref()
    }

    fn fields(&self, row: u32) -> Result<Fields> {
        Ok(self.0[row as usize].0.clone())
    }
}

impl Model<'_> {
    /// Fails at the first case that scores differently.
    pub fn replay_cases(&self, loaded: &dyn LoadedModel) -> Result<Replayed> {
        let mut replayed = Replayed::default();
        let Some(file) = &self.bundle.manifest().cases else { return Ok(replayed) };
        let path = self.bundle.folder().join(file);
        for_each_line(&path, |number, _, line| {
            if line.trim().is_empty() {
                return Ok(());
            }
            let case =
                serde_json::from_str(line).map_err(|error| Error::at_line(&path, number, error))?;
            match self.replay(case, loaded) {
                Ok(()) => replayed.passed += 1,
                Err(Error::TooLittleMemory { .. }) => replayed.skipped += 1,
                Err(error) => return Err(Error::at_line(&path, number, error)),
            }
            Ok(())
        })?;
        Ok(replayed)
    }

    fn replay(&self, case: ReferenceCase, loaded: &dyn LoadedModel) -> Result<()> {
        let ReferenceCase { history, user, context, text, candidates, scores } = case;
        let fault = |detail: String| Err(Error::Request(detail));
        if scores.is_empty() || scores.len() != candidates.len() {
            return fault(format!(
                "the case has {} candidates and {} scores",
                candidates.len(),
                scores.len()
            ));
        }
        let (seen, mut items) = (history.len() as u32, CaseItems(Vec::new()));
        for fields in history.into_iter().chain(candidates) {
            let vector = self.vector_for(&fields, loaded)?;
            items.0.push((fields, vector.map(|vector| self.as_scored(vector))));
        }
        // An item that the history repeats has one row, as in a catalogue.
        let id_of = |row: u32| items.0[row as usize].0.get("id");
        let first_row =
            |row| (0..row).find(|&other| id_of(other) == id_of(row) && id_of(row).is_some());
        let latest_first = (0..seen).rev().map(|row| (first_row(row).unwrap_or(row), 1.0));
        let user_features = self.user_features(user.as_ref().map(text_of).as_deref(), &context)?;
        let user_embedding = match text {
            Some(text) => Some(self.embedding_of(&loaded.encode_query(*self, &text)?)),
            None => self.user_embedding(self.prepare(user_features, &items, latest_first)?)?,
        };
        let Some(user_embedding) = user_embedding else {
            return fault("the case gives the user tower nothing to go on".into());
        };

        let rows = Vec::from_iter(seen..items.0.len() as u32);
        let mut found = self.raw_scores(&user_embedding, &items, &rows)?.into_iter().peekable();
        for (row, expected) in rows.into_iter().zip(scores) {
            let id = items.0[row as usize].0.get("id").unwrap_or(&Value::Null);
            let Some((_, raw)) = found.next_if(|&(scored, _)| scored == row) else {
                return fault(format!("the candidate {id} has no score"));
            };
            let score = self.finish(raw);
            if score.is_nan() || (score - expected).abs() > TOLERANCE * expected.abs().max(1.0) {
                return fault(format!(
                    "the candidate {id} scores {score}, but the reference case says {expected}"
                ));
            }
        }
        Ok(())
    }

    fn vector_for(&self, fields: &Fields, loaded: &dyn LoadedModel) -> Result<Option<Vec<f32>>> {
        let encoder = self.bundle.item_encoder();
        let input = encoder.input(&CaseItem(fields));
        match self.stored.item([&*input.names].into_iter())? {
            None if encoder.computes_vectors() => {
                let batch = ItemBatch::Contents(vec![input.content]);
                loaded.encode_items(*self, batch, &mut |_| ())?.pop().transpose()
            }
            stored => Ok(stored),
        }
    }
}
