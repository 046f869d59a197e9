//! A bundle: a model's files and the manifest that says how to use them.

mod declarations;
mod encoder;
mod files;
mod manifest;
mod repository;
mod rules;
mod source;
mod text_spec;
mod towers;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use declarations::TextOverrides;
pub use encoder::{FetchOptions, SAFETENSORS};
pub use files::{Copying, copy_files, fingerprint_of};
use manifest::{BundleManifest, FORMAT, MANIFEST};
pub use manifest::{Link, ScoreKind};
pub use repository::Repository;
pub use rules::MOST_STEPS;
pub use source::ModelSource;
use tempfile::TempDir;
pub use text_spec::TextSpec;
pub use towers::*;

use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Bundle {
    folder: PathBuf,
    manifest: BundleManifest,
    /// The folder of graphs that were just built. It is removed with the last clone.
    temporary: Option<Arc<TempDir>>,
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
                let read = |repository: &Repository| Self::of_encoder(repository, &wanted);
                let (bundle, pinned) = Repository::on_hub(model, wanted.progress.clone(), read)?;
                return Ok((bundle, ModelSource::Hub(pinned)));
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
        let copying = if self.temporary.is_some() { Copying::HardLinks } else { copying };
        copy_files(self.manifest.files(), &self.folder, folder, copying)?;
        self.manifest.write(folder)?;
        Self::open(folder)
    }

    /// A hash of the files and the manifest: of everything that decides the vectors.
    pub fn fingerprint(&self) -> Result<String> {
        fingerprint_of(&self.manifest.to_toml(&self.folder)?, self.manifest.files(), &self.folder)
    }
}
