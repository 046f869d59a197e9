//! How a picture becomes a model's input, as its `preprocessor_config.json` says.

use std::fs::File;
use std::panic::catch_unwind;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::decode::{Decoded, PictureError};
use super::resample::{Filter, Size};

const LONGEST_INPUT_SIDE: u64 = 2048;
/// From this size on, ConvNeXt's processor stretches a picture and crops nothing.
const STRETCHED_FROM: usize = 384;
/// Steps of other processors that would change the input.
const UNKNOWN_STEPS: [&str; 5] =
    ["do_pad", "do_flip_channel_order", "do_color_quantize", "include_top", "rescale_offset"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preprocessing {
    resize: Resize,
    filter: Filter,
    /// The middle of the resized picture, which is what the model gets.
    pub(super) size: Size,
    /// For each channel, a byte becomes `byte * factor + offset`.
    factors: [f32; 3],
    offsets: [f32; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Resize {
    Exact(Size),
    ShortestEdge(usize),
}

/// A picture at the size that a model takes.
pub struct Picture(pub(super) Vec<[u8; 3]>);

impl Preprocessing {
    /// `model_type` stands in for the name of the processor, which older files leave out. The
    /// error says what is not supported.
    pub(super) fn parse(file: &Value, model_type: &Value) -> Result<Self, String> {
        let names = [&file["image_processor_type"], &file["feature_extractor_type"], model_type];
        let name = names.iter().find_map(|name| name.as_str()).unwrap_or_default().to_lowercase();
        let defaults = defaults_of(&name);
        let get =
            |key: &str| Some(&file[key]).filter(|value| !value.is_null()).unwrap_or(&defaults[key]);
        let unusable = |key: &str| format!("its {key} is {}", get(key));
        if let Some(step) = UNKNOWN_STEPS.iter().find(|step| file[step] == true) {
            return Err(unusable(step));
        } else if get("do_resize") == false {
            return Err(unusable("do_resize"));
        }

        // A bare number means what the processor's own default does.
        let resize = match (side(get("size")), side(&get("size")["shortest_edge"])) {
            _ if !get("size")["longest_edge"].is_null() => None,
            (Some(edge), _) if defaults["size"]["shortest_edge"].is_u64() => {
                Some(Resize::ShortestEdge(edge))
            }
            (_, Some(edge)) => Some(Resize::ShortestEdge(edge)),
            _ => size(get("size")).map(Resize::Exact),
        };
        let (resize, size) =
            match (resize.ok_or_else(|| unusable("size"))?, get("crop_pct").as_f64()) {
                (Resize::ShortestEdge(edge @ STRETCHED_FROM..), Some(_)) => {
                    (Resize::Exact(square(edge)), square(edge))
                }
                (Resize::ShortestEdge(edge), Some(share @ 0.1..=1.0)) => {
                    (Resize::ShortestEdge((edge as f64 / share) as usize), square(edge))
                }
                (_, Some(_)) => return Err(unusable("crop_pct")),
                (resize, None) if get("do_center_crop") == true => {
                    let least = resize.of(square(1));
                    let fits =
                        |crop: &Size| crop.width <= least.width && crop.height <= least.height;
                    (
                        resize,
                        size(get("crop_size")).filter(fits).ok_or_else(|| unusable("crop_size"))?,
                    )
                }
                (Resize::Exact(size), None) => (Resize::Exact(size), size),
                (Resize::ShortestEdge(_), None) => return Err("it crops to no fixed size".into()),
            };
        let filter = match get("resample").as_u64() {
            Some(2) => Filter::Bilinear,
            Some(3) => Filter::Bicubic,
            _ => return Err(unusable("resample")),
        };

        let scale = if get("do_rescale") == false {
            1.0
        } else {
            get("rescale_factor").as_f64().unwrap_or(1.0 / 255.0)
        };
        let [mean, deviation] = [("image_mean", 0.0), ("image_std", 1.0)].map(|(key, neutral)| {
            let numbers = if get("do_normalize") == false { &json!(neutral) } else { get(key) };
            let listed = || <[f64; 3]>::deserialize(numbers).ok();
            numbers.as_f64().map(|all| [all; 3]).or_else(listed).ok_or_else(|| unusable(key))
        });
        let (mean, deviation) = (mean?, deviation?);
        if deviation.contains(&0.0) {
            return Err(unusable("image_std"));
        }
        let factors = deviation.map(|deviation| (scale / deviation) as f32);
        let offsets = std::array::from_fn(|channel| (-mean[channel] / deviation[channel]) as f32);
        Ok(Self { resize, filter, size, factors, offsets })
    }

    /// What one [`Picture`] holds.
    pub fn picture_bytes(&self) -> u64 {
        (3 * self.size.width * self.size.height) as u64
    }

    /// Decodes, turns, resizes and crops a file, in no more memory than is `allowed`.
    pub fn prepare(&self, file: &File, allowed: u64) -> Result<Picture, PictureError> {
        // A row after the first pass, and its share of the filter's weights.
        let bytes_per_row = 3 * self.size.width as u64 + 40;
        // A decoder's bug must cost one picture, and not the process.
        let decoded = catch_unwind(|| Decoded::read(file, allowed, bytes_per_row))
            .map_err(|_| PictureError::Broken("the decoder failed on it".into()))??;
        let (source, pixel) = (decoded.size(), |x, y| decoded.pixel(x, y));
        Ok(Picture(self.filter.resize(source, self.resize.of(source), self.size, pixel)))
    }

    /// `[channels, height, width]`.
    pub(super) fn numbers<'a>(&'a self, picture: &'a Picture) -> impl Iterator<Item = f32> + 'a {
        (0..3).flat_map(move |channel| {
            let (factor, offset) = (self.factors[channel], self.offsets[channel]);
            picture.0.iter().map(move |pixel| f32::from(pixel[channel]) * factor + offset)
        })
    }
}

impl Resize {
    fn of(self, Size { width, height }: Size) -> Size {
        match self {
            Self::Exact(size) => size,
            Self::ShortestEdge(edge) => {
                let shortest = width.min(height);
                Size { width: width * edge / shortest, height: height * edge / shortest }
            }
        }
    }
}

/// What the processors of transformers do where the file is silent. With any other, it must not be.
fn defaults_of(processor: &str) -> Value {
    let is_one_of = |names: &[&str]| names.iter().any(|name| processor.starts_with(name));
    if is_one_of(&["vit"]) {
        json!({"size": 224, "resample": 2, "image_mean": 0.5, "image_std": 0.5})
    } else if is_one_of(&["bit", "clip", "dinov2"]) {
        json!({
            "size": {"shortest_edge": 224}, "resample": 3, "do_center_crop": true, "crop_size": 224,
            "image_mean": [0.48145466, 0.4578275, 0.40821073],
            "image_std": [0.26862954, 0.26130258, 0.27577711],
        })
    } else if is_one_of(&["convnext", "resnet"]) {
        json!({"size": {"shortest_edge": 384}, "crop_pct": 0.875})
    } else {
        Value::Null
    }
}

fn side(value: &Value) -> Option<usize> {
    value.as_u64().filter(|side| (1..=LONGEST_INPUT_SIDE).contains(side)).map(|side| side as usize)
}

fn square(side: usize) -> Size {
    Size { width: side, height: side }
}

fn size(value: &Value) -> Option<Size> {
    let named = || Some(Size { width: side(&value["width"])?, height: side(&value["height"])? });
    side(value).map(square).or_else(named)
}
