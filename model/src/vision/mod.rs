//! Turns pictures into vectors within a stated number of bytes.
//!
//! An [`ImageModel`] is a folder of graphs. Its [`Preprocessing`] makes a [`Picture`] of a file, and
//! an [`ImageEncoder`] makes a vector of that.

mod config;
mod container;
mod decode;
mod encoder;
mod graph;
mod model;
mod network;
mod preprocessing;
mod resample;

pub use self::decode::{MOST_PICTURE_BYTES, PictureError};
pub use self::encoder::ImageEncoder;
pub use self::model::ImageModel;
pub use self::preprocessing::{Picture, Preprocessing};

#[cfg(test)]
mod tests;
