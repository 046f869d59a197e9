//! The files of a text encoder, in a folder or on the Hub.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::manifest::stays_inside;
use crate::hub::{Snapshot, files_in};
use crate::{Error, Result};

pub struct Repository<'a> {
    pub folder: &'a Path,
    pub files: Vec<String>,
    snapshot: Option<&'a Snapshot<'a>>,
}

impl<'a> Repository<'a> {
    pub fn in_folder(folder: &'a Path) -> Result<Self> {
        Ok(Self { folder, files: files_in(folder).map_err(Error::io(folder))?, snapshot: None })
    }

    pub fn on_hub(snapshot: &'a Snapshot<'a>) -> Self {
        Self { folder: &snapshot.folder, files: snapshot.files.clone(), snapshot: Some(snapshot) }
    }

    pub fn has(&self, file: &str) -> bool {
        self.files.iter().any(|other| other == file)
    }

    /// Downloads the file if need be.
    pub fn get(&self, file: &str) -> Result<PathBuf> {
        if !stays_inside(file) {
            return Err(self.invalid(format!("it names {file}, which is outside its folder")));
        }
        self.snapshot.filter(|_| self.has(file)).map_or(Ok(()), |hub| hub.download(file))?;
        let path = self.folder.join(file);
        if !path.is_file() {
            return Err(self.invalid(format!("the model lacks its file {file}")));
        }
        Ok(path)
    }

    /// A missing file declares nothing, and reads as null.
    pub fn json(&self, file: &str) -> Result<Value> {
        if !self.has(file) {
            return Ok(Value::Null);
        }
        let path = self.get(file)?;
        let text = fs::read_to_string(&path).map_err(Error::io(&path))?;
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| Error::invalid(&path, error))
    }

    pub fn invalid(&self, detail: impl ToString) -> Error {
        match self.snapshot {
            Some(hub) => Error::invalid(hub.model.to_string().as_ref(), detail),
            None => Error::invalid(self.folder, detail),
        }
    }
}
