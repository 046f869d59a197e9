//! Decodes a JPEG, a PNG or a WebP that nobody has vouched for, within a stated number of bytes.

use std::fs::File;
use std::io::Cursor;
use std::os::unix::fs::FileExt;

use bytesize::{ByteSize, MIB};
use image::metadata::Orientation;
use image::{ColorType, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::container::{jpeg_working_bytes, webp_working_bytes};
use super::resample::Size;

pub const MOST_PICTURE_BYTES: u64 = 20 * MIB;
const MOST_PIXELS: u64 = 50_000_000;
const LONGEST_SIDE: u32 = 16_384;
/// A decoder's tables and rows, and a PNG's compressed text and colour profile.
const DECODER_BYTES: u64 = 4 * MIB;
/// The file, the decoder's copy, and its metadata.
const FILE_COPIES: u64 = 3;

/// Why a file gives no picture.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PictureError {
    #[error("it is no JPEG, PNG or WebP")]
    OtherFormat,
    #[error("it is broken: {0}")]
    Broken(String),
    #[error("it has over {}", ByteSize(MOST_PICTURE_BYTES))]
    TooManyBytes,
    #[error(
        "it has {0} by {1} pixels, and may have {million} million, or {LONGEST_SIDE} on a side",
        million = MOST_PIXELS / 1_000_000
    )]
    TooManyPixels(u32, u32),
    /// It may well decode with more.
    #[error("decoding it takes {} of memory", ByteSize(*needed))]
    TooLittleMemory { needed: u64 },
}

pub struct Decoded {
    samples: Vec<u8>,
    color: ColorType,
    stored: Size,
    orientation: Orientation,
}

impl From<ImageError> for PictureError {
    fn from(error: ImageError) -> Self {
        broken(error)
    }
}

fn broken(cause: impl ToString) -> PictureError {
    let mut cause = cause.to_string();
    cause.truncate(cause.floor_char_boundary(200));
    PictureError::Broken(cause.trim().into())
}

impl Decoded {
    /// The caller will hold `bytes_per_row` beside it, for each row of the upright picture.
    pub fn read(file: &File, allowed: u64, bytes_per_row: u64) -> Result<Self, PictureError> {
        let require = |needed| match needed <= allowed {
            true => Ok(()),
            false => Err(PictureError::TooLittleMemory { needed }),
        };
        let length = file.metadata().map_err(broken)?.len();
        if length > MOST_PICTURE_BYTES {
            return Err(PictureError::TooManyBytes);
        }
        let fixed = FILE_COPIES * length + DECODER_BYTES;
        require(fixed)?;
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, 0).map_err(broken)?;
        let format = match image::guess_format(&bytes) {
            Ok(format @ (ImageFormat::Jpeg | ImageFormat::Png | ImageFormat::WebP)) => format,
            _ => return Err(PictureError::OtherFormat),
        };

        let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
        let mut limits = image::Limits::no_limits();
        limits.max_alloc = Some(DECODER_BYTES + length);
        reader.limits(limits);
        let mut decoder = reader.into_decoder()?;
        let (width, height) = decoder.dimensions();
        let pixels = u64::from(width) * u64::from(height);
        if pixels > MOST_PIXELS || width.max(height) > LONGEST_SIDE {
            return Err(PictureError::TooManyPixels(width, height));
        } else if pixels == 0 {
            return Err(broken("it has no pixels"));
        }
        let working = match format {
            ImageFormat::Jpeg => jpeg_working_bytes(&bytes).map_err(broken)?,
            ImageFormat::WebP => webp_working_bytes(&bytes, pixels).map_err(broken)?,
            _ => 0,
        };
        let beside = (working * pixels).max(bytes_per_row * u64::from(width.max(height)));
        require(fixed + decoder.total_bytes() + beside)?;

        let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
        let (color, mut samples) = (decoder.color_type(), vec![0; decoder.total_bytes() as usize]);
        decoder.read_image(&mut samples)?;
        let stored = Size { width: width as usize, height: height as usize };
        Ok(Self { samples, color, stored, orientation })
    }

    /// Of the upright picture.
    pub fn size(&self) -> Size {
        use Orientation::*;
        match self.orientation {
            NoTransforms | Rotate180 | FlipHorizontal | FlipVertical => self.stored,
            _ => Size { width: self.stored.height, height: self.stored.width },
        }
    }

    /// Of the upright picture, laid on white as a shop's page shows it.
    #[inline]
    pub fn pixel(&self, x: usize, y: usize) -> [u8; 3] {
        let (right, bottom) = (self.stored.width - 1, self.stored.height - 1);
        let (x, y) = match self.orientation {
            Orientation::NoTransforms => (x, y),
            Orientation::FlipHorizontal => (right - x, y),
            Orientation::FlipVertical => (x, bottom - y),
            Orientation::Rotate180 => (right - x, bottom - y),
            Orientation::Rotate90 => (y, bottom - x),
            Orientation::Rotate270 => (right - y, x),
            Orientation::Rotate90FlipH => (y, x),
            Orientation::Rotate270FlipH => (right - y, bottom - x),
        };
        let length = usize::from(self.color.bytes_per_pixel());
        let bytes = &self.samples[(y * self.stored.width + x) * length..][..length];
        let wide = |channel: usize| {
            (u16::from_ne_bytes([bytes[2 * channel], bytes[2 * channel + 1]]) >> 8) as u8
        };
        match self.color {
            ColorType::L8 => [bytes[0]; 3],
            ColorType::La8 => on_white([bytes[0]; 3], bytes[1]),
            ColorType::Rgba8 => on_white([bytes[0], bytes[1], bytes[2]], bytes[3]),
            ColorType::L16 => [wide(0); 3],
            ColorType::La16 => on_white([wide(0); 3], wide(1)),
            ColorType::Rgb16 => [0, 1, 2].map(wide),
            ColorType::Rgba16 => on_white([0, 1, 2].map(wide), wide(3)),
            // The three formats have no other type than Rgb8.
            _ => [bytes[0], bytes[1], bytes[2]],
        }
    }
}

fn on_white(color: [u8; 3], alpha: u8) -> [u8; 3] {
    color.map(|value| 255 - ((u32::from(255 - value) * u32::from(alpha) + 127) / 255) as u8)
}
