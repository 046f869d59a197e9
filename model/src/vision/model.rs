//! An image model's folder: its graphs, and the file that says how to use them.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::config::VisionConfig;
use super::network;
use super::preprocessing::Preprocessing;
use crate::bundle::{Repository, SAFETENSORS, copy_files, fingerprint_of};
use crate::hub::HubModel;
use crate::transformer::{CPU_GRAPH, CUDA_GRAPH, WEIGHTS};
use crate::{Copying, DownloadProgress, Error, ModelSource, Result};

const MANIFEST: &str = "image-model.json";
const PREPROCESSOR: &str = "preprocessor_config.json";
const DEFAULT_REVISION: &str = "ed25f3a31f01632728cabb09d1542f84ab7b0056";

#[derive(Clone, Debug)]
pub struct ImageModel {
    pub(super) folder: PathBuf,
    pub(super) spec: ImageSpec,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ImageSpec {
    pub graph: String,
    /// Only a model that was built from its weights has one.
    pub cuda_graph: Option<String>,
    pub external_data: Vec<String>,
    /// The graph's outputs that may be the vector, the best first.
    pub outputs: Vec<String>,
    pub preprocessing: Preprocessing,
}

impl ImageModel {
    pub fn default_source() -> ModelSource {
        let (owner, name) = ("facebook".into(), "dinov2-small".into());
        ModelSource::Hub(HubModel { owner, name, revision: Some(DEFAULT_REVISION.into()) })
    }

    /// Opens a folder that [`ImageModel::fetch`] wrote.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST);
        let json = fs::read(&path).map_err(Error::io(&path))?;
        let spec = serde_json::from_slice(&json).map_err(|error| Error::invalid(&path, error))?;
        Ok(Self { folder: folder.to_owned(), spec })
    }

    /// Downloads, builds or copies a model into `folder`. Also returns the source, pinned to the
    /// revision used.
    pub fn fetch(
        source: &ModelSource,
        folder: &Path,
        progress: DownloadProgress,
    ) -> Result<(Self, ModelSource)> {
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        let read = |repository: &Repository| ImageSpec::take(repository, folder);
        let (spec, source) = match source {
            ModelSource::Hub(model) => {
                let (spec, pinned) = Repository::on_hub(model, progress, read)?;
                (spec, ModelSource::Hub(pinned))
            }
            ModelSource::Folder(from) if from.is_dir() => {
                (read(&Repository::in_folder(from)?)?, source.clone())
            }
            _ => {
                let advice =
                    "there is no such folder; give an image model's folder, or hf:OWNER/NAME";
                return Err(Error::invalid(source.to_string().as_ref(), advice));
            }
        };
        let path = folder.join(MANIFEST);
        let json =
            serde_json::to_vec_pretty(&spec).map_err(|error| Error::invalid(&path, error))?;
        fs::write(&path, json).map_err(Error::io(&path))?;
        Ok((Self { folder: folder.to_owned(), spec }, source))
    }

    /// Only for files that nobody will write to again.
    pub fn link_into(&self, folder: &Path) -> Result<Self> {
        copy_files(self.files(), &self.folder, folder, Copying::HardLinks)?;
        Self::open(folder)
    }

    pub fn preprocessing(&self) -> &Preprocessing {
        &self.spec.preprocessing
    }

    /// A hash of everything that decides the vectors.
    pub fn fingerprint(&self) -> Result<String> {
        fingerprint_of("", self.files(), &self.folder)
    }

    /// The size of its files.
    pub fn bytes(&self) -> Result<u64> {
        let size = |path: PathBuf| Ok(fs::metadata(&path).map_err(Error::io(&path))?.len());
        self.files().map(|file| size(self.folder.join(file))).sum()
    }

    fn files(&self) -> impl Iterator<Item = &str> {
        self.spec.files().chain([MANIFEST])
    }
}

impl ImageSpec {
    /// As for text, a graph at the top of a repository is the model. One in `onnx/` is an export of
    /// the weights beside it, and serves only if no graph can be built from those.
    fn take(repository: &Repository, folder: &Path) -> Result<Self> {
        if !repository.has(PREPROCESSOR) {
            return Err(
                repository.invalid(format!("it is no image model: it has no {PREPROCESSOR}"))
            );
        }
        let config = repository.json("config.json")?;
        let preprocessing =
            Preprocessing::parse(&repository.json(PREPROCESSOR)?, &config["model_type"]).map_err(
                |detail| repository.invalid(format!("{PREPROCESSOR} is not supported: {detail}")),
            )?;
        let buildable = match repository.has(SAFETENSORS) {
            true => VisionConfig::parse(&config),
            false => Err(format!("it has no {SAFETENSORS}")),
        };
        let graphs = &["model.onnx", "onnx/model.onnx"][..if buildable.is_ok() { 1 } else { 2 }];
        match (graphs.iter().find(|graph| repository.has(graph)), buildable) {
            (Some(&graph), _) => {
                let (external_data, outputs) =
                    (repository.get_graph(graph)?, usual_outputs(&config));
                let spec = Self {
                    graph: graph.into(),
                    cuda_graph: None,
                    external_data,
                    outputs,
                    preprocessing,
                };
                copy_files(spec.files(), repository.folder, folder, Copying::Bytes).map(|()| spec)
            }
            (None, Ok(config)) => {
                network::build(&config, &repository.get(SAFETENSORS)?, preprocessing.size, folder)?;
                Ok(Self {
                    graph: CPU_GRAPH.into(),
                    cuda_graph: Some(CUDA_GRAPH.into()),
                    external_data: vec![WEIGHTS.into()],
                    outputs: vec![network::OUTPUT.into()],
                    preprocessing,
                })
            }
            (None, Err(obstacle)) => Err(repository.invalid(format!(
                "it has no model.onnx, and no graph can be built from its weights: {obstacle}. \
                 Export it to ONNX, and put model.onnx in a folder with its {PREPROCESSOR}"
            ))),
        }
    }

    fn files(&self) -> impl Iterator<Item = &str> {
        [&self.graph]
            .into_iter()
            .chain(&self.cuda_graph)
            .chain(&self.external_data)
            .map(String::as_str)
    }
}

/// The pooler of a ViT is left untrained when a classifier's checkpoint is exported.
fn usual_outputs(config: &Value) -> Vec<String> {
    let is_vit = matches!(config["model_type"].as_str(), Some("vit" | "deit"));
    let pooler = (!is_vit).then_some("pooler_output");
    [Some(network::OUTPUT), pooler, Some("last_hidden_state")]
        .into_iter()
        .flatten()
        .map(String::from)
        .collect()
}
