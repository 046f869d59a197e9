//! Items and text queries through the item graph.

use serde_json::Value;

use super::Model;
use crate::bundle::InputSource;
use crate::text::clip;
use crate::tower::{InputSources, attributes};
use crate::{Bundle, Error, Fields, Result};

/// Enough for sorting by length to pay.
const ITEMS_AT_ONCE: usize = 128;

impl Bundle {
    /// The part of an item that can matter to the item graph. Other fields change no vector.
    pub fn item_input(&self, mut fields: Fields) -> Fields {
        let Some(spec) = self.manifest().item_graph() else { return Fields::new() };
        let order = Vec::from_iter(attributes(&fields).map(|(name, _)| name.clone()));
        let mut places = order.iter().enumerate().peekable();
        fields.retain(|name, value| {
            let place = places.next_if(|(_, next)| *next == name).map(|(place, _)| place);
            let is_field = spec.fields(InputSource::ItemField).any(|field| field == name);
            let recipe = spec.tokens.as_ref().filter(|recipe| recipe.reads(name, place));
            if let (Some(recipe), Value::String(text), false) = (recipe, value, is_field) {
                text.truncate(clip(text, recipe.max_tokens).len());
            }
            is_field || recipe.is_some()
        });
        fields
    }
}

impl Model<'_> {
    /// For each item its vector, or the error that is its fault. `progress` hears how many are done.
    pub fn encode_items(
        &self,
        items: impl Iterator<Item = Fields>,
        mut progress: impl FnMut(usize),
    ) -> Result<Vec<Result<Vec<f32>>>> {
        let (towers, mut items, mut vectors) = (self.towers()?, items.peekable(), Vec::new());
        while items.peek().is_some() {
            let tower = towers.item(self.bundle)?;
            let (spec, mut examples) = (tower.spec(), Vec::new());
            let mut queue = |fields: Fields| {
                let tokens =
                    towers.tokens(spec.tokens.as_ref(), [Ok(fields.clone())].into_iter())?;
                let sources = InputSources {
                    tokens: &tokens,
                    item: Some(&fields),
                    ..InputSources::default()
                };
                examples.push(sources.example(spec, Some(self.stored)));
                Ok(())
            };
            let count = (super::EXAMPLE_BYTES / tower.example_bytes(0)).clamp(1, ITEMS_AT_ONCE);
            let queued: Vec<Result<()>> = items.by_ref().take(count).map(&mut queue).collect();
            let mut outputs = tower.run(examples)?.into_iter();
            let output = |queued: Result<()>| {
                queued.map_or_else(|error| Some(Err(error)), |()| outputs.next())
            };
            vectors.extend(queued.into_iter().filter_map(output));
            progress(vectors.len());
        }
        Ok(vectors)
    }

    pub fn encode_query(&self, text: &str) -> Result<Vec<f32>> {
        let recipe =
            self.bundle.manifest().item_graph().and_then(|spec| spec.query_tokens.as_ref());
        let recipe = recipe.ok_or_else(|| Error::Request("the model takes no text".into()))?;
        let (towers, fields) = (self.towers()?, Fields::from_iter([("text".into(), text.into())]));
        let tower = towers.item(self.bundle)?;
        let tokens = towers.tokens(Some(recipe), [Ok(fields)].into_iter())?;
        let sources = InputSources { tokens: &tokens, ..InputSources::default() };
        tower.run(vec![sources.example(tower.spec(), Some(self.stored))])?.remove(0)
    }
}
