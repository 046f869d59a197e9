//! Gets the items' pictures. Their addresses come from a catalogue, so none of them is trusted.

mod address;
mod batch;
mod download;
mod fetcher;
mod folder;
mod hosts;
mod networks;
mod settings;

pub use batch::{PictureFailure, prepare_all};
pub use fetcher::{Fetched, Fetcher};
pub use networks::AllowedNetworks;
pub use settings::{NO_FIELD, PictureChoice, PictureSettings, PictureSource};

#[cfg(test)]
mod tests;
