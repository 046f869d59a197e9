//! The image model of a job: which one it is, where it runs, and its part of the budget.

use std::path::Path;

use anyhow::Result;
use bytesize::{ByteSize, MIB};
use nextup_model::{
    CUDA_HOST_BYTES, DeviceRequest, DownloadProgress, Error, GpuQuota, ImageEncoder, ImageModel,
    Limits, ModelSource,
};
use serde::Serialize;

use super::device::{DeviceChoice, GpuSkipped};
use super::needs::{cuda_bytes, limits_for_job};
use crate::budget::{Budget, ModelNeeds, process};
use crate::error::api_bail;
use crate::generation::{self, Manifest, SpaceName};
use crate::pictures::{NO_FIELD, PictureChoice, PictureSettings};

/// Of a job's memory for models, the encoder gets three fifths. Pictures are decoded in the rest.
const ENCODER_FIFTHS: u64 = 3;
const DECODING_FIFTHS: u64 = 2;

pub struct ChosenImageModel {
    pub settings: PictureSettings,
    pub model: ImageModel,
}

/// What `doctor` and `plan` find out about it.
#[derive(Serialize)]
pub struct ImageTrial {
    pub field: String,
    pub model: ModelSource,
    pub model_bytes: u64,
    pub device: String,
    pub dim: usize,
    /// The most that one picture may take while it is decoded.
    pub decoding_bytes: u64,
    pub smallest_budget_bytes: u64,
}

pub fn image_model_in(generation: &Path) -> Result<ImageModel> {
    Ok(ImageModel::open(&generation.join(SpaceName::Image.part(generation::MODEL)))?)
}

impl ChosenImageModel {
    /// `None` if there are to be no pictures. What `choice` leaves open is as in the generation in
    /// `active`. The model is put into `folder`, which may take a download.
    pub fn resolve(
        choice: &PictureChoice,
        active: Option<&Path>,
        folder: &Path,
        progress: DownloadProgress,
    ) -> Result<Option<Self>> {
        let manifest = active.map_or(Ok(None), Manifest::read_if_intact)?;
        let inherited = manifest.as_ref().and_then(|manifest| manifest.settings.pictures.as_ref());
        let field = match choice.field.as_ref().or(inherited.map(|settings| &settings.field)) {
            Some(field) if field != NO_FIELD => field.clone(),
            None if !choice.is_conditional && *choice != PictureChoice::default() => api_bail!(
                InvalidRequest,
                "--image-root, --image-model and --image-networks need --image-field, which names \
                 the attribute that has the picture"
            ),
            _ => return Ok(None),
        };
        if let Some(root) = choice.root.as_ref().filter(|root| !root.is_dir()) {
            api_bail!(InvalidRequest, "--image-root names {}, which is no folder", root.display());
        }

        let part = SpaceName::Image.part(generation::MODEL);
        let is_intact = |(folder, manifest): &(&Path, &Manifest)| {
            choice.model.is_none() && manifest.checksums.verify_part(folder, &part).is_ok()
        };
        let (model, source) = match (active.zip(manifest.as_ref()).filter(is_intact), inherited) {
            (Some((active, _)), Some(inherited)) => {
                (image_model_in(active)?.link_into(folder)?, inherited.model.clone())
            }
            _ => {
                let source = choice.model.as_ref().or(inherited.map(|settings| &settings.model));
                let source = source.cloned().unwrap_or_else(ImageModel::default_source);
                ImageModel::fetch(&source, folder, progress)?
            }
        };
        let settings = PictureSettings {
            field,
            root: choice.root.clone().or_else(|| inherited?.root.clone()),
            networks: (choice.networks.as_ref().or(inherited.map(|settings| &settings.networks)))
                .cloned()
                .unwrap_or_default(),
            model: source,
            fingerprint: model.fingerprint()?,
        };
        Ok(Some(Self { settings, model }))
    }

    /// Loads it as a job would, which runs it.
    pub fn try_on(&self, gpu: Option<GpuQuota>, budget: &Budget) -> Result<ImageTrial> {
        let (device, needs) =
            (nextup_model::Device::of(gpu.as_ref()), image_needs(&self.model, gpu.is_some())?);
        Ok(ImageTrial {
            field: self.settings.field.clone(),
            model: self.settings.model.clone(),
            model_bytes: self.model.bytes()?,
            device: device.to_string(),
            dim: load_image_encoder(&self.model, gpu, budget, 1)?.dim(),
            decoding_bytes: decoding_bytes(budget),
            smallest_budget_bytes: budget.smallest(needs),
        })
    }
}

impl DeviceChoice {
    /// `auto` keeps its GPU only if the budget has room for it. It is an error if the budget has no
    /// room for the model on the device that is left.
    pub fn for_image_model(self, model: &ImageModel, budget: &Budget) -> Result<Self> {
        let needs = image_needs(model, self.gpu.is_some())?;
        match (budget.require(needs), &self.gpu) {
            (Ok(()), _) => Ok(self),
            (Err(_), Some(gpu)) if self.request == DeviceRequest::Auto => {
                let smallest = budget.smallest(needs) / MIB;
                let reason = format!(
                    "the budget has no room for CUDA; --memory-budget {smallest}MiB would encode pictures on {gpu}"
                );
                Self::skipping_gpu(GpuSkipped::BySettings, reason).for_image_model(model, budget)
            }
            (Err(error), _) => Err(error.within("for pictures, ").into()),
        }
    }
}

/// A server needs nothing: where the model does not fit, it leaves new pictures to a job.
fn needs_with(bytes: u64, fifths: u64, cuda_bytes: u64) -> ModelNeeds {
    ModelNeeds { serving_bytes: 0, job_bytes: cuda_bytes + bytes.div_ceil(fifths) * 5 }
}

fn image_needs(model: &ImageModel, on_gpu: bool) -> Result<ModelNeeds> {
    let least = ImageEncoder::minimum_host_bytes(model)?.on(on_gpu);
    Ok(needs_with(least, ENCODER_FIFTHS, u64::from(on_gpu) * CUDA_HOST_BYTES))
}

pub fn decoding_bytes(budget: &Budget) -> u64 {
    limits_for_job(None, budget).host_bytes / 5 * DECODING_FIFTHS
}

/// Why a job does without a picture that takes so many `bytes` to decode.
pub fn no_room_to_decode(bytes: u64, budget: &Budget) -> String {
    let smallest = budget.smallest(needs_with(bytes, DECODING_FIFTHS, cuda_bytes())) / MIB;
    format!("decoding it takes {}, which needs --memory-budget {smallest}MiB", ByteSize(bytes))
}

/// For a job that has so many `pictures` to encode.
pub fn load_image_encoder(
    model: &ImageModel,
    gpu: Option<GpuQuota>,
    budget: &Budget,
    pictures: usize,
) -> Result<ImageEncoder> {
    let whole = limits_for_job(gpu, budget);
    let limits = Limits { host_bytes: whole.host_bytes / 5 * ENCODER_FIFTHS, ..whole };
    process::trim_heap();
    let encoder = match ImageEncoder::load(model, &limits, pictures) {
        Err(Error::TooLittleMemory { needed, .. }) => {
            let needs = needs_with(needed, ENCODER_FIFTHS, cuda_bytes());
            return Err(budget.too_small(needs).within("for pictures, ").into());
        }
        encoder => encoder?,
    };
    if encoder.dim() > nextup_index::MAX_DIM {
        api_bail!(
            Model,
            "the image model: {}",
            nextup_index::Error::UnsupportedWidth(encoder.dim())
        );
    }
    Ok(encoder)
}
