//! How the version of a feed that was last imported is known again.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::import::Files;
use crate::import::digest::digest;
use crate::import::download::{Download, Ending, Validators};
use crate::import::url::SecretUrl;

/// The lists have an entry for each path.
#[derive(Default, Serialize, Deserialize)]
pub struct Version {
    /// A hash of the paths and the flags.
    pub source: String,
    pub digest: Option<String>,
    pub validators: Vec<Validators>,
    endings: Vec<Ending>,
    /// Why the catalogue is not in step with this version, though it was imported.
    pub problem: Option<String>,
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
        let endings =
            downloads().map(|download| download.map_or(Ok(Ending::default()), Download::ending));
        let endings = endings.collect::<Result<Vec<_>>>()?;
        // A body that is cut short has the validators of the whole, and a 304 would keep it for good.
        let validators = downloads().zip(&endings).map(|(download, ending)| {
            let whole = download.filter(|_| !ending.may_be_cut);
            whole.map(|download| download.validators.clone()).unwrap_or_default()
        });
        let validators = validators.collect();
        Ok(Self { source, digest: digest(files, "")?, validators, endings, problem: None })
    }

    pub fn may_be_cut(&self) -> bool {
        self.endings.iter().any(|ending| ending.may_be_cut)
    }

    /// A table that is cut short is still a table, so only a change in how it ends can show that.
    pub fn sign_of_cut(&self, earlier: &Self, deletes: bool) -> Option<&'static str> {
        self.endings.iter().zip(&earlier.endings).find_map(|(now, before)| {
            let has_lost_break =
                (before.has_line_break, now.has_line_break) == (Some(true), Some(false));
            if has_lost_break && (deletes || now.may_be_cut) {
                return Some("it ends within a line");
            }
            (deletes && now.may_be_cut && !before.may_be_cut)
                .then_some("it lacks items, and its server no longer says how long it is")
        })
    }
}
