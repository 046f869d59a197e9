//! Feeds padded batches to an encoder's graph, through the inputs that it declares.

use std::borrow::Cow;
use std::path::Path;

use half::f16;
use ort::session::{RunOptions, Session};
use ort::value::{DynValue, Tensor, TensorElementType};

use super::pooling::{normalize, pool};
use crate::runtime::{CappedSession, SessionLimits};
use crate::{Bundle, Error, Pooling, Result, TextSpec};

pub struct Input {
    pub ids: Vec<u32>,
    /// Leading tokens, of a prompt, that stay out of the pooling.
    pub unpooled: usize,
}

impl Input {
    /// For probing: memory depends on an input's length alone.
    pub fn filler(length: usize) -> Self {
        Self { ids: vec![0; length], unpooled: 0 }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Feed {
    Ids,
    Mask,
    Types,
    Positions,
}

pub struct Graph {
    session: CappedSession,
    feeds: Vec<(String, Feed, TensorElementType)>,
    output: String,
    spec: TextSpec,
    dim: usize,
}

impl Graph {
    pub fn load(bundle: &Bundle, spec: &TextSpec, limits: SessionLimits) -> Result<Self> {
        let path = bundle.folder().join(&spec.graph);
        let session = CappedSession::open(&path, bundle.bytes_of(spec.weight_files())?, limits)?;
        let feeds = feeds(&session.session, &path)?;
        let output = output(&session.session, spec.pooling, &path)?;
        let mut graph = Self { session, feeds, output, spec: spec.clone(), dim: 0 };
        graph.dim = graph.run(&[&Input::filler(spec.max_tokens.min(8))])?.len();
        graph.session = graph.session.settle()?;
        Ok(graph)
    }

    pub fn dim(&self) -> usize {
        self.dim
    }

    pub fn session(&self) -> &CappedSession {
        &self.session
    }

    /// One pooled vector an input, end to end.
    pub fn run(&mut self, batch: &[&Input]) -> Result<Vec<f32>> {
        self.run_with(batch, &RunOptions::new()?)
    }

    /// Gives the arena's idle regions back, which ONNX Runtime does only at the end of a run.
    pub fn shrink(&mut self) -> Result<()> {
        let options = self.session.shrinking_run()?;
        self.run_with(&[&Input::filler(2)], &options).map(drop)
    }

    fn run_with(&mut self, batch: &[&Input], options: &RunOptions) -> Result<Vec<f32>> {
        let length = batch.iter().map(|input| input.ids.len()).max().unwrap_or(0).max(1);
        let mut values = Vec::new();
        for (name, feed, element) in &self.feeds {
            let cells =
                batch.iter().flat_map(|input| (0..length).map(|at| (at, input.ids.get(at))));
            let numbers = cells.map(|(at, id)| match feed {
                Feed::Ids => i64::from(*id.unwrap_or(&self.spec.pad_id)),
                Feed::Mask => i64::from(id.is_some()),
                Feed::Types => 0,
                Feed::Positions => at as i64,
            });
            values.push((name.as_str(), tensor([batch.len(), length], numbers, *element)?));
        }
        let outputs = self.session.session.run_with_options(values, options)?;
        let (shape, numbers) = floats(&outputs[self.output.as_str()])?;

        let leading = match self.spec.pooling {
            Pooling::Graph => vec![batch.len() as i64],
            _ => vec![batch.len() as i64, length as i64],
        };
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
            pool(self.spec.pooling, states, input.unpooled..input.ids.len(), vector);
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
            "token_type_ids" => Feed::Types,
            "position_ids" => Feed::Positions,
            other => {
                let known = "input_ids, attention_mask, token_type_ids and position_ids";
                let detail = format!("it has an input named {other}; a text encoder takes {known}");
                return Err(Error::invalid(path, detail));
            }
        };
        let element = input.dtype().tensor_type().unwrap_or(TensorElementType::Int64);
        feeds.push((input.name().to_owned(), feed, element));
    }
    if ![Feed::Ids, Feed::Mask].iter().all(|needed| feeds.iter().any(|(_, feed, _)| feed == needed))
    {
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

fn tensor(
    shape: [usize; 2],
    numbers: impl Iterator<Item = i64>,
    element: TensorElementType,
) -> Result<DynValue> {
    Ok(match element {
        TensorElementType::Int32 => {
            Tensor::from_array((shape, numbers.map(|n| n as i32).collect::<Vec<_>>()))?.into_dyn()
        }
        _ => Tensor::from_array((shape, numbers.collect::<Vec<_>>()))?.into_dyn(),
    })
}

fn floats(value: &DynValue) -> Result<(Vec<i64>, Cow<'_, [f32]>)> {
    if value.dtype().tensor_type() == Some(TensorElementType::Float16) {
        let (shape, halves) = value.try_extract_tensor::<f16>()?;
        return Ok((shape.to_vec(), halves.iter().map(|half| half.to_f32()).collect()));
    }
    let (shape, numbers) = value.try_extract_tensor::<f32>()?;
    Ok((shape.to_vec(), Cow::Borrowed(numbers)))
}
