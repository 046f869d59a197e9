//! A bundle: a model's files and the manifest that says how to use them.

mod declarations;
mod encoder;
mod manifest;
mod repository;
mod rules;
mod source;
mod text_spec;
mod towers;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use declarations::TextOverrides;
pub use encoder::FetchOptions;
use manifest::{BundleManifest, FORMAT, MANIFEST};
pub use manifest::{Link, ScoreKind};
use repository::Repository;
pub use rules::MOST_STEPS;
pub use source::ModelSource;
use tempfile::TempDir;
pub use text_spec::TextSpec;
pub use towers::*;
use xxhash_rust::xxh3::Xxh3;

use crate::hub::{self, Snapshot};
use crate::runtime::cache_folder;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Bundle {
    folder: PathBuf,
    manifest: BundleManifest,
    /// The folder of graphs that were just built. It is removed with the last clone.
    temporary: Option<Arc<TempDir>>,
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
        let manifest = BundleManifest::read(folder)?;
        rules::check(&manifest).map_err(|fault| Error::invalid(&folder.join(MANIFEST), fault))?;
        Self::new(folder, manifest)
    }

    /// Finds, downloads or builds a model. Also returns the source, pinned to the revision used.
    pub fn fetch(source: &ModelSource, mut wanted: FetchOptions) -> Result<(Self, ModelSource)> {
        wanted.overrides = wanted.overrides.or(source.known_settings());
        let folder = match source {
            ModelSource::Folder(folder) => folder,
            ModelSource::None => {
                let item = Some(ItemTower::None {});
                let manifest = BundleManifest { format: FORMAT, item, ..BundleManifest::default() };
                return Ok((Self::new(wanted.scratch, manifest)?, ModelSource::None));
            }
            ModelSource::Hub(model) => {
                let cache = cache_folder()?;
                let of_user = cache.parent().unwrap_or(&cache).to_owned();
                let settings = hub::HubSettings::read(|name| std::env::var(name).ok(), of_user);
                let progress = wanted.progress.clone();
                let snapshot = Snapshot::open(&settings, model, &cache.join("hub"), progress)?;
                let bundle = Self::of_encoder(&Repository::on_hub(&snapshot), &wanted)?;
                return Ok((bundle, ModelSource::Hub(snapshot.model.clone())));
            }
        };
        if !folder.is_dir() {
            let problem = if folder.exists() { "is a file" } else { "does not exist" };
            let wanted = "a bundle folder, a folder with a text encoder, or hf:OWNER/NAME";
            return Err(Error::invalid(folder, format!("the model {problem}; give {wanted}")));
        } else if !folder.join(MANIFEST).exists() {
            return Ok((
                Self::of_encoder(&Repository::in_folder(folder)?, &wanted)?,
                source.clone(),
            ));
        }
        let bundle = Self::open(folder)?.with_overrides(&wanted.overrides);
        bundle.check_links().map(|()| (bundle, source.clone()))
    }

    fn of_encoder(repository: &Repository, wanted: &FetchOptions) -> Result<Self> {
        let (manifest, built) = encoder::read(repository, wanted)?;
        let bundle = Self::new(built.as_ref().map_or(repository.folder, TempDir::path), manifest)?;
        Ok(Self { temporary: built.map(Arc::new), ..bundle })
    }

    fn new(folder: &Path, manifest: BundleManifest) -> Result<Self> {
        if let Some(missing) = manifest.files().find(|file| !folder.join(file).is_file()) {
            return Err(Error::invalid(folder, format!("the model lacks its file {missing}")));
        }
        Ok(Self { folder: folder.to_owned(), manifest, temporary: None })
    }

    fn check_links(&self) -> Result<()> {
        let real = |path: &Path| fs::canonicalize(path).map_err(Error::io(path));
        for file in self.manifest.files() {
            if !real(&self.folder.join(file))?.starts_with(real(&self.folder)?) {
                let detail = format!("{file} links outside the bundle's folder; copy the file in");
                return Err(Error::invalid(&self.folder, detail));
            }
        }
        Ok(())
    }

    /// Drops the reference cases if the settings change the vectors.
    pub fn with_overrides(mut self, overrides: &TextOverrides) -> Self {
        if let Some(ItemTower::Text(spec)) = &mut self.manifest.item {
            let declared = spec.clone();
            overrides.apply(spec);
            self.manifest.cases.take_if(|_| *spec != declared);
        }
        self
    }

    pub(crate) fn manifest(&self) -> &BundleManifest {
        &self.manifest
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The manifest's `[item]` table, for showing to a user. Code asks [`Bundle::item_encoder`].
    pub fn declared_item_tower(&self) -> Option<&ItemTower> {
        self.manifest.item.as_ref()
    }

    pub fn reads_user_field(&self, name: &str) -> bool {
        self.manifest
            .graphs()
            .flat_map(|spec| spec.fields(InputSource::UserField))
            .any(|field| field == name)
    }

    pub fn has_cases(&self) -> bool {
        self.manifest.cases.is_some()
    }

    /// In Unix seconds.
    pub fn trained_until(&self) -> Option<i64> {
        self.manifest.trained_until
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
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        for file in self.manifest.files() {
            let (from, to) = (self.folder.join(file), folder.join(file));
            fs::create_dir_all(to.parent().unwrap_or(folder)).map_err(Error::io(&to))?;
            let may_link = copying == Copying::HardLinks || self.temporary.is_some();
            // Some file systems have no hard links.
            if !may_link || fs::hard_link(&from, &to).is_err() {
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
