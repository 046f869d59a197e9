//! Binds a graph's inputs to their sources, and feeds it padded batches.

use std::iter::repeat_n;
use std::path::PathBuf;

use ort::session::{RunOptions, Session};
use ort::value::{DynValue, TensorElementType};

use super::input::{HistoryStep, InputSources, TowerInput};
use super::recipe::Token;
use crate::batch::{Batched, Batching};
use crate::bundle::{Axis, GraphSpec, InputSource, InputSpec, Side};
use crate::onnx::GraphFile;
use crate::runtime::{floats, tensor};
use crate::{Bundle, Error, Fields, Result};

/// The input tensors of one batch, which lie outside the arena. One long input may be more.
pub const INPUT_BYTES: usize = 2 << 20;

/// The widths of the vectors and of the state that a graph is fed.
#[derive(Clone, Copy, Default)]
pub struct Widths {
    pub dim: usize,
    pub state: usize,
}

pub struct BoundGraph {
    pub spec: GraphSpec,
    pub path: PathBuf,
    /// Of each output, without the batch axis.
    pub shapes: Vec<Vec<i64>>,
    widths: Widths,
    batching: Batching,
    elements: Vec<TensorElementType>,
    outputs: Vec<String>,
}

impl BoundGraph {
    pub fn bind(
        bundle: &Bundle,
        spec: &GraphSpec,
        file: &GraphFile,
        widths: Widths,
        session: &mut Session,
    ) -> Result<Self> {
        let path = bundle.folder().join(&spec.graph);
        let invalid = |detail: String| Error::invalid(&path, detail);
        let declared = session.inputs();
        if let Some(input) = declared.iter().find(|input| !spec.inputs.contains_key(input.name())) {
            return Err(invalid(format!(
                "bundle.toml binds its input {} to no source",
                input.name()
            )));
        }
        let element = |name: &String| {
            let input = declared.iter().find(|input| input.name() == name);
            let element = input.and_then(|input| input.dtype().tensor_type());
            element.ok_or_else(|| {
                invalid(format!("bundle.toml binds {name}, which is no input of it"))
            })
        };
        let elements = spec.inputs.keys().map(element).collect::<Result<_>>()?;
        let offered =
            Vec::from_iter(session.outputs().iter().map(|output| output.name().to_owned()));
        let first = spec.output.as_ref().or(offered.first()).cloned().unwrap_or_default();
        let outputs = Vec::from_iter([first].into_iter().chain(spec.state.clone()));
        if let Some(absent) = outputs.iter().find(|name| !offered.contains(name)) {
            return Err(invalid(format!("it has no output {absent}, but has {offered:?}")));
        }

        let (shapes, batching) = (Vec::new(), Batching::of(file));
        let mut graph =
            Self { spec: spec.clone(), path, shapes, widths, batching, elements, outputs };
        let (length, options) = (graph.longest().min(2), RunOptions::new()?);
        let probed = graph.outputs_for(session, &[&graph.dummy_input(length)], &options);
        graph.shapes = match probed {
            Err(Error::Inference(cause)) => return Err(graph.cannot_run(1, length, &cause)),
            outcome => outcome?.into_iter().map(|(shape, _)| shape).collect(),
        };
        Ok(graph)
    }

    /// The heap that an input of so many steps takes at most.
    pub fn input_bytes(&self, steps: usize) -> usize {
        let tokens = self.spec.tokens.as_ref().map_or(0, |recipe| recipe.max_tokens);
        let cells = |input: &InputSpec| {
            let length = match input.source.axis() {
                Some(Axis::Tokens) => tokens,
                Some(Axis::Steps) => steps,
                None => 1,
            };
            length * self.width(input).unwrap_or(1) + 8
        };
        self.spec.inputs.values().map(cells).sum::<usize>() * size_of::<f64>()
    }

    fn most_steps(&self) -> usize {
        self.spec.history.map_or(0, |history| history.length)
    }

    /// The axis by whose length the cost of a batch goes.
    fn varying_axis(&self) -> Option<Axis> {
        let steps = self.spec.history.filter(|history| !history.fixed).map(|_| Axis::Steps);
        self.spec.tokens.as_ref().map(|_| Axis::Tokens).or(steps)
    }

    /// The input's last axis, if it has one of a fixed length.
    fn width(&self, input: &InputSpec) -> Option<usize> {
        match input.source {
            InputSource::HistoryVectors | InputSource::ItemVector | InputSource::UserVector => {
                Some(self.widths.dim)
            }
            InputSource::UserState => Some(self.widths.state),
            _ => input.length,
        }
    }

    fn tensor(&self, at: usize, input: &InputSpec, batch: &[&TowerInput]) -> Result<DynValue> {
        let (history, axis) = (self.spec.history, input.source.axis());
        let longest =
            |of: fn(&TowerInput) -> usize| batch.iter().map(|e| of(e)).fold(1, usize::max);
        let length = axis.map(|axis| match axis {
            Axis::Tokens => longest(|member| member.tokens),
            Axis::Steps if history.is_some_and(|history| history.fixed) => self.most_steps(),
            Axis::Steps => longest(|member| member.steps),
        });
        let pad = match input.source {
            InputSource::TokenIds => self.spec.tokens.as_ref().map_or(0.0, |r| r.pad_id.into()),
            InputSource::HistoryField => history.map_or(0.0, |history| history.pad_id as f64),
            _ => 0.0,
        };
        let is_left = axis == Some(Axis::Steps) && history.is_some_and(|h| h.padding == Side::Left);
        let shape =
            Vec::from_iter([Some(batch.len()), length, self.width(input)].into_iter().flatten());
        let each: usize = shape[1..].iter().product();
        let numbers = batch.iter().flat_map(|member| {
            let cells = &member.cells[at];
            let before = if is_left { each.saturating_sub(cells.len()) } else { 0 };
            repeat_n(pad, before).chain(cells.iter().copied()).chain(repeat_n(pad, each)).take(each)
        });
        tensor(shape, numbers, self.elements[at])
    }

    fn outputs_for(
        &self,
        session: &mut Session,
        batch: &[&TowerInput],
        options: &RunOptions,
    ) -> Result<Vec<(Vec<i64>, Vec<f32>)>> {
        let mut values = Vec::new();
        for (at, (name, input)) in self.spec.inputs.iter().enumerate() {
            values.push((name.as_str(), self.tensor(at, input, batch)?));
        }
        let outputs = session.run_with_options(values, options)?;
        let read = |(at, name): (usize, &String)| {
            let (shape, numbers) = floats(&outputs[name.as_str()])?;
            match shape.split_first() {
                Some((&rows, each))
                    if rows == batch.len() as i64
                        && !numbers.is_empty()
                        && self.shapes.get(at).is_none_or(|known| known == each) =>
                {
                    Ok((each.to_vec(), numbers.into_owned()))
                }
                _ => Err(Error::Inference(format!(
                    "{name} has shape {shape:?} for {} rows",
                    batch.len()
                ))),
            }
        };
        self.outputs.iter().enumerate().map(read).collect()
    }
}

impl Batched for BoundGraph {
    type Input = TowerInput;

    fn length(&self, member: &TowerInput) -> usize {
        match self.varying_axis() {
            Some(Axis::Tokens) => member.tokens.max(1),
            Some(Axis::Steps) => member.steps.max(1),
            None => 1,
        }
    }

    fn longest(&self) -> usize {
        match self.varying_axis() {
            Some(Axis::Tokens) => self.spec.tokens.as_ref().map_or(1, |recipe| recipe.max_tokens),
            Some(Axis::Steps) => self.most_steps(),
            None => 1,
        }
    }

    fn dummy_input(&self, length: usize) -> TowerInput {
        let (tokens, steps) = match self.varying_axis() {
            Some(Axis::Tokens) => (length, self.most_steps()),
            Some(Axis::Steps) => (0, length),
            None => (0, self.most_steps()),
        };
        let (vector, state) = (vec![0.1; self.widths.dim], vec![0.1; self.widths.state]);
        let step = |_| HistoryStep { vector: &vector, weight: 1.0, fields: Fields::new() };
        let sources = InputSources {
            tokens: &vec![Token::default(); tokens],
            steps: &Vec::from_iter((0..steps).map(step)),
            item_vector: &vector,
            user_vector: &vector,
            user_state: &state,
            ..InputSources::default()
        };
        sources.tower_input(&self.spec, None)
    }

    fn most_inputs(&self, length: usize) -> usize {
        let outputs: i64 = self.shapes.iter().map(|shape| shape.iter().product::<i64>()).sum();
        let longest_bytes =
            self.input_bytes(self.most_steps()) + outputs as usize * size_of::<f64>();
        INPUT_BYTES * self.longest() / longest_bytes / length.max(1)
    }

    fn batching(&self) -> Batching {
        self.batching
    }

    /// For each input its first output, and then its state.
    fn run(
        &self,
        session: &mut Session,
        batch: &[&TowerInput],
        options: RunOptions,
    ) -> Result<Vec<f32>> {
        let (outputs, mut joined) = (self.outputs_for(session, batch, &options)?, Vec::new());
        for row in 0..batch.len() {
            for (_, numbers) in &outputs {
                let each = numbers.len() / batch.len();
                joined.extend(&numbers[row * each..][..each]);
            }
        }
        Ok(joined)
    }

    fn cannot_run(&self, count: usize, length: usize, cause: &str) -> Error {
        let detail = format!(
            "it cannot run a batch of {count} of length {length}, as bundle.toml binds it; check the \
             widths, and that its axes are dynamic. {cause}"
        );
        Error::invalid(&self.path, detail)
    }
}
