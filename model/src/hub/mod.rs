//! A model's files on the Hugging Face Hub, downloaded on demand into the Hub's usual cache.
//!
//! The Hub's own client is not used, since its Xet transfers take memory that cannot be bounded.

mod client;
mod settings;

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use self::client::{Client, Failure};
pub use self::settings::HubSettings;
use crate::{Error, Result};

/// Hears how many bytes of the file being downloaded have arrived, and how many it has.
pub type DownloadProgress = Arc<dyn Fn(u64, u64) + Send + Sync>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HubModel {
    pub owner: String,
    pub name: String,
    pub revision: Option<String>,
}

impl fmt::Display for HubModel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "hf:{}/{}", self.owner, self.name)?;
        self.revision.iter().try_for_each(|revision| write!(formatter, "@{revision}"))
    }
}

/// A revision's files. Kept on disk, since a cached snapshot does not say whether it is complete.
#[derive(Serialize, Deserialize)]
struct Listing {
    commit: String,
    files: Vec<String>,
}

/// One commit of a model. What has been downloaded of it before needs no network.
pub struct Snapshot<'a> {
    settings: &'a HubSettings,
    /// Pinned to the commit.
    pub model: HubModel,
    pub folder: PathBuf,
    pub files: Vec<String>,
    progress: DownloadProgress,
    client: OnceCell<Client<'a>>,
}

impl<'a> Snapshot<'a> {
    /// Listings are kept in the folder `listings`.
    pub fn open(
        settings: &'a HubSettings,
        model: &HubModel,
        listings: &Path,
        progress: DownloadProgress,
    ) -> Result<Self> {
        let repository = settings.cache.join(format!("models--{}--{}", model.owner, model.name));
        let kept_at = |model: &HubModel| listings.join(model.to_string().replace([':', '/'], "--"));
        let pinned = |commit: &str| HubModel { revision: Some(commit.into()), ..model.clone() };
        let kept = fs::read(kept_at(model)).ok();
        let kept = kept.and_then(|json| serde_json::from_slice::<Listing>(&json).ok());
        let listing = match kept {
            Some(kept) if model.revision.as_ref() == Some(&kept.commit) => kept,
            kept => match ask_for_listing(settings, model) {
                Ok(listing) => {
                    for path in [kept_at(model), kept_at(&pinned(&listing.commit))] {
                        keep(&listing, &path).map_err(Error::io(&path))?;
                    }
                    listing
                }
                Err(Failure::Offline) => (kept.or_else(|| cached_by_others(&repository, model)))
                    .ok_or_else(|| failed(model, Failure::Offline))?,
                Err(failure @ Failure::Unreachable(_)) => {
                    let kept = kept.ok_or_else(|| failed(model, failure))?;
                    tracing::warn!(
                        "the Hub is unreachable: using {model} as it was last downloaded"
                    );
                    kept
                }
                Err(failure) => return Err(failed(model, failure)),
            },
        };
        let Listing { commit, files } = listing;
        let (model, folder) = (pinned(&commit), repository.join("snapshots").join(commit));
        Ok(Self { settings, model, folder, files, progress, client: OnceCell::new() })
    }

    /// `file` must stay inside the folder. It appears there whole or not at all.
    pub fn download(&self, file: &str) -> Result<()> {
        let (path, HubModel { owner, name, revision }) = (self.folder.join(file), &self.model);
        if path.is_file() {
            return Ok(());
        }
        let in_file = |failure| failed(&self.model, format!("{file}: {failure}"));
        let client = match self.client.get() {
            Some(client) => client,
            None => Client::new(self.settings)
                .map(|new| self.client.get_or_init(|| new))
                .map_err(in_file)?,
        };
        let partial_path = path.with_added_extension("incomplete");
        let partial = open_locked(&partial_path).map_err(Error::io(&partial_path))?;
        if path.is_file() {
            // Another process had the lock. What it renamed is gone, and one made since is empty.
            _ = fs::remove_file(&partial_path);
            return Ok(());
        }
        let start = [&**owner, name, "resolve", revision.as_deref().unwrap_or_default()];
        let url_path = Vec::from_iter(start.into_iter().chain(file.split('/')));
        client.download(&url_path, &partial, &*self.progress).map_err(in_file)?;
        fs::rename(&partial_path, &path).map_err(Error::io(&path))
    }
}

fn failed(model: &HubModel, detail: impl ToString) -> Error {
    Error::Download { model: model.to_string(), detail: detail.to_string() }
}

fn ask_for_listing(settings: &HubSettings, model: &HubModel) -> Result<Listing, Failure> {
    #[derive(Deserialize)]
    struct Info {
        sha: String,
        siblings: Vec<Sibling>,
    }
    #[derive(Deserialize)]
    struct Sibling {
        rfilename: String,
    }

    let mut path = vec!["api", "models", &model.owner, &model.name];
    path.extend(model.revision.iter().flat_map(|revision| ["revision", revision]));
    match serde_json::from_slice(&Client::new(settings)?.json(&path)?) {
        Ok(Info { sha, siblings }) if is_commit(&sha) => Ok(Listing {
            commit: sha,
            files: siblings.into_iter().map(|of| of.rfilename).collect(),
        }),
        _ => Err(Failure::Unreachable("the answer names no commit and files".into())),
    }
}

/// It becomes the name of a folder.
fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// What Hugging Face's own tools have left in the cache.
fn cached_by_others(repository: &Path, model: &HubModel) -> Option<Listing> {
    let revision = model.revision.as_deref().unwrap_or("main");
    let commit = fs::read_to_string(repository.join("refs").join(revision));
    let commit = commit.as_deref().map_or(revision, str::trim).to_owned();
    let files = files_in(&repository.join("snapshots").join(&commit)).ok()?;
    is_commit(&commit).then_some(Listing { commit, files })
}

/// Those in `folder` and one level below it, which is as deep as a model's files lie.
pub fn files_in(folder: &Path) -> io::Result<Vec<String>> {
    let names = |folder: &Path| {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(folder)?.map(|entry| entry.map(name)).collect::<io::Result<Vec<_>>>()
    };
    let mut files = Vec::new();
    for name in names(folder)? {
        match names(&folder.join(&name)) {
            Ok(inner) => files.extend(inner.iter().map(|inner| format!("{name}/{inner}"))),
            Err(_) => files.push(name),
        }
    }
    files.sort();
    Ok(files)
}

fn open_locked(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let file = File::options().create(true).append(true).open(path)?;
    file.lock().map(|()| file)
}

fn keep(listing: &Listing, path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(listing)?)?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests;
