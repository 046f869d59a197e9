//! Which model a build uses: the one asked for, else the active generation's, else the default.

use std::path::Path;

use anyhow::{Context, Result};
use nextup_model::{
    Bundle, Copying, Device, DeviceChoice, DeviceRequest, DownloadProgress, ModelSource, Precision,
    TextOverrides, TextSpec,
};
use serde::{Deserialize, Serialize};

use crate::catalog::TextFields;
use crate::generation::{self, Manifest};

/// What the user has said about the model. Whatever is unsaid is inherited.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelChoice {
    pub model: Option<ModelSource>,
    pub precision: Option<Precision>,
    pub overrides: TextOverrides,
    pub text_fields: Option<TextFields>,
    pub whitening: Option<bool>,
}

pub struct Chosen {
    pub bundle: Bundle,
    pub source: ModelSource,
    pub device: DeviceChoice,
    pub text_fields: TextFields,
    /// A generation's files never change, so they can be shared. A user's may, and are copied.
    pub copying: Copying,
}

impl ModelChoice {
    /// `active` is the folder of the active generation. This may download.
    pub fn resolve(
        &self,
        active: Option<&Path>,
        device: DeviceRequest,
        progress: DownloadProgress,
    ) -> Result<Chosen> {
        let inherited = active.map(|folder| {
            let recipe = Manifest::read(folder)?.recipe;
            anyhow::Ok((recipe, Bundle::open(&folder.join(generation::MODEL))?))
        });
        let inherited = match inherited.transpose() {
            Err(_) if self.model.is_some() => None,
            outcome => {
                outcome.context("the active generation's model is unreadable; pass --model")?
            }
        };
        let inherited_fields = inherited.as_ref().map(|(recipe, _)| recipe.text_fields.clone());
        let text_fields = self.text_fields.clone().or(inherited_fields).unwrap_or_default();

        let at_hand = match &self.model {
            Some(ModelSource::Folder(folder)) => Bundle::open(folder).ok(),
            Some(ModelSource::Hub(_)) => None,
            None => inherited.as_ref().map(|(_, bundle)| bundle.clone()),
        };
        // Looking for a GPU may install gigabytes, which a table has no use for.
        let device = match at_hand
            .filter(|bundle| !bundle.needs_runtime() && device == DeviceRequest::Auto)
        {
            Some(_) => DeviceChoice { device: Device::Cpu, reason: "a table runs no model".into() },
            None => device.choose()?,
        };

        let mut overrides = self.overrides.clone();
        let source = match (&self.model, inherited) {
            (Some(source), _) => source.clone(),
            (None, None) => ModelSource::default(),
            (None, Some((recipe, bundle))) => match (bundle.text(), self.precision) {
                (Some(spec), Some(wanted)) if wanted != spec.precision => {
                    overrides = overrides.or(settings_of(spec));
                    recipe.model
                }
                _ => {
                    let (bundle, source) = (bundle.with_overrides(&overrides), recipe.model);
                    return Ok(Chosen {
                        bundle,
                        source,
                        device,
                        text_fields,
                        copying: Copying::HardLinks,
                    });
                }
            },
        };
        let precisions =
            self.precision.as_ref().map_or(device.device.precisions(), std::slice::from_ref);
        let (bundle, source) = Bundle::fetch(&source, precisions, &overrides, progress)?;
        Ok(Chosen { bundle, source, device, text_fields, copying: Copying::Bytes })
    }

    /// Says so if some of these settings have no effect on `bundle`.
    pub fn unused_by(&self, bundle: &Bundle) -> Option<String> {
        let said = Self { model: None, whitening: None, ..self.clone() } != Self::default();
        match (bundle.text(), self.precision) {
            (None, _) if said => {
                Some("this bundle has no use for the settings of a text encoder".into())
            }
            (Some(spec), Some(wanted)) if wanted != spec.precision => {
                Some(format!("the bundle is {}, whatever --precision says", spec.precision))
            }
            _ => None,
        }
    }

    /// Whether a generation with this recipe and bundle is what these settings ask for.
    pub fn describes(&self, recipe: &generation::Recipe, bundle: &Bundle) -> bool {
        self.model.as_ref().is_none_or(|model| model.covers(&recipe.model))
            && bundle.text().is_none_or(|spec| {
                self.precision.is_none_or(|precision| precision == spec.precision)
                    && self.overrides.clone().or(settings_of(spec)) == settings_of(spec)
                    && self.whitening.is_none_or(|whitening| whitening == recipe.whitening)
                    && self.text_fields.as_ref().is_none_or(|fields| *fields == recipe.text_fields)
            })
    }
}

fn settings_of(spec: &TextSpec) -> TextOverrides {
    TextOverrides {
        pooling: Some(spec.pooling),
        max_tokens: Some(spec.max_tokens),
        item_prompt: Some(spec.item_prompt.clone()),
        query_prompt: Some(spec.query_prompt.clone()),
    }
}
