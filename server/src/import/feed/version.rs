//! How the version of a feed that was last imported is known again.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::import::Files;
use crate::import::digest::digest;
use crate::import::download::{Download, Validators};
use crate::import::url::SecretUrl;

/// The lists have an entry for each path.
#[derive(Default, Serialize, Deserialize)]
pub struct Version {
    /// A hash of the paths and the flags.
    pub source: String,
    pub digest: Option<String>,
    pub validators: Vec<Validators>,
    ends_with_line_break: Vec<Option<bool>>,
}

impl Version {
    /// A password is left out even of the hash, since it might be guessed.
    pub fn source_of(files: &Files, flags: &str) -> Result<String> {
        let mut hash = Sha256::new_with_prefix(flags);
        for path in &files.paths {
            let url = SecretUrl::parse(path)?.map(|url| url.expose().clone());
            let url = url.map(|url| String::from(&url[url::Position::BeforeHost..]));
            hash.update(format!("\0{}", url.unwrap_or_else(|| path.display().to_string())));
        }
        Ok(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// Once all URLs are downloaded.
    pub fn of(files: &Files, source: String) -> Result<Self> {
        let downloads = || files.paths.iter().map(|path| files.download_of(path));
        let validators = downloads().map(|download| Some(download?.validators.clone()));
        let endings =
            downloads().map(|download| download.map_or(Ok(None), Download::ends_with_line_break));
        Ok(Self {
            source,
            digest: digest(files, "")?,
            validators: validators.map(Option::unwrap_or_default).collect(),
            ends_with_line_break: endings.collect::<Result<_>>()?,
        })
    }

    /// A table that is cut short is still a table, and its server need not say how long it is.
    pub fn ends_early(&self, earlier: &Self) -> bool {
        let mut endings = self.ends_with_line_break.iter().zip(&earlier.ends_with_line_break);
        endings.any(|endings| endings == (&Some(false), &Some(true)))
    }
}
