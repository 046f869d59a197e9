//! Feeds padded batches to an encoder's graph, through the inputs that it declares.

use std::ops::Range;
use std::path::Path;

use ort::session::{OutputSelector, RunOptions, Session};
use ort::value::{DynValue, TensorElementType};

use crate::batch::{Batched, Batching};
use crate::onnx::{Builder, DataType, GraphFile};
use crate::pooling::{self, POOLED, add_pooling, normalize, pool};
use crate::runtime::{GPU_SESSION_BYTES, SessionSpec, floats, tensor};
use crate::{Error, Pooling, Result, TextSpec};

pub struct TokenIds {
    pub ids: Vec<u32>,
    /// Leading tokens, of a prompt, that stay out of the pooling.
    pub unpooled: usize,
}

impl TokenIds {
    fn pooled(&self) -> Range<usize> {
        self.unpooled..self.ids.len()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Feed {
    Ids,
    Mask,
    Lengths,
    /// The mask without the prompt, for a graph that pools by itself.
    Pooled,
    Types,
    Positions,
    PoolingWeights,
    PoolingBias,
}

#[derive(Clone)]
pub struct TextGraph {
    pub spec: TextSpec,
    feeds: Vec<(String, Feed, TensorElementType)>,
    output: String,
    /// Whether the output has one vector a text, and not one a token.
    is_pooled: bool,
    batching: Batching,
    dim: usize,
}

impl TextGraph {
    pub fn bind(
        spec: &TextSpec,
        file: &GraphFile,
        SessionSpec { graph: path, .. }: &SessionSpec,
        session: &mut Session,
    ) -> Result<Self> {
        let feeds = feeds(session, path)?;
        let has = |wanted| feeds.iter().any(|&(_, feed, _)| feed == wanted);
        let output = match (has(Feed::PoolingWeights), has(Feed::PoolingBias), spec.pooling) {
            (false, false, pooling) => output(session, pooling, path)?,
            (_, takes_bias, pooling) if takes_bias == (pooling == Pooling::Max) => POOLED.into(),
            (.., pooling) => {
                let advice = "give --model the repository that it was built from";
                return Err(Error::invalid(path, format!("it cannot pool by {pooling}; {advice}")));
            }
        };
        let is_pooled = output == POOLED || spec.pooling == Pooling::Graph;
        let batching = Batching::of(file);
        let mut graph = Self { spec: spec.clone(), feeds, output, is_pooled, batching, dim: 0 };
        let probe = graph.dummy_input(spec.max_tokens.min(8));
        graph.dim = graph.run(session, &[&probe], RunOptions::new()?)?.len();
        Ok(graph)
    }

    pub fn dim(&self) -> usize {
        self.dim
    }

    /// The nodes that make `file` pool as this one's host does. None if it pools already.
    pub fn pooling_suffix(&self, file: &GraphFile) -> Vec<u8> {
        if self.is_pooled {
            return Vec::new();
        }
        let is_half = (file.outputs.iter())
            .any(|of| of.name == self.output && of.element == DataType::Float16 as i32);
        let element = if is_half { DataType::Float16 } else { DataType::Float };
        let graph = Builder::extending(file.opset);
        let states = graph.cast(&self.output, element);
        let pooled = add_pooling(&graph, &states, element, self.spec.pooling);
        graph.output(&pooled, POOLED, &["nextup_texts", &self.dim.to_string()]);
        graph.into_suffix()
    }

    fn tensor(
        &self,
        feed: Feed,
        element: TensorElementType,
        batch: &[&TokenIds],
        length: usize,
    ) -> Result<DynValue> {
        let shape = match feed {
            Feed::Lengths => {
                let lengths = batch.iter().map(|input| input.ids.len().max(1) as f64);
                return tensor(vec![batch.len()], lengths, element);
            }
            Feed::PoolingWeights => vec![batch.len(), 1, length],
            Feed::PoolingBias => vec![batch.len(), length, 1],
            _ => vec![batch.len(), length],
        };
        let cells = batch.iter().flat_map(|input| (0..length).map(move |at| (input, at)));
        let numbers = cells.map(|(input, at)| match feed {
            Feed::Ids => f64::from(*input.ids.get(at).unwrap_or(&self.spec.pad_id)),
            Feed::Mask | Feed::Lengths => f64::from(at < input.ids.len()),
            Feed::Pooled => f64::from(input.pooled().contains(&at)),
            Feed::Types => 0.0,
            Feed::Positions => at as f64,
            Feed::PoolingWeights | Feed::PoolingBias => {
                f64::from(self.spec.pooling.weight(at, &input.pooled()))
            }
        });
        tensor(shape, numbers, element)
    }
}

impl Batched for TextGraph {
    type Input = TokenIds;

    fn length(&self, input: &TokenIds) -> usize {
        input.ids.len()
    }

    fn longest(&self) -> usize {
        self.spec.max_tokens
    }

    fn dummy_input(&self, length: usize) -> TokenIds {
        TokenIds { ids: vec![0; length], unpooled: 0 }
    }

    /// A GPU's inputs and outputs are on the host, the outputs in several copies.
    fn most_inputs(&self, length: usize) -> usize {
        let each = self.dim * 4 * size_of::<f32>() + length * self.feeds.len() * size_of::<i64>();
        GPU_SESSION_BYTES as usize / 2 / each.max(1)
    }

    fn batching(&self) -> Batching {
        self.batching
    }

    fn cannot_run(&self, count: usize, length: usize, cause: &str) -> Error {
        Error::Inference(format!(
            "the graph cannot run {count} texts of {length} tokens; export it with dynamic axes, or \
             lower --max-tokens. {cause}"
        ))
    }

    /// One pooled vector an input.
    fn run(
        &self,
        session: &mut Session,
        batch: &[&TokenIds],
        options: RunOptions,
    ) -> Result<Vec<f32>> {
        let length = batch.iter().map(|input| input.ids.len()).max().unwrap_or(0).max(1);
        let mut values = Vec::new();
        for (name, feed, element) in &self.feeds {
            values.push((name.as_str(), self.tensor(*feed, *element, batch, length)?));
        }
        // Any other output stays on the device.
        let options = options.with_outputs(OutputSelector::no_default().with(&self.output));
        let outputs = session.run_with_options(values, &options)?;
        let (shape, numbers) = floats(&outputs[self.output.as_str()])?;

        let leading = &[batch.len() as i64, length as i64][..if self.is_pooled { 1 } else { 2 }];
        let dim = match shape.split_last() {
            Some((&dim, found)) if found == leading && dim > 0 => dim as usize,
            _ => 0,
        };
        if dim == 0 || (self.dim != 0 && dim != self.dim) {
            let detail = format!("{} has shape {shape:?} for inputs of {leading:?}", self.output);
            return Err(Error::Inference(detail));
        }
        let mut vectors = vec![0.0; batch.len() * dim];
        let states = numbers.chunks(numbers.len() / batch.len());
        for ((vector, states), input) in vectors.chunks_mut(dim).zip(states).zip(batch) {
            match self.is_pooled {
                true => vector.copy_from_slice(states),
                false => pool(self.spec.pooling, states, input.pooled(), vector),
            }
            if self.spec.normalize {
                normalize(vector);
            }
        }
        Ok(vectors)
    }
}

fn feeds(session: &Session, path: &Path) -> Result<Vec<(String, Feed, TensorElementType)>> {
    let mut feeds = Vec::new();
    for input in session.inputs() {
        let feed = match input.name() {
            "input_ids" => Feed::Ids,
            "attention_mask" => Feed::Mask,
            "lengths" => Feed::Lengths,
            "pooling_mask" => Feed::Pooled,
            "token_type_ids" => Feed::Types,
            "position_ids" => Feed::Positions,
            pooling::WEIGHTS => Feed::PoolingWeights,
            pooling::BIAS => Feed::PoolingBias,
            other => {
                let known =
                    "input_ids, attention_mask, pooling_mask, token_type_ids and position_ids";
                let detail = format!("it has an input named {other}; a text encoder takes {known}");
                return Err(Error::invalid(path, detail));
            }
        };
        let element = input.dtype().tensor_type().unwrap_or(TensorElementType::Int64);
        feeds.push((input.name().to_owned(), feed, element));
    }
    let has = |wanted| feeds.iter().any(|&(_, feed, _)| feed == wanted);
    if !(has(Feed::Ids) && (has(Feed::Mask) || has(Feed::Lengths))) {
        return Err(Error::invalid(path, "a text encoder takes input_ids and attention_mask"));
    }
    Ok(feeds)
}

/// The output by its usual name, or else the only one of the right rank.
fn output(session: &Session, pooling: Pooling, path: &Path) -> Result<String> {
    let (usual, rank, advice): (&[&str], _, _) = match pooling {
        Pooling::Graph => (&["sentence_embedding"], 2, "[texts, width]; choose another --pooling"),
        _ => (
            &["last_hidden_state", "token_embeddings"],
            3,
            "[texts, tokens, width]; if the graph pools by itself, pass --pooling graph",
        ),
    };
    let outputs = session.outputs();
    let of_rank: Vec<_> = (outputs.iter())
        .filter(|output| output.dtype().tensor_shape().is_some_and(|shape| shape.len() == rank))
        .collect();
    let named = outputs.iter().find(|output| usual.contains(&output.name()));
    match (named, of_rank.as_slice()) {
        (Some(output), _) | (None, &[output]) => Ok(output.name().to_owned()),
        _ => Err(Error::invalid(
            path,
            format!("no output is named {} or alone has shape {advice}", usual[0]),
        )),
    }
}
