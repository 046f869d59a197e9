//! The files of an import, and the flags that say how to read them.

use std::fmt;
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use encoding_rs::Encoding;

use super::OnImportProgress;
use super::download::{Download, DownloadLimits, Validators};
use super::history::{ImportKind, ImportOutcome, ImportRecord, RejectedRow};
use super::spelling::{Convention, DateOrder};
use super::url::{SecretUrl, may_be_url};
use crate::error::quoted;
use crate::store::Database;

/// The path that stands for standard input.
pub const STDIN: &str = "-";

#[derive(Clone, Default)]
pub struct Files {
    /// Files, folders and URLs, and `-` for standard input. Once a URL is downloaded, a name that
    /// may be shown stands in its place.
    pub paths: Vec<PathBuf>,
    /// Each with that name.
    pub downloads: Vec<(PathBuf, Download)>,
    pub download_limits: DownloadLimits,
    pub encoding: Option<&'static Encoding>,
    /// Names for a file with no header.
    pub columns: Option<Vec<String>>,
    /// Beside `columns`.
    pub first_row: Option<FirstRow>,
    pub quoting: Quoting,
    pub sheet: Option<String>,
    /// The one file or folder to read within a zip or a folder.
    pub part: Option<String>,
    pub decimal: Option<Convention>,
    pub date_order: Option<DateOrder>,
    /// The memory that a reader of Parquet, xlsx or a zip may take.
    pub memory_bytes: u64,
    pub skip_bad_rows: bool,
    pub dry_run: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum FirstRow {
    Header,
    Data,
}

/// How a table writes a quote within quotes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Quoting {
    #[default]
    Doubled,
    Backslash,
    /// Quotes are plain text.
    None,
}

impl Files {
    /// Fails for a file that is missing, before anything is made on disk.
    pub fn check(&self) -> Result<()> {
        self.paths.iter().try_for_each(|file| check(file))
    }

    /// Like `are_all_urls`, it counts only those that are not downloaded yet.
    pub fn has_urls(&self) -> bool {
        self.paths.iter().any(|path| !matches!(self.url_of(path), Ok(None)))
    }

    pub(super) fn are_all_urls(&self) -> bool {
        self.paths.iter().all(|path| matches!(self.url_of(path), Ok(Some(_))))
    }

    /// Downloads the URLs that are not here yet.
    pub async fn download(&mut self, folder: &Path, progress: &OnImportProgress) -> Result<()> {
        self.download_changed(&[], folder, progress).await
    }

    /// Leaves a URL where it is if it has not changed. `known` has an entry for each path, or none.
    pub(super) async fn download_changed(
        &mut self,
        known: &[Validators],
        folder: &Path,
        progress: &OnImportProgress,
    ) -> Result<()> {
        for at in 0..self.paths.len() {
            let Some(url) = self.url_of(&self.paths[at])? else { continue };
            let (known, limits) =
                (known.get(at).cloned().unwrap_or_default(), self.download_limits);
            if let Some(download) = Download::fetch(&url, &known, limits, folder, progress).await? {
                let number =
                    if self.paths.len() > 1 { format!(" ({})", at + 1) } else { "".into() };
                self.paths[at] = (url.name() + &number).into();
                self.downloads.push((self.paths[at].clone(), download));
            }
        }
        Ok(())
    }

    fn url_of(&self, path: &Path) -> Result<Option<SecretUrl>> {
        if self.download_of(path).is_some() { Ok(None) } else { SecretUrl::parse(path) }
    }

    pub(super) fn download_of(&self, path: &Path) -> Option<&Download> {
        self.downloads.iter().find(|(name, _)| name == path).map(|(_, download)| download)
    }

    /// `None` for standard input.
    pub(super) fn open(&self, path: &Path) -> io::Result<Option<File>> {
        let Some(download) = self.download_of(path) else {
            return (path != Path::new(STDIN)).then(|| File::open(path)).transpose();
        };
        let mut file = download.file.try_clone()?;
        file.rewind()?;
        Ok(Some(file))
    }

    /// For an error that may quote what was downloaded.
    pub(super) fn without_secrets(&self, error: anyhow::Error) -> anyhow::Error {
        let message = format!("{error:#}");
        let hidden = self.hide_secrets(&message);
        if hidden == message { error } else { anyhow!(hidden) }
    }

    pub(super) fn hide_secrets(&self, message: &str) -> String {
        let urls = self.downloads.iter().map(|(_, download)| &download.url);
        urls.fold(message.into(), |message, url| url.hide_in(message))
    }

    /// Reports a bad row, or fails for it.
    pub(super) fn skip(
        &self,
        file: &Path,
        place: Place,
        error: &anyhow::Error,
    ) -> Result<RejectedRow> {
        if !self.skip_bad_rows {
            bail!("{place}: {error:#}. Fix the row, or import with --skip-bad-rows");
        }
        let error = self.without_secrets(anyhow!("{error:#}"));
        tracing::warn!("skipped {}: {place}: {error}", file.display());
        let (file, place) = (file.display().to_string(), place.to_string());
        Ok(RejectedRow { file, place, reason: error.to_string() })
    }

    /// Adds an import of these files to the history, unless it is a dry run.
    pub(super) async fn record(
        &self,
        database: &Database,
        kind: ImportKind,
        outcome: Result<ImportOutcome, &anyhow::Error>,
    ) {
        if !self.dry_run {
            let names = self.paths.iter().map(|path| path.display().to_string());
            let outcome = outcome.map_err(|error| self.hide_secrets(&format!("{error:#}")));
            ImportRecord::new(kind, names, outcome).store(database).await;
        }
    }
}

/// Where a row stands.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// Its file within a folder or a zip, or else empty.
    pub part: &'a str,
    pub line: u64,
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if !self.part.is_empty() {
            write!(formatter, "{}, ", quoted(self.part))?;
        }
        write!(formatter, "line {}", self.line)
    }
}

fn check(path: &Path) -> Result<()> {
    if path == Path::new(STDIN) || SecretUrl::parse(path)?.is_some() {
        return Ok(());
    }
    match std::fs::metadata(path) {
        Ok(_) => Ok(()),
        Err(error) if may_be_url(path) => bail!(
            "cannot read a file whose name is like a URL: {error}; check the path, or start the \
             URL with http:// or https://"
        ),
        Err(error) => bail!("cannot read {}: {error}; check the path", path.display()),
    }
}

/// A file that Nextup exported, as UTF-8, however an editor or a shell has saved it since.
pub fn open_text(path: &Path) -> Result<impl io::Read + use<>> {
    let file =
        fs_err::File::open(if path == Path::new(STDIN) { Path::new("/dev/stdin") } else { path })?;
    Ok(encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file))
}
