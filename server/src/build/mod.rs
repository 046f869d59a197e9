//! The stages of a re-index. Each reads what the earlier ones left in the generation's folder and
//! in the [`Checkpoint`], and can start again after a crash. They all block.

mod check;
pub mod clean;
mod encode;
mod progress;
mod snapshot;
mod table;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
pub use check::quality_verdict;
use nextup_index::{BuildOptions, Index, IndexWriter, Metric};
use nextup_model::{Bundle, Copying, DeviceRequest, ItemTower, ScoreKind};
pub use progress::{Progress, Report, Stage};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use crate::budget::Budget;
use crate::catalog::Catalog;
use crate::generation::{self, Checksums, Items, Manifest, Recipe};
use crate::inference::{self, EncoderOutput, ModelChoice};
use crate::store::files;

pub struct Build {
    pub folder: PathBuf,
    /// The active generation's folder.
    pub active: Option<PathBuf>,
    pub choice: ModelChoice,
    pub device: DeviceRequest,
    pub force: bool,
    pub budget: Budget,
    pub catalog: Catalog,
    pub output: EncoderOutput,
    pub progress: Progress,
    pub runtime: Handle,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// The first that is not finished.
    pub stage: Stage,
    recipe: Option<Recipe>,
    /// Whether the model is the one being served, so that an item it fails on is the item's fault.
    proven_model: bool,
    device: String,
    revision: i64,
    /// Encoder output after this number may belong to items that the snapshot lacks.
    pub output_at_snapshot: i64,
    rows: u32,
    dim: usize,
    checksums: Checksums,
}

impl Build {
    /// Runs the checkpoint's stage, one of those before `Publish`, and moves it on to the next.
    pub fn advance(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        match checkpoint.stage {
            Stage::Prepare => self.prepare(checkpoint)?,
            Stage::Snapshot => snapshot::run(self, checkpoint)?,
            Stage::Encode => self.encode(checkpoint)?,
            Stage::Graph => self.graph(checkpoint)?,
            Stage::Check => check::run(self, checkpoint)?,
            Stage::Publish | Stage::Clean => return Ok(()),
        }
        files::sync(&self.folder)?;
        checkpoint.stage = checkpoint.stage.next();
        Ok(())
    }

    pub fn bundle(&self) -> Result<Bundle> {
        Ok(Bundle::open(&self.folder.join(generation::MODEL))?)
    }

    fn prepare(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let progress = self.progress.clone();
        let downloading =
            Arc::new(move |done, total: u64| progress.advance(done as f64 / total.max(1) as f64));
        let chosen = self.choice.resolve(self.active.as_deref(), self.device, downloading)?;
        self.budget.require(inference::needs(&chosen.bundle, chosen.device.device)?)?;
        self.choice
            .unused_by(&chosen.bundle)
            .into_iter()
            .for_each(|unused| self.progress.warn(unused));

        let active =
            self.active.as_deref().and_then(|folder| Some((folder, Manifest::read(folder).ok()?)));
        if let Some((folder, manifest)) =
            active.as_ref().filter(|_| chosen.copying == Copying::HardLinks)
        {
            let damaged = "the active generation's copy of the model is damaged; pass --model";
            manifest.checksums.verify_part(folder, generation::MODEL).context(damaged)?;
        }
        files::recreate_folder(&self.folder)?;
        files::sync(self.folder.parent().unwrap_or(&self.folder))?;
        let bundle = chosen.bundle.copy_to(&self.folder.join(generation::MODEL), chosen.copying)?;
        let fingerprint = bundle.fingerprint()?;
        checkpoint.proven_model =
            active.is_some_and(|(_, active)| active.recipe.fingerprint == fingerprint);
        checkpoint.recipe =
            Some(Recipe { model: chosen.source, fingerprint, text_fields: chosen.text_fields });
        checkpoint.checksums.seal(&self.folder, generation::MODEL)
    }

    fn encode(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        files::recreate_folder(&self.index_folder())?;
        self.progress.update(Report::forget_vectors);
        let (bundle, items) = (self.bundle()?, self.items()?);
        let writer = match bundle.item() {
            ItemTower::Text(spec) => encode::run(self, checkpoint, &bundle, spec, &items)?,
            ItemTower::Table(spec) => table::run(self, checkpoint, &bundle, spec, &items)?,
        };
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
            let built = writer.finish(&BuildOptions { memory_bytes, progress: &progress })?;
            self.progress.update(|report| report.sizes.graph = Some(built));
        }
        checkpoint.checksums.seal(&self.folder, generation::INDEX)
    }

    fn items(&self) -> Result<Items> {
        Items::open(&self.folder.join(generation::ITEMS))
    }

    fn index_folder(&self) -> PathBuf {
        self.folder.join(generation::INDEX)
    }
}

impl Checkpoint {
    fn recipe(&self) -> Result<&Recipe> {
        self.recipe.as_ref().context("the job's checkpoint has no model")
    }
}

fn metric(bundle: &Bundle) -> Metric {
    match bundle.score() {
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
