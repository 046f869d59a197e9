//! An index's files and the header that describes them. docs/reference/formats.md has the layout.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::codes::Quantizer;
use crate::{Error, MAX_DIM, Result};

pub const FORMAT: u32 = 1;

const HEADER: &str = "index.json";
pub const VECTORS: &str = "vectors.f32";
pub const CODES: &str = "codes.i8";
pub const SCALES: &str = "scales.f32";
pub const SKETCHES: &str = "sketches.u8";
pub const SIGNS: &str = "signs.u8";
pub const NODES: &str = "nodes.u32";
pub const EDGES: &str = "edges.u32";
pub const ENTRIES: &str = "entries.u32";
pub const DUPLICATES: &str = "twins.u32";

/// Keeps every squared distance finite in `f32` at the greatest width.
const LARGEST_NUMBER: f32 = 1e15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    Cosine,
    /// The inner product, with lengths kept.
    Dot,
}

impl Metric {
    /// Copies `vector` into the form in which an inner product gives this metric's score.
    pub fn prepare(self, vector: &[f32], prepared: &mut [f32]) -> Result<()> {
        if vector.len() != prepared.len() {
            return Err(Error::WrongWidth { expected: prepared.len(), found: vector.len() });
        }
        if !vector.iter().all(|x| x.abs() <= LARGEST_NUMBER) {
            return Err(Error::NotFinite);
        }
        let length = vector.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
        let divisor = if self == Self::Cosine && length > 0.0 { length } else { 1.0 };
        for (prepared, &x) in prepared.iter_mut().zip(vector) {
            *prepared = (f64::from(x) / divisor) as f32;
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub metric: Metric,
    pub dim: usize,
    pub rows: u32,
    /// Rows that have a vector.
    pub vectors: u32,
    pub nodes: u32,
    pub entries: usize,
    /// The nodes that have come or gone since the graph was last built whole.
    pub drift: usize,
    /// An index of an earlier release lacks that file.
    #[serde(default)]
    pub has_signs: bool,
    pub quantizer: Quantizer,
}

impl Header {
    pub fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }

        let path = folder.join(HEADER);
        let json = fs::read(&path).map_err(Error::io(&path))?;
        let corrupt = |error| Error::corrupt(&path, error);
        let Version { format } = serde_json::from_slice(&json).map_err(corrupt)?;
        if format > FORMAT {
            return Err(Error::NewerFormat { path, found: format });
        }
        let header: Self = serde_json::from_slice(&json).map_err(corrupt)?;
        let Quantizer { center, spread, .. } = &header.quantizer;
        if !(1..=MAX_DIM).contains(&header.dim) || [center.len(), spread.len()] != [header.dim; 2] {
            return Err(Error::corrupt(&path, "its width is impossible"));
        }
        Ok(header)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        write_json(&folder.join(HEADER), self)
    }
}

/// The file appears whole or not at all.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let unfinished = path.with_extension("unfinished");
    let write = || {
        let mut file = File::create(&unfinished)?;
        file.write_all(&serde_json::to_vec(value)?)?;
        file.sync_all()?;
        fs::rename(&unfinished, path)
    };
    write().map_err(Error::io(path))
}
