//! Which attribute has an item's picture, where pictures may come from, and which model reads them.

use std::path::PathBuf;

use nextup_model::ModelSource;
use serde::{Deserialize, Serialize};

use super::address::{Address, Location};
use super::networks::AllowedNetworks;
use crate::catalog::Item;

/// As `--image-field`, it turns pictures off.
pub const NO_FIELD: &str = "none";

/// What the user has set. Whatever is unset is inherited.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PictureChoice {
    pub field: Option<String>,
    pub root: Option<PathBuf>,
    pub networks: Option<AllowedNetworks>,
    pub model: Option<ModelSource>,
    /// Whether it holds only if there are pictures. Otherwise a setting needs a field.
    pub is_conditional: bool,
}

/// What a generation is built with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PictureSettings {
    pub field: String,
    pub root: Option<PathBuf>,
    pub networks: AllowedNetworks,
    /// Pinned to a revision.
    pub model: ModelSource,
    pub fingerprint: String,
}

pub struct PictureSource {
    pub address: Address,
    /// A hash of all that decides the vector: the model, the address, and a file's root.
    pub key: u128,
}

impl PictureChoice {
    /// Whether it names an attribute.
    pub fn is_on(&self) -> bool {
        self.field.as_deref().is_some_and(|field| field != NO_FIELD)
    }

    /// Only where pictures may come from. A server holds all of its jobs to that.
    pub fn access(&self) -> Self {
        let (root, networks) = (self.root.clone(), self.networks.clone());
        let is_conditional = root.is_some() || networks.is_some();
        Self { root, networks, is_conditional, ..Self::default() }
    }

    /// Puts its root and its networks, where it has them, in place of a generation's.
    pub fn override_access(&self, settings: &mut PictureSettings) {
        settings.root = self.root.clone().or(settings.root.take());
        if let Some(networks) = &self.networks {
            settings.networks = networks.clone();
        }
    }

    /// The pictures of `built` once more, under this choice's access. What a job can inherit from
    /// `active` is left to that, since a model's source or a root may be gone.
    pub fn repeating(
        &self,
        built: Option<&PictureSettings>,
        active: Option<&PictureSettings>,
    ) -> Self {
        let Some(mut built) = built.cloned() else {
            return Self { field: Some(NO_FIELD.into()), ..Self::default() };
        };
        self.override_access(&mut built);
        let has_model = active.is_some_and(|active| active.fingerprint == built.fingerprint);
        Self {
            field: Some(built.field),
            root: built
                .root
                .filter(|root| active.is_none_or(|active| active.root.as_ref() != Some(root))),
            networks: Some(built.networks),
            model: Some(built.model).filter(|_| !has_model),
            is_conditional: false,
        }
    }

    /// Whether a generation with these settings is what it asks for.
    pub fn describes(&self, built: Option<&PictureSettings>) -> bool {
        let Some(built) = built else { return !self.is_on() };
        self.field.as_ref().is_none_or(|field| *field == built.field)
            && (self.root.is_none() || self.root == built.root)
            && self.networks.as_ref().is_none_or(|networks| *networks == built.networks)
            && self.model.as_ref().is_none_or(|model| model.covers(&built.model))
    }
}

impl PictureSettings {
    /// `None` if the item names no picture.
    pub fn source_of(&self, item: &Item) -> Option<PictureSource> {
        let address = Address::first_in(item.attributes.get(&self.field)?)?;
        let root =
            self.root.as_ref().filter(|_| matches!(address.location(), Ok(Location::File(_))));
        let root = root.map_or(&[][..], |root| root.as_os_str().as_encoded_bytes());
        let parts = [self.fingerprint.as_bytes(), root, address.as_str().as_bytes()];
        Some(PictureSource { key: xxhash_rust::xxh3::xxh3_128(&parts.join(&0)), address })
    }
}
