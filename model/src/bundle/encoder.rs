//! Makes a bundle of a text encoder's repository: from its weights, or from a graph that it ships.

use std::path::Path;

use tempfile::TempDir;

use super::declarations::{Declarations, EXPORT_ADVICE, Module, TOKENIZER, TextOverrides};
use super::manifest::{BundleManifest, FORMAT, Score};
use super::repository::Repository;
use super::text_spec::TextSpec;
use super::towers::ItemTower;
use crate::transformer::{self, Config, Dense, Transformer};
use crate::{Device, DownloadProgress, Error, Pooling, Precision, Result};

pub const SAFETENSORS: &str = "model.safetensors";

/// How to get a text encoder.
pub struct FetchOptions<'a> {
    pub device: Device,
    /// By default the one that suits the device.
    pub precision: Option<Precision>,
    pub overrides: TextOverrides,
    /// Where a folder for built graphs may be made.
    pub scratch: &'a Path,
    pub progress: DownloadProgress,
}

/// The manifest's files are in the new folder if there is one, and else in the repository's.
///
/// A graph at the top of a repository is the model. One in `onnx/` is an export of the weights
/// beside it, and graphs that are built from those are faster and take less memory.
pub fn read(
    repository: &Repository,
    wanted: &FetchOptions,
) -> Result<(BundleManifest, Option<TempDir>)> {
    let declarations = Declarations::read(repository)?;
    let score = declarations.score().map_err(|detail| repository.invalid(detail))?;
    let transformer = buildable(repository, &declarations, wanted)?;
    let folders: &[_] = if transformer.is_ok() { &[""] } else { &["", "onnx/"] };
    let (spec, folder) = match (shipped_graph(repository, wanted, folders), transformer) {
        (Some((file, precision)), _) => {
            (take_graph(repository, &declarations, wanted, file, precision)?, None)
        }
        (_, Ok(transformer)) => {
            let (spec, folder) = build(repository, &declarations, wanted, &transformer)?;
            (spec, Some(folder))
        }
        (_, Err(obstacle)) => return Err(no_graph(repository, wanted, &obstacle)),
    };
    let (item, score) = (Some(ItemTower::Text(spec)), Score { kind: score, ..Score::default() });
    Ok((BundleManifest { format: FORMAT, item, score, ..BundleManifest::default() }, folder))
}

/// The inner error says why no graph can be built. No weights are downloaded yet.
fn buildable(
    repository: &Repository,
    declarations: &Declarations,
    wanted: &FetchOptions,
) -> Result<Result<Transformer, String>> {
    let mut dense = Vec::new();
    for module @ Module { class, path } in &declarations.other_modules {
        let weights = format!("{path}/{SAFETENSORS}");
        dense.push(match (module.is("Dense"), repository.has(&weights)) {
            (true, true) => {
                let config = repository.json(&format!("{path}/config.json"))?;
                Dense::new(&config, repository.folder.join(weights))
            }
            (true, false) => Err(format!("it has no {weights}")),
            (false, _) => Err(format!("modules.json lists {class}")),
        });
    }
    if let Some(missing) = [SAFETENSORS, TOKENIZER].iter().find(|file| !repository.has(file)) {
        return Ok(Err(format!("it has no {missing}")));
    } else if wanted.overrides.pooling == Some(Pooling::Graph) {
        return Ok(Err("--pooling graph takes a graph that pools by itself".into()));
    }
    Ok(Config::parse(&declarations.config).and_then(|config| {
        let dense = dense.into_iter().collect::<Result<_, _>>()?;
        Ok(Transformer { config, weights: repository.folder.join(SAFETENSORS), dense })
    }))
}

fn build(
    repository: &Repository,
    declarations: &Declarations,
    wanted: &FetchOptions,
    transformer: &Transformer,
) -> Result<(TextSpec, TempDir)> {
    let precision = wanted.precision.unwrap_or(match wanted.device {
        Device::Cpu => Precision::Int8,
        Device::Cuda(_) => Precision::Fp16,
    });
    let spec =
        declarations.spec(precision, Some(transformer.config.most_tokens()), &wanted.overrides);
    let spec = spec.map_err(|detail| repository.invalid(detail))?;
    repository.get(SAFETENSORS)?;
    for Module { path, .. } in &declarations.other_modules {
        repository.get(&format!("{path}/{SAFETENSORS}"))?;
    }

    let folder = std::fs::create_dir_all(wanted.scratch)
        .and_then(|()| TempDir::with_prefix_in("building-", wanted.scratch))
        .map_err(Error::io(wanted.scratch))?;
    let tokenizer = folder.path().join(TOKENIZER);
    std::fs::copy(repository.get(TOKENIZER)?, &tokenizer).map_err(Error::io(&tokenizer))?;
    transformer.build(precision, spec.pooling, folder.path())?;
    let spec = TextSpec {
        graph: transformer::CPU_GRAPH.into(),
        cuda_graph: (precision != Precision::Int8).then(|| transformer::CUDA_GRAPH.into()),
        external_data: vec![transformer::WEIGHTS.into()],
        built: true,
        ..spec
    };
    Ok((spec, folder))
}

fn take_graph(
    repository: &Repository,
    declarations: &Declarations,
    wanted: &FetchOptions,
    graph: String,
    precision: Precision,
) -> Result<TextSpec> {
    let spec = declarations.spec(precision, declarations.positions(), &wanted.overrides);
    let spec = spec.map_err(|detail| repository.invalid(detail))?;
    if let Some(module) =
        declarations.other_modules.first().filter(|_| spec.pooling != Pooling::Graph)
    {
        return Err(repository.invalid(format!(
            "modules.json lists {}, which runs outside the graph. Export a graph that includes \
             it, and pass --pooling graph",
            module.class
        )));
    }
    repository.get(TOKENIZER)?;
    let external_data = repository.get_graph(&graph)?;
    Ok(TextSpec { graph, external_data, ..spec })
}

/// Best first. On CUDA, int8 operators run on the CPU. A shipped fp16 graph comes after fp32 there,
/// since the server runs it on a CPU too.
fn graph_names(wanted: &FetchOptions) -> impl Iterator<Item = (&'static str, Precision)> {
    const FOR_THIS_PROCESSOR: &str = if cfg!(target_arch = "aarch64") {
        "model_qint8_arm64.onnx"
    } else {
        "model_quint8_avx2.onnx"
    };
    let precisions = match (wanted.precision, wanted.device) {
        (Some(precision), _) => vec![precision],
        (None, Device::Cpu) => vec![Precision::Int8, Precision::Fp32, Precision::Fp16],
        (None, Device::Cuda(_)) => vec![Precision::Fp32, Precision::Fp16, Precision::Int8],
    };
    precisions.into_iter().flat_map(|precision| {
        let names: &[_] = match precision {
            Precision::Int8 => &["model_quantized.onnx", "model_int8.onnx", FOR_THIS_PROCESSOR],
            Precision::Fp16 => &["model_fp16.onnx"],
            Precision::Fp32 => &["model.onnx"],
        };
        names.iter().map(move |&name| (name, precision))
    })
}

fn shipped_graph(
    repository: &Repository,
    wanted: &FetchOptions,
    folders: &[&str],
) -> Option<(String, Precision)> {
    let places =
        |(name, precision)| folders.iter().map(move |at| (format!("{at}{name}"), precision));
    graph_names(wanted).flat_map(places).find(|(file, _)| repository.has(file))
}

fn no_graph(repository: &Repository, wanted: &FetchOptions, obstacle: &str) -> Error {
    let others =
        Vec::from_iter(repository.files.iter().filter(|file| file.ends_with(".onnx")).cloned());
    repository.invalid(match &others[..] {
        [] => format!(
            "it has no bundle.toml and no ONNX graph, and none can be built from its weights: \
             {obstacle}. {EXPORT_ADVICE}"
        ),
        _ => format!(
            "it has {} but none of {}. Choose another --precision, or rename the graph",
            others.join(", "),
            Vec::from_iter(graph_names(wanted).map(|(name, _)| name)).join(", ")
        ),
    })
}
