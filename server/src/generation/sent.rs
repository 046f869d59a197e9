//! How a vector that was sent takes the place of a row of the model's table.

use anyhow::Result;
use nextup_model::{Bundle, BundleTables};
use xxhash_rust::xxh3::Xxh3Default;

use super::checksums::Checksums;
use super::layout::MODEL;
use super::settings::ModelInput;

/// A model that is a table of item vectors.
pub struct ItemTable {
    /// Sent vectors are stored under it. It is made of the table's numbers alone, so that it
    /// survives a change to any other part of the bundle.
    pub key: String,
    pub dim: usize,
    pub has_bias: bool,
}

impl ItemTable {
    /// `None` if the model computes its vectors, or has none.
    pub fn of(bundle: &Bundle, stored: &BundleTables, checksums: &Checksums) -> Option<Self> {
        let encoder = bundle.item_encoder();
        let spec = encoder.table().filter(|_| !encoder.computes_vectors())?;
        let files = std::iter::once(&spec.vectors).chain(&spec.bias);
        let hash = |file| {
            let of_file = checksums.only(&[&format!("{MODEL}/{file}")]);
            of_file.iter().next().map(|(_, checksum)| checksum.xxh3.clone())
        };
        Some(Self {
            key: files.map(hash).collect::<Option<_>>()?,
            dim: stored.item_shape()?.1,
            has_bias: spec.bias.is_some(),
        })
    }
}

/// The item's row in the index. Its `input` gets a key that changes with the vector.
pub fn row_of_sent(
    mut sent: Vec<f32>,
    input: &mut ModelInput,
    bundle: &Bundle,
    stored: &BundleTables,
) -> Result<Vec<f32>> {
    let has_bias = bundle.item_encoder().table().is_some_and(|table| table.bias.is_some());
    if has_bias && stored.item_shape().is_some_and(|(_, dim)| dim == sent.len()) {
        sent.push(stored.item(input.names())?.and_then(|mut row| row.pop()).unwrap_or(0.0));
    }
    let mut hasher = Xxh3Default::new();
    hasher.update(&input.key.to_le_bytes());
    hasher.update(bytemuck::cast_slice(&sent));
    input.key = hasher.digest128();
    Ok(sent)
}
