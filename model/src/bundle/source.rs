//! How a user names a model.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::declarations::TextOverrides;
use crate::Pooling;
use crate::hub::HubModel;

const NO_MODEL: &str = "(none)";
const DEFAULT_OWNER: &str = "sentence-transformers";
const DEFAULT_NAME: &str = "all-MiniLM-L6-v2";
const DEFAULT_REVISION: &str = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum ModelSource {
    Folder(PathBuf),
    Hub(HubModel),
    /// For items that have no text.
    None,
}

impl ModelSource {
    /// Xenova's ONNX export of the default model leaves out the files that declare these.
    pub(super) fn known_settings(&self) -> TextOverrides {
        match self {
            Self::Hub(model) if model.owner == "Xenova" && model.name == DEFAULT_NAME => {
                TextOverrides {
                    pooling: Some(Pooling::Mean),
                    max_tokens: Some(256),
                    ..TextOverrides::default()
                }
            }
            _ => TextOverrides::default(),
        }
    }

    /// Whether `pinned` is what this source may have resolved to.
    pub fn covers(&self, pinned: &Self) -> bool {
        match (self, pinned) {
            (Self::Hub(a), Self::Hub(b)) => (&a.owner, &a.name) == (&b.owner, &b.name),
            _ => self == pinned,
        }
    }
}

impl Default for ModelSource {
    fn default() -> Self {
        Self::Hub(HubModel {
            owner: DEFAULT_OWNER.into(),
            name: DEFAULT_NAME.into(),
            revision: Some(DEFAULT_REVISION.into()),
        })
    }
}

impl FromStr for ModelSource {
    type Err = String;

    /// A folder is made absolute, since another process may be the one to read it.
    fn from_str(text: &str) -> Result<Self, String> {
        if text == NO_MODEL {
            return Ok(Self::None);
        }
        let Some(reference) = text.strip_prefix("hf:") else {
            return std::path::absolute(text).map(Self::Folder).map_err(|error| error.to_string());
        };
        let (repository, revision) = match reference.split_once('@') {
            Some((repository, revision)) => (repository, Some(revision)),
            None => (reference, None),
        };
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match repository.split_once('/') {
            Some((owner, name))
                if is_name(owner)
                    && is_name(name)
                    && revision.is_none_or(|revision| revision.split('/').all(is_name)) =>
            {
                let revision = revision.map(String::from);
                Ok(Self::Hub(HubModel { owner: owner.into(), name: name.into(), revision }))
            }
            _ => Err(format!("expected hf:OWNER/NAME or hf:OWNER/NAME@REVISION, got {text}")),
        }
    }
}

impl fmt::Display for ModelSource {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(formatter),
            Self::Hub(model) => model.fmt(formatter),
            Self::None => NO_MODEL.fmt(formatter),
        }
    }
}

impl TryFrom<String> for ModelSource {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<ModelSource> for String {
    fn from(source: ModelSource) -> Self {
        source.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hub_names_round_trip_and_cannot_hold_paths() {
        for name in ["hf:a/b", "hf:a/b.c@main", "hf:a/b@refs/pr/3", "(none)"] {
            assert_eq!(name.parse::<ModelSource>().unwrap().to_string(), name);
        }
        for name in ["hf:", "hf:a", "hf:a/b/c", "hf:../b", "hf:a/b@", "hf:a/b@../c", ""] {
            assert!(name.parse::<ModelSource>().is_err(), "{name}");
        }
    }
}
