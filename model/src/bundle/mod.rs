//! A bundle: a model's files and a manifest that says all there is to know about using them.

mod encoder_folder;
mod hub;
mod manifest;
mod source;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub use encoder_folder::TextOverrides;
pub use hub::DownloadProgress;
pub use manifest::{ItemTower, Pooling, Precision, ScoreKind, TableSpec, TextSpec};
use manifest::{MANIFEST, Manifest};
pub use source::ModelSource;
use xxhash_rust::xxh3::Xxh3;

use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Bundle {
    folder: PathBuf,
    manifest: Manifest,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Copying {
    Bytes,
    /// Only for files that nobody will write to again.
    HardLinks,
}

impl Bundle {
    /// Opens a folder that has a `bundle.toml`.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::new(folder, Manifest::read(folder)?)
    }

    /// Finds or downloads a model. Of several graphs, it takes the first of `precisions` on offer.
    /// Also returns the source, pinned to the revision that was used.
    pub fn fetch(
        source: &ModelSource,
        precisions: &[Precision],
        overrides: &TextOverrides,
        progress: DownloadProgress,
    ) -> Result<(Self, ModelSource)> {
        let (folder, pinned) = match source {
            ModelSource::Folder(folder) => (folder.clone(), source.clone()),
            ModelSource::Hub(model) => {
                let (folder, model) = hub::download(model, precisions, progress)?;
                (folder, ModelSource::Hub(model))
            }
        };
        if !folder.is_dir() {
            let problem = if folder.exists() { "is a file" } else { "does not exist" };
            let wanted = "a bundle folder, a folder with an ONNX text encoder, or hf:OWNER/NAME";
            return Err(Error::invalid(&folder, format!("the model {problem}; give {wanted}")));
        }
        let bundle = if folder.join(MANIFEST).exists() {
            Self::open(&folder)?.with_overrides(overrides)
        } else {
            let overrides = overrides.clone().or(source.known_settings());
            Self::new(&folder, encoder_folder::read(&folder, precisions, &overrides)?)?
        };
        Ok((bundle, pinned))
    }

    fn new(folder: &Path, manifest: Manifest) -> Result<Self> {
        if let Some(missing) = manifest.files().find(|file| !folder.join(file).is_file()) {
            return Err(Error::invalid(folder, format!("the model lacks its file {missing}")));
        }
        Ok(Self { folder: folder.to_owned(), manifest })
    }

    pub fn with_overrides(mut self, overrides: &TextOverrides) -> Self {
        if let ItemTower::Text(spec) = &mut self.manifest.item {
            overrides.apply(spec);
        }
        self
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn item(&self) -> &ItemTower {
        &self.manifest.item
    }

    pub fn text(&self) -> Option<&TextSpec> {
        match self.item() {
            ItemTower::Text(spec) => Some(spec),
            ItemTower::Table(_) => None,
        }
    }

    pub fn score(&self) -> ScoreKind {
        self.manifest.score.kind
    }

    /// The size of the bundle's files.
    pub fn bytes(&self) -> Result<u64> {
        self.bytes_of(self.manifest.files())
    }

    pub(crate) fn bytes_of<'a>(&self, files: impl Iterator<Item = &'a String>) -> Result<u64> {
        let size = |path: PathBuf| Ok(fs::metadata(&path).map_err(Error::io(&path))?.len());
        files.map(|file| size(self.folder.join(file))).sum()
    }

    /// Writes a self-contained bundle into `folder`, with only the files that are used.
    pub fn copy_to(&self, folder: &Path, copying: Copying) -> Result<Self> {
        for file in self.manifest.files() {
            let (from, to) = (self.folder.join(file), folder.join(file));
            fs::create_dir_all(to.parent().unwrap_or(folder)).map_err(Error::io(&to))?;
            // Some file systems have no hard links.
            if copying == Copying::Bytes || fs::hard_link(&from, &to).is_err() {
                let mut source = File::open(&from).map_err(Error::io(&from))?;
                let copied = File::create(&to).and_then(|mut to| io::copy(&mut source, &mut to));
                copied.map_err(Error::io(&to))?;
            }
        }
        self.manifest.write(folder)?;
        Self::open(folder)
    }

    /// A hash of the files and the manifest: of everything that decides the vectors.
    pub fn fingerprint(&self) -> Result<String> {
        let mut hasher = Xxh3::new();
        hasher.update(self.manifest.to_toml(&self.folder)?.as_bytes());
        for path in self.manifest.files().map(|file| self.folder.join(file)) {
            let hashed = File::open(&path).and_then(|mut file| io::copy(&mut file, &mut hasher));
            hashed.map_err(Error::io(&path))?;
        }
        Ok(format!("{:032x}", hasher.digest128()))
    }
}
