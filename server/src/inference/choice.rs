//! Which model a build uses: the one asked for, else the active generation's, else the default.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use nextup_model::{
    Bundle, Copying, Device, DownloadProgress, FetchOptions, ModelSource, Precision, TextOverrides,
    TextSpec,
};
use serde::{Deserialize, Serialize};

use super::device::{DeviceChoice, GpuSkipped, precision_of};
use super::needs::has_no_room_for_cuda;
use crate::budget::Budget;
use crate::catalog::{Catalog, TextFields};
use crate::generation::{self, Manifest, PrecisionSetting};
use crate::pictures::PictureChoice;

const LOST_SETTINGS: &str = "the active generation's settings are lost, so --text-fields, \
    --whitening, --image-field, --event-weights and --popular-half-life have \
    their defaults unless they were given";

/// What the user has set about the model. Whatever is unset is inherited.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelChoice {
    pub model: Option<ModelSource>,
    pub precision: Option<PrecisionSetting>,
    pub overrides: TextOverrides,
    pub text_fields: Option<TextFields>,
    pub whitening: Option<bool>,
    pub pictures: PictureChoice,
}

pub struct ChosenModel {
    pub bundle: Bundle,
    pub source: ModelSource,
    pub precision: PrecisionSetting,
    pub device: DeviceChoice,
    pub text_fields: TextFields,
    /// A generation's files never change, so they can be shared. A user's may, and are copied.
    pub copying: Copying,
    pub warnings: Vec<String>,
}

struct Resolution<'a> {
    choice: &'a ModelChoice,
    /// The active generation's model, unless the choice names another.
    inherited: Option<(Manifest, Bundle)>,
    text_fields: TextFields,
    scratch: &'a Path,
    progress: DownloadProgress,
}

/// Whether the items have text as well as the pictures in `field`, whose names may have words too.
pub async fn has_text_beside(catalog: &Catalog, field: &str) -> Result<bool> {
    let by_values = catalog.text_by_values().await?;
    Ok(by_values.0.iter().any(|name| name != field) || catalog.has_usual_text().await?)
}

impl ModelChoice {
    /// Whether anything is set that is not about pictures.
    pub fn has_text_settings(&self) -> bool {
        *self != Self { pictures: self.pictures.clone(), ..Self::default() }
    }

    /// For a job that inherits all else: where pictures may come from.
    pub fn picture_access(&self) -> Self {
        Self { pictures: self.pictures.access(), ..Self::default() }
    }

    /// `active` is the folder of the active generation. This may download, and build in `scratch`.
    pub fn resolve(
        &self,
        active: Option<&Path>,
        device: DeviceChoice,
        budget: &Budget,
        scratch: &Path,
        progress: DownloadProgress,
    ) -> Result<ChosenModel> {
        let (manifest, bundle) = match active {
            None => (None, None),
            // A damaged generation can be replaced by naming a model.
            Some(folder) if self.model.is_some() => (Manifest::read_if_intact(folder)?, None),
            Some(folder) => {
                let advice = "the active generation's model is unreadable; pass --model";
                let manifest = Manifest::read(folder).context(advice)?;
                (
                    Some(manifest),
                    Some(Bundle::open(&folder.join(generation::MODEL)).context(advice)?),
                )
            }
        };
        let lost_settings = active.is_some() && manifest.is_none();
        let inherited_fields = manifest.as_ref().map(|active| active.settings.text_fields.clone());
        let resolution = Resolution {
            choice: self,
            inherited: manifest.zip(bundle),
            text_fields: self.text_fields.clone().or(inherited_fields).unwrap_or_default(),
            scratch,
            progress,
        };
        let mut chosen = resolution.with_device(device, budget)?;
        chosen.warnings.extend(self.unused_by(&chosen.bundle));
        chosen.warnings.extend(lost_settings.then(|| LOST_SETTINGS.into()));
        Ok(chosen)
    }

    /// A warning, if some of these settings have no effect on `bundle`.
    fn unused_by(&self, bundle: &Bundle) -> Option<String> {
        let precision = self.fixed_precision();
        let asked = precision.is_some()
            || self.text_fields.is_some()
            || self.overrides != TextOverrides::default();
        match (bundle.item_encoder().text_settings(), precision) {
            (None, _) if asked => {
                Some("this bundle has no use for the settings of a text encoder".into())
            }
            (Some(spec), Some(wanted)) if wanted != spec.precision => {
                Some(format!("the bundle is {}, whatever --precision says", spec.precision))
            }
            _ => None,
        }
    }

    /// Whether a generation with these build settings and this bundle is what these settings ask for.
    pub fn describes(&self, settings: &generation::BuildSettings, bundle: &Bundle) -> bool {
        self.model.as_ref().is_none_or(|model| model.covers(&settings.model))
            && self.pictures.describes(settings.pictures.as_ref())
            && bundle.item_encoder().text_settings().is_none_or(|spec| {
                self.fixed_precision().is_none_or(|precision| precision == spec.precision)
                    && self.overrides.clone().or(settings_of(spec)) == settings_of(spec)
                    && self.whitening.is_none_or(|whitening| whitening == settings.whitening)
                    && self
                        .text_fields
                        .as_ref()
                        .is_none_or(|fields| *fields == settings.text_fields)
            })
    }

    /// What a damaged generation was built with, as far as its files still say. These settings fill
    /// the gaps, unless they are another model's.
    pub fn repeating(
        self,
        source: Option<ModelSource>,
        settings: Option<&generation::BuildSettings>,
        folder: &Path,
    ) -> Self {
        let both = self.model.as_ref().zip(source.as_ref());
        let is_other_model = both.is_some_and(|(own, source)| !own.covers(source));
        let mut choice = if is_other_model { Self::default() } else { self };
        choice.model = source.or(choice.model);
        let bundle = Bundle::open(&folder.join(generation::MODEL)).ok();
        match bundle.as_ref().map(|bundle| bundle.item_encoder().text_settings()) {
            Some(Some(spec)) => choice.overrides = settings_of(spec),
            // Only a text encoder has settings.
            Some(None) => return choice,
            None => {}
        }
        if let Some(settings) = settings {
            choice.precision = settings.precision.or(choice.precision);
            choice.text_fields = Some(settings.text_fields.clone());
            choice.whitening = Some(settings.whitening);
        }
        choice
    }

    fn fixed_precision(&self) -> Option<Precision> {
        self.precision.and_then(PrecisionSetting::fixed)
    }
}

impl Resolution<'_> {
    /// The precision may follow the device, and the model decides whether `auto` keeps its GPU.
    fn with_device(&self, found: DeviceChoice, budget: &Budget) -> Result<ChosenModel> {
        let lacks_memory = found.may_leave_gpu() && has_no_room_for_cuda(budget);
        let tried = if lacks_memory { Device::Cpu } else { found.device() };
        let chosen = match self.for_device(tried, &found) {
            Err(error) if found.may_leave_gpu() && !lacks_memory => {
                let reason = format!("its version of the model is not to be had: {error}");
                let on_cpu = DeviceChoice::skipping_gpu(GpuSkipped::BySettings, reason);
                return self.for_device(Device::Cpu, &on_cpu);
            }
            chosen => chosen?,
        };
        let device = found.for_bundle(&chosen.bundle, budget)?;
        if device.device() != tried
            && precision_of(&chosen.bundle).is_some_and(|of| of != Precision::Int8)
        {
            return self.for_device(Device::Cpu, &device);
        }
        Ok(ChosenModel { device, ..chosen })
    }

    fn for_device(&self, target: Device, device: &DeviceChoice) -> Result<ChosenModel> {
        let (choice, inherited) = (self.choice, self.inherited.as_ref());
        let precision = (choice.precision)
            .or(inherited.map(|(manifest, _)| manifest.precision_setting()))
            .unwrap_or_default();
        let mut warnings = Vec::new();
        let fetched = match inherited {
            Some(active) => self.replacement(active, precision, target, &mut warnings)?,
            None => None,
        };
        let (copying, (bundle, source)) = match (fetched, inherited) {
            (Some(fetched), _) => (Copying::Bytes, fetched),
            (None, Some((manifest, bundle))) => {
                let bundle = bundle.clone().with_overrides(&choice.overrides);
                (Copying::HardLinks, (bundle, manifest.settings.model.clone()))
            }
            (None, None) => {
                let source = choice.model.clone().unwrap_or_default();
                let overrides = choice.overrides.clone();
                (Copying::Bytes, self.fetch(&source, target, precision.fixed(), overrides)?)
            }
        };
        Ok(ChosenModel {
            bundle,
            source,
            precision,
            device: device.clone(),
            text_fields: self.text_fields.clone(),
            copying,
            warnings,
        })
    }

    /// Fetches the active model from its source again, if the generation's copy does not fit the
    /// settings or the device.
    fn replacement(
        &self,
        (manifest, bundle): &(Manifest, Bundle),
        precision: PrecisionSetting,
        device: Device,
        warnings: &mut Vec<String>,
    ) -> Result<Option<(Bundle, ModelSource)>> {
        let Some(spec) = bundle.item_encoder().text_settings() else { return Ok(None) };
        let (source, asked) = (&manifest.settings.model, self.choice);
        let fetch = || {
            self.fetch(
                source,
                device,
                precision.fixed(),
                asked.overrides.clone().or(settings_of(spec)),
            )
        };
        let repools = spec.built && asked.overrides.pooling.is_some_and(|new| new != spec.pooling);
        if repools || asked.fixed_precision().is_some_and(|wanted| wanted != spec.precision) {
            return fetch().map(Some);
        }
        let suits_device = match device {
            Device::Cpu => manifest.summary.device == Device::Cpu.to_string(),
            Device::Cuda(_) => {
                manifest.summary.device != Device::Cpu.to_string()
                    && spec.precision != Precision::Int8
            }
        };
        if precision.fixed().is_some()
            || (suits_device && manifest.precision_setting() == precision)
        {
            return Ok(None);
        }
        // Nobody has asked for this change, so it must bring the same model or none.
        let follow_device = || {
            let Some(other) =
                Some(fetch()?).filter(|(other, _)| precision_of(other) != precision_of(bundle))
            else {
                return Ok(None);
            };
            if let ModelSource::Folder(_) = source {
                let (same, _) =
                    self.fetch(source, device, Some(spec.precision), settings_of(spec))?;
                ensure!(
                    same.fingerprint()? == manifest.settings.fingerprint,
                    "{source} has changed"
                );
            }
            Ok(Some(other))
        };
        follow_device().or_else(|error| {
            let kept = spec.precision;
            warnings
                .push(format!("the model stays at {kept} until --model names it again: {error}"));
            Ok(None)
        })
    }

    fn fetch(
        &self,
        source: &ModelSource,
        device: Device,
        precision: Option<Precision>,
        overrides: TextOverrides,
    ) -> Result<(Bundle, ModelSource)> {
        let (scratch, progress) = (self.scratch, self.progress.clone());
        Ok(Bundle::fetch(source, FetchOptions { device, precision, overrides, scratch, progress })?)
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
