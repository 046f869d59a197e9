//! Feeds batches of pictures to an image model's graph.

use ort::session::{OutputSelector, RunOptions, Session};
use ort::value::TensorElementType;

use super::model::ImageSpec;
use super::preprocessing::{Picture, Preprocessing};
use crate::batch::{Batched, Batching};
use crate::runtime::{GPU_SESSION_BYTES, SessionSpec, floats, tensor};
use crate::{Error, Result};

pub struct ImageGraph {
    preprocessing: Preprocessing,
    input: (String, TensorElementType),
    output: String,
    most_pictures: usize,
    pub dim: usize,
}

impl ImageGraph {
    /// `batching` is that of the graph's file.
    pub fn bind(
        spec: &ImageSpec,
        batching: Batching,
        SessionSpec { graph: path, gpu, .. }: &SessionSpec,
        session: &mut Session,
    ) -> Result<Self> {
        let [input] = session.inputs() else {
            return Err(Error::invalid(
                path,
                "an image model takes one input: [pictures, 3, height, width]",
            ));
        };
        let has_output =
            |name: &&String| session.outputs().iter().any(|output| output.name() == *name);
        let output = match (spec.outputs.iter().find(has_output), session.outputs()) {
            (Some(name), _) => name.clone(),
            (None, [only]) => only.name().into(),
            _ => {
                return Err(Error::invalid(
                    path,
                    format!("it has several outputs, and none of {:?}", spec.outputs),
                ));
            }
        };
        let is_fixed = input.dtype().tensor_shape().is_some_and(|shape| shape.first() == Some(&1));
        // One picture has enough tokens to keep a CPU busy. A GPU's batch is on the host too.
        let most_pictures = match gpu.is_none() || is_fixed || batching == Batching::Single {
            true => 1,
            false => GPU_SESSION_BYTES / 2 / (spec.preprocessing.picture_bytes() * 4),
        };
        let element = input.dtype().tensor_type().unwrap_or(TensorElementType::Float32);
        let mut graph = Self {
            preprocessing: spec.preprocessing.clone(),
            input: (input.name().into(), element),
            output,
            most_pictures: most_pictures as usize,
            dim: 0,
        };
        graph.dim = match graph.run(session, &[&graph.dummy_input(1)], RunOptions::new()?) {
            Err(Error::Inference(cause)) => return Err(graph.cannot_run(1, 1, &cause)),
            vector => vector?.len(),
        };
        Ok(graph)
    }
}

/// Every picture has a length of 1.
impl Batched for ImageGraph {
    type Input = Picture;

    fn length(&self, _: &Picture) -> usize {
        1
    }

    fn longest(&self) -> usize {
        1
    }

    fn dummy_input(&self, _: usize) -> Picture {
        let size = self.preprocessing.size;
        let pixel = |at: usize| [(at % size.width) as u8, (at / size.width) as u8, 200];
        Picture((0..size.width * size.height).map(pixel).collect())
    }

    fn most_inputs(&self, _: usize) -> usize {
        self.most_pictures
    }

    fn batching(&self) -> Batching {
        Batching::EqualLengths
    }

    fn cannot_run(&self, count: usize, _: usize, cause: &str) -> Error {
        let size = self.preprocessing.size;
        Error::Inference(format!(
            "the image model cannot run an input of [{count}, 3, {}, {}], which its \
             preprocessor_config.json asks for. {cause}",
            size.height, size.width
        ))
    }

    /// One vector a picture. Of an output that has one for each token, it is the first.
    fn run(
        &self,
        session: &mut Session,
        batch: &[&Picture],
        options: RunOptions,
    ) -> Result<Vec<f32>> {
        let (size, (name, element)) = (self.preprocessing.size, &self.input);
        let numbers = batch.iter().flat_map(|picture| self.preprocessing.numbers(picture));
        let pixels = tensor(
            vec![batch.len(), 3, size.height, size.width],
            numbers.map(f64::from),
            *element,
        )?;
        let options = options.with_outputs(OutputSelector::no_default().with(&self.output));
        let outputs = session.run_with_options(vec![(name.as_str(), pixels)], &options)?;
        let (shape, numbers) = floats(&outputs[self.output.as_str()])?;
        match shape[..] {
            [count, dim] | [count, dim, 1, 1] | [count, (1..), dim]
                if count == batch.len() as i64
                    && dim > 0
                    && [0, dim as usize].contains(&self.dim) =>
            {
                let of_picture = numbers.chunks(numbers.len() / batch.len());
                Ok(of_picture.flat_map(|numbers| &numbers[..dim as usize]).copied().collect())
            }
            _ => Err(Error::Inference(format!(
                "{} has shape {shape:?}, and not [pictures, width]",
                self.output
            ))),
        }
    }
}
