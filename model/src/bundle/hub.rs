//! Downloads the files of a text encoder from the Hugging Face Hub into its usual cache.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError};
use serde::{Deserialize, Serialize};

use super::encoder_folder::{self, choose_graph};
use super::manifest::{Precision, stays_inside};
use super::source::HubModel;
use crate::runtime::cache_folder;
use crate::{Error, Result};

/// Hears how many bytes of the file being downloaded have arrived, and how many it has.
pub type DownloadProgress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// A revision's files. Kept on disk, since a cached snapshot does not say whether it is complete.
#[derive(Serialize, Deserialize)]
struct Listing {
    commit: String,
    files: Vec<String>,
}

/// Returns the snapshot's folder and the model pinned to its commit. A commit that has been
/// downloaded before needs no network.
pub fn download(
    model: &HubModel,
    precisions: &[Precision],
    progress: DownloadProgress,
) -> Result<(PathBuf, HubModel)> {
    let failed = |detail| Error::Download { model: model.to_string(), detail };
    let explained = |error| failed(explain(error));
    let repository = HFClientSync::new().map_err(explained)?.model(&model.owner, &model.name);

    let kept_at = cache_folder()?.join("hub").join(model.to_string().replace([':', '/'], "--"));
    let kept = fs::read(&kept_at).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let listing = match kept {
        Some(Listing { commit, files }) if model.revision.as_ref() == Some(&commit) => {
            Listing { commit, files }
        }
        kept => match (repository.info().maybe_revision(model.revision.clone()).send(), kept) {
            (Ok(info), _) => {
                let listing = Listing {
                    commit: info.sha.ok_or_else(|| failed("the Hub names no commit".into()))?,
                    files: info.siblings.into_iter().flatten().map(|f| f.rfilename).collect(),
                };
                keep(&listing, &kept_at).map_err(Error::io(&kept_at))?;
                listing
            }
            (Err(HFError::Request { .. }), Some(kept)) => {
                tracing::warn!("the Hub is unreachable: using {model} as it was last downloaded");
                kept
            }
            (Err(error), _) => return Err(explained(error)),
        },
    };

    let graph = choose_graph(&listing.files, precisions).map_err(failed)?;
    let declarations = listing.files.iter().filter(|file| encoder_folder::is_declaration(file));
    let mut folder = PathBuf::new();
    for file in declarations.chain(&graph.external_data).chain([&graph.file]) {
        if !stays_inside(file) {
            return Err(failed(format!("it lists {file}, which is outside its folder")));
        }
        let request = repository.download_file().filename(file).revision(&listing.commit);
        folder = request.progress(Forward(progress.clone())).send().map_err(explained)?;
        Path::new(file).components().for_each(|_| _ = folder.pop());
    }
    Ok((folder, HubModel { revision: Some(listing.commit), ..model.clone() }))
}

fn keep(listing: &Listing, path: &Path) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(listing)?)?;
    file.persist(path)?;
    Ok(())
}

fn explain(error: HFError) -> String {
    let advice = match error {
        HFError::Request { .. } => "Check the network, or give --model a folder with the files",
        _ => "Check the name, and set HF_TOKEN if the model is private or gated",
    };
    format!("{error}. {advice}")
}

struct Forward(DownloadProgress);

impl ProgressHandler for Forward {
    fn on_progress(&self, event: &ProgressEvent) {
        match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                files.iter().for_each(|file| (self.0)(file.bytes_completed, file.total_bytes));
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            }) => (self.0)(*bytes_completed, *total_bytes),
            _ => {}
        }
    }
}
