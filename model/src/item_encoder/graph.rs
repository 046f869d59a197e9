//! An ONNX item tower over an item's fields, perhaps with a table of stored vectors before it.

use serde_json::Value;

use super::interface::{ItemContent, ItemEncoder, ItemInput};
use super::loaded::{ItemBatch, LoadedModel};
use crate::batch::Output;
use crate::bundle::{GraphSpec, InputSource, TableSpec};
use crate::text::clip;
use crate::tower::{InputSources, attributes};
use crate::{Bundle, EncoderStats, Error, Fields, HostMemory, Model, Result, Towers};

/// Enough for sorting by length to pay.
const ITEMS_AT_ONCE: usize = 128;

impl ItemEncoder for GraphSpec {
    fn input(&self, item: &dyn ItemContent) -> ItemInput {
        ItemInput {
            names: self.stored.as_ref().map(|_| item.names()).unwrap_or_default(),
            content: Value::from(fields_read_by(self, item.fields())).to_string(),
        }
    }

    fn describe(&self, rows: u64) -> String {
        format!("an item graph and {rows} stored rows")
    }

    fn table(&self) -> Option<&TableSpec> {
        self.stored.as_ref()
    }

    fn computes_vectors(&self) -> bool {
        true
    }

    fn encodes_queries(&self) -> bool {
        self.query_tokens.is_some()
    }
}

/// Leaves out whatever cannot change the vector, so that editing it costs no encoding.
fn fields_read_by(spec: &GraphSpec, mut fields: Fields) -> Fields {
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

impl LoadedModel for Towers {
    fn dim(&self) -> usize {
        self.dim()
    }

    fn towers(&self) -> Option<&Towers> {
        Some(self)
    }

    fn measured_memory(&self, bundle: &Bundle) -> Result<HostMemory> {
        self.measured_memory(bundle)
    }

    fn stats(&self) -> Vec<(&'static str, EncoderStats)> {
        self.stats()
    }

    fn load_item_graph(&self, bundle: &Bundle) -> Result<()> {
        bundle.manifest().item_graph().map_or(Ok(()), |_| self.item(bundle).map(drop))
    }

    fn encode_items(
        &self,
        model: Model,
        items: ItemBatch,
        progress: &mut dyn FnMut(usize),
    ) -> Result<Vec<Output>> {
        let ItemBatch::Contents(contents) = items else {
            return Err(Error::Inference("the items were tokenized for another model".into()));
        };
        let (tower, mut vectors) = (self.item(model.bundle)?, Vec::new());
        let spec = tower.spec();
        for contents in contents.chunks(tower.inputs_per_call().min(ITEMS_AT_ONCE)) {
            let mut inputs = Vec::new();
            let queue = |json: &String| {
                let fields: Fields = serde_json::from_str(json).unwrap_or_default();
                let tokens = self.tokens(spec.tokens.as_ref(), [Ok(fields.clone())].into_iter())?;
                let sources =
                    InputSources { tokens: &tokens, item: Some(&fields), ..Default::default() };
                inputs.push(sources.tower_input(spec, Some(model.stored)));
                Ok(())
            };
            let queued: Vec<Result<()>> = contents.iter().map(queue).collect();
            let mut outputs = tower.run(inputs)?.into_iter();
            vectors.extend(queued.into_iter().filter_map(|queued| match queued {
                Ok(()) => outputs.next(),
                Err(error) => Some(Err(error)),
            }));
            progress(vectors.len());
        }
        Ok(vectors)
    }

    fn encode_query(&self, model: Model, text: &str) -> Result<Vec<f32>> {
        let spec = model.bundle.manifest().item_graph();
        let recipe = spec.and_then(|spec| spec.query_tokens.as_ref());
        let recipe = recipe.ok_or_else(|| Error::Request("the model takes no text".into()))?;
        let tower = self.item(model.bundle)?;
        let fields = Fields::from_iter([("text".into(), text.into())]);
        let tokens = self.tokens(Some(recipe), [Ok(fields)].into_iter())?;
        let sources = InputSources { tokens: &tokens, ..InputSources::default() };
        tower.run(vec![sources.tower_input(tower.spec(), Some(model.stored))])?.remove(0)
    }
}
