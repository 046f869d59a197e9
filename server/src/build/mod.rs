//! The stages of a re-index. Each reads what the earlier ones left in the generation's folder and
//! in the [`Checkpoint`], and can start again after a crash. They all block.

mod behavior;
mod check;
pub mod clean;
mod device;
mod distribute;
mod encode;
mod evaluation;
mod exchange;
mod inherit;
mod progress;
mod snapshot;
mod whiten;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
pub use check::quality_verdict;
pub use distribute::help;
pub use exchange::Exchange;
use nextup_index::{BuildOptions, Index, IndexWriter, Metric};
use nextup_model::{Bundle, Copying, DeviceRequest, ScoreKind, Workload};
pub use progress::{Progress, Report, Stage};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use self::inherit::ReusableVectors;
use crate::behavior::EventChoice;
use crate::budget::Budget;
use crate::catalog::{Catalog, Events};
use crate::generation::{
    self, Blend, BuildSettings, BundleNames, Checksums, FitPoint, Generation, Items, Manifest,
    Summary, Tuning,
};
use crate::inference::{self, EncoderOutput, ModelChoice, WorkerGpu};
use crate::serving::Overlay;
use crate::store::{files, now_millis};

/// For tuning, which comes before the check has picked a beam.
const PROVISIONAL_EF: usize = 256;

pub struct Build {
    pub folder: PathBuf,
    /// The active generation's folder.
    pub active: Option<PathBuf>,
    pub choice: ModelChoice,
    pub event_choice: EventChoice,
    pub device: DeviceRequest,
    pub gpu: WorkerGpu,
    pub force: bool,
    /// Whether to inherit no graph, whitening or ranker.
    pub full: bool,
    pub budget: Budget,
    pub catalog: Catalog,
    pub events: Events,
    pub output: EncoderOutput,
    /// With it, other workers can help to encode.
    pub exchange: Option<Exchange>,
    pub has_other_workers: bool,
    pub progress: Progress,
    pub runtime: Handle,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// The first that is not finished.
    pub stage: Stage,
    /// The id of the data dir that has the files.
    pub made_in: String,
    /// Those of them that the object store has too.
    pub files: Option<Checksums>,
    #[serde(rename = "recipe")]
    settings: Option<BuildSettings>,
    /// Whether the model is the one being served, so that an item it fails on is the item's fault.
    proven_model: bool,
    device: String,
    revision: i64,
    /// Encoder output after this number may belong to items that the snapshot lacks.
    pub output_at_snapshot: i64,
    rows: u32,
    dim: usize,
    whitened_at: Option<FitPoint>,
    events: u64,
    half_life_seconds: Option<f64>,
    popular_at: Option<i64>,
    #[serde(rename = "activity")]
    event_offset: i64,
    blend: Option<Blend>,
    tuned_at: Option<FitPoint>,
    tuning: Tuning,
    checksums: Checksums,
}

impl Build {
    /// Runs the checkpoint's stage, one of those before `Publish`, and moves it on to the next.
    ///
    /// False if the process must end before the next, since ONNX Runtime and CUDA cannot be unloaded.
    pub fn advance(&self, checkpoint: &mut Checkpoint) -> Result<bool> {
        let has_run = self.minding_gpu(checkpoint, |checkpoint| self.run_stage(checkpoint))?;
        Ok(has_run
            && !(checkpoint.stage == Stage::Graph && self.bundle()?.workload() != Workload::Lookup))
    }

    fn run_stage(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        match checkpoint.stage {
            Stage::Prepare => self.prepare(checkpoint)?,
            Stage::Snapshot => snapshot::run(self, checkpoint)?,
            Stage::Encode => self.encode(checkpoint)?,
            Stage::Graph => self.graph(checkpoint)?,
            Stage::Behavior => behavior::build_tables(self, checkpoint)?,
            Stage::Tune => behavior::tune(self, checkpoint)?,
            Stage::Check => check::run(self, checkpoint)?,
            Stage::Publish | Stage::Clean | Stage::Evaluate => return Ok(()),
        }
        files::sync(&self.folder)?;
        checkpoint.stage = checkpoint.stage.next();
        Ok(())
    }

    /// What another machine needs to go on from the checkpoint, or to serve its generation.
    pub fn files(&self, checkpoint: &Checkpoint) -> Result<Checksums> {
        let mut files = checkpoint.checksums.clone();
        let rest = if checkpoint.stage < Stage::Publish { "" } else { generation::MANIFEST };
        files.seal(&self.folder, rest).map(|()| files)
    }

    /// The log names users, so it must not outlast the job. Call it once the check is done.
    pub fn remove_log(&self) -> Result<()> {
        files::remove_folder(&self.log_folder())
    }

    pub fn bundle(&self) -> Result<Bundle> {
        Ok(Bundle::open(&self.folder.join(generation::MODEL))?)
    }

    fn prepare(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let progress = self.progress.clone();
        let downloading =
            Arc::new(move |done, total: u64| progress.advance(done as f64 / total.max(1) as f64));
        files::recreate_folder(&self.folder)?;
        files::sync(self.folder.parent().unwrap_or(&self.folder))?;
        let (active, device) = (self.active.as_deref(), self.find_device()?);
        let chosen =
            self.choice.resolve(active, device, &self.budget, &self.folder, downloading)?;
        self.budget.require(inference::needs(&chosen.bundle, chosen.device.gpu.is_some())?)?;
        chosen.warnings.into_iter().for_each(|warning| self.progress.warn(warning));
        self.report_device(&chosen.device);

        let active = self.active.as_deref().zip(self.active_manifest());
        if let Some((folder, manifest)) =
            active.as_ref().filter(|_| chosen.copying == Copying::HardLinks)
        {
            let damaged = "the active generation's copy of the model is damaged; pass --model";
            manifest.checksums.verify_part(folder, generation::MODEL).context(damaged)?;
        }
        let bundle = chosen.bundle.copy_to(&self.folder.join(generation::MODEL), chosen.copying)?;
        let fingerprint = bundle.fingerprint()?;
        let inherited = active.map(|(_, active)| active.settings);
        let proven = inherited.as_ref().filter(|settings| settings.fingerprint == fingerprint);
        checkpoint.proven_model = proven.is_some();
        checkpoint.settings = Some(BuildSettings {
            model: chosen.source,
            fingerprint,
            precision: Some(chosen.precision),
            known_since: proven.map_or_else(now_millis, |settings| settings.known_since),
            text_fields: chosen.text_fields,
            whitening: self
                .choice
                .whitening
                .or(inherited.as_ref().map(|settings| settings.whitening))
                .unwrap_or(true),
            events: self
                .event_choice
                .over(inherited.map(|settings| settings.events).unwrap_or_default()),
        });
        BundleNames::write(&self.folder.join(generation::NAMES), &bundle)?;
        checkpoint.checksums.seal(&self.folder, generation::NAMES)?;
        checkpoint.checksums.seal(&self.folder, generation::MODEL)
    }

    fn encode(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        files::recreate_folder(&self.index_folder())?;
        self.progress.update(Report::forget_vectors);
        let (bundle, items) = (self.bundle()?, self.items()?);
        let whitens = whiten::is_wanted(checkpoint.settings()?, &bundle);
        let inherited = if whitens { whiten::inherit(self, checkpoint)? } else { None };
        let is_settled = !whitens || inherited.is_some();
        let same = is_settled
            .then(|| ReusableVectors::find(self, checkpoint, &bundle, inherited))
            .flatten();
        let mut writer = encode::run(self, checkpoint, &bundle, &items, same.as_ref())?;
        checkpoint.whitened_at = None;
        if whitens {
            whiten::run(self, checkpoint, &mut writer, inherited)?;
        }
        same.map(|same| same.copy_into(&mut writer, &items, &self.folder)).transpose()?;
        writer.suspend()?;
        checkpoint.checksums.seal(&self.folder, generation::INPUT_KEYS)?;
        files::sync(&self.index_folder())
    }

    fn graph(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let folder = self.index_folder();
        if Index::open(&folder).is_err() {
            let writer = IndexWriter::resume(
                &folder,
                checkpoint.rows,
                checkpoint.dim,
                metric(&self.bundle()?),
            )?;
            let memory_bytes = self.budget.split().job.graph_bytes;
            let progress = |share| {
                self.progress.advance(share);
                true
            };
            let options = BuildOptions { memory_bytes, progress: &progress };
            let built = writer.finish_after(self.earlier_index().as_ref(), &options)?;
            self.progress.update(|report| report.sizes.graph = Some(built));
        }
        checkpoint.checksums.seal(&self.folder, generation::INDEX)
    }

    fn active_manifest(&self) -> Option<Manifest> {
        Manifest::read(self.active.as_ref()?).ok()
    }

    /// As far as the checkpoint tells. The check fills in what it measures.
    fn manifest_of(&self, checkpoint: &Checkpoint) -> Result<Manifest> {
        let (settings, bundle) = (checkpoint.settings()?.clone(), self.bundle()?);
        let summary = Summary {
            model: settings.model.clone(),
            precision: inference::precision_of(&bundle),
            device: checkpoint.device.clone(),
            items: checkpoint.rows,
            items_without_vector: self.progress.report().items_without_vector,
            dim: checkpoint.dim,
            metric: metric(&bundle),
            ef: PROVISIONAL_EF,
            recall: 0.0,
            disk_bytes: checkpoint.checksums.bytes_of(""),
            whitened: checkpoint.whitened_at.is_some(),
            events: checkpoint.events,
            event_weights: settings.events.weights.clone(),
            popular_half_life_seconds: checkpoint.half_life_seconds,
            tuning: checkpoint.tuning,
            comparison: None,
        };
        Ok(Manifest {
            format: generation::FORMAT,
            revision: checkpoint.revision,
            settings,
            summary,
            blend: checkpoint.blend.clone().context("the job's checkpoint has no blend")?,
            whitened_at: checkpoint.whitened_at,
            tuned_at: checkpoint.tuned_at,
            popular_at: checkpoint.popular_at,
            event_offset: checkpoint.event_offset,
            checksums: checkpoint.checksums.clone(),
        })
    }

    /// The generation being built, as a server would read it.
    fn overlay_with(&self, manifest: Manifest) -> Result<Overlay> {
        Overlay::new(Arc::new(Generation::with(manifest, 0, &self.folder)?), &self.folder)
    }

    fn log_folder(&self) -> PathBuf {
        self.folder.join("log")
    }

    fn items(&self) -> Result<Items> {
        Items::open(&self.folder.join(generation::ITEMS))
    }

    fn index_folder(&self) -> PathBuf {
        self.folder.join(generation::INDEX)
    }
}

impl Checkpoint {
    fn origin(&self) -> FitPoint {
        FitPoint { revision: self.revision, items: self.rows, events: self.events }
    }

    fn settings(&self) -> Result<&BuildSettings> {
        self.settings.as_ref().context("the job's checkpoint has no model")
    }
}

fn metric(bundle: &Bundle) -> Metric {
    match bundle.vector_space().score {
        ScoreKind::Cosine => Metric::Cosine,
        ScoreKind::Dot => Metric::Dot,
    }
}

/// Starts the index, unless the disk is too full for it.
fn create_index(folder: &Path, bundle: &Bundle, rows: u32, dim: usize) -> Result<IndexWriter> {
    let (finished, working) = nextup_index::file_bytes(rows.into(), dim);
    let needed = finished + working;
    if let Some(free) = files::free_bytes(folder).filter(|&free| free < needed) {
        let (needed, free) = (bytesize::ByteSize(needed), bytesize::ByteSize(free));
        anyhow::bail!("the index takes {needed} of disk, but {} has {free} free", folder.display());
    }
    Ok(IndexWriter::create(folder, rows, dim, metric(bundle))?)
}
