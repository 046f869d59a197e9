//! Turns addresses into open files, from a folder or from the web.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use futures_util::future::join_all;

use super::address::{Address, Location};
use super::download::FetchError::{self, Lasting};
use super::download::{Downloader, Patience};
use super::folder::open_under;
use super::settings::PictureSettings;
use crate::store::blocking;

/// A picture's file, or why there is none.
pub type Fetched = Result<File, FetchError>;

pub struct Fetcher {
    settings: PictureSettings,
    scratch: PathBuf,
    /// It reads the system's certificates, which a catalogue of files does not need.
    downloader: OnceLock<Result<Downloader, String>>,
}

impl Fetcher {
    /// Downloads are nameless files in `scratch`.
    pub fn new(settings: &PictureSettings, scratch: &Path) -> Self {
        Self {
            settings: settings.clone(),
            scratch: scratch.to_owned(),
            downloader: OnceLock::new(),
        }
    }

    /// In the order of `addresses`. Each takes a file descriptor.
    pub async fn fetch_all(&self, addresses: &[Address]) -> Vec<Fetched> {
        join_all(Vec::from_iter(addresses.iter().map(|address| self.fetch(address)))).await
    }

    async fn fetch(&self, address: &Address) -> Fetched {
        match address.location().map_err(Lasting)? {
            Location::Web(url) => {
                let new =
                    || Downloader::new(&self.settings.networks, Patience::default(), &self.scratch);
                let downloader = self.downloader.get_or_init(new).as_ref();
                downloader.map_err(|reason| Lasting(reason.clone()))?.get(url).await
            }
            Location::File(path) => {
                let root =
                    self.settings.root.clone().ok_or_else(|| {
                        Lasting("it is no URL, and --image-root is not set".into())
                    })?;
                let path = path.to_owned();
                blocking(move || Ok(open_under(&root, &path)))
                    .await
                    .map_err(|error| Lasting(error.to_string()))?
                    .map_err(Lasting)
            }
        }
    }
}
