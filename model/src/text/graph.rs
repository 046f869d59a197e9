//! Feeds padded batches to an encoder's graph, through the inputs that it declares.

use std::path::Path;

use ort::session::{RunOptions, Session};
use ort::value::TensorElementType;

use super::pooling::{normalize, pool};
use crate::batch::Graph;
use crate::runtime::{floats, tensor};
use crate::{Device, Error, Limits, Pooling, Result, TextSpec};

pub struct Input {
    pub ids: Vec<u32>,
    /// Leading tokens, of a prompt, that stay out of the pooling.
    pub unpooled: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Feed {
    Ids,
    Mask,
    /// The mask without the prompt, for a graph that pools by itself.
    Pooled,
    Types,
    Positions,
}

pub struct TextGraph {
    feeds: Vec<(String, Feed, TensorElementType)>,
    output: String,
    spec: TextSpec,
    dim: usize,
    limits: Limits,
}

impl TextGraph {
    pub fn bind(
        spec: &TextSpec,
        path: &Path,
        session: &mut Session,
        limits: Limits,
    ) -> Result<Self> {
        let (feeds, output) = (feeds(session, path)?, output(session, spec.pooling, path)?);
        let mut graph = Self { feeds, output, spec: spec.clone(), dim: 0, limits };
        graph.dim = graph
            .run(session, &[&graph.filler(spec.max_tokens.min(8))], &RunOptions::new()?)?
            .len();
        Ok(graph)
    }

    pub fn dim(&self) -> usize {
        self.dim
    }
}

impl Graph for TextGraph {
    type Input = Input;

    fn length(&self, input: &Input) -> usize {
        input.ids.len()
    }

    fn longest(&self) -> usize {
        self.spec.max_tokens
    }

    fn filler(&self, length: usize) -> Input {
        Input { ids: vec![0; length], unpooled: 0 }
    }

    /// On CUDA the outputs come back to the host, whose arena has a cap of its own.
    fn most_positions(&self) -> usize {
        match self.limits.device {
            Device::Cpu => usize::MAX,
            Device::Cuda(_) => self.limits.host_bytes as usize / (self.dim * 16),
        }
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
        batch: &[&Input],
        options: &RunOptions,
    ) -> Result<Vec<f32>> {
        let length = batch.iter().map(|input| input.ids.len()).max().unwrap_or(0).max(1);
        let mut values = Vec::new();
        for (name, feed, element) in &self.feeds {
            let cells = batch
                .iter()
                .flat_map(|input| (0..length).map(move |at| (input, at, input.ids.get(at))));
            let numbers = cells.map(|(input, at, id)| match feed {
                Feed::Ids => f64::from(*id.unwrap_or(&self.spec.pad_id)),
                Feed::Mask => f64::from(id.is_some()),
                Feed::Pooled => f64::from(id.is_some() && at >= input.unpooled),
                Feed::Types => 0.0,
                Feed::Positions => at as f64,
            });
            values.push((name.as_str(), tensor(vec![batch.len(), length], numbers, *element)?));
        }
        let outputs = session.run_with_options(values, options)?;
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
            "pooling_mask" => Feed::Pooled,
            "token_type_ids" => Feed::Types,
            "position_ids" => Feed::Positions,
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
