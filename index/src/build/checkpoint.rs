//! How far the graph has come, so that an interrupted build need not start again.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::files::write_json;
use crate::{Error, Result};

const FILE: &str = "checkpoint.json";

#[derive(Default, Serialize, Deserialize)]
pub struct BuildCheckpoint {
    /// Partitioning is seeded, so the same capacity gives the same partitions again.
    pub partition_capacity: usize,
    pub merged_partitions: usize,
    pub refined_nodes: usize,
    pub entries: Vec<u32>,
}

impl BuildCheckpoint {
    /// The saved checkpoint if its partitions still fit, and otherwise one at the start.
    pub fn load(folder: &Path, partition_capacity: usize) -> Self {
        let saved = fs::read(folder.join(FILE)).ok();
        (saved.and_then(|json| serde_json::from_slice::<Self>(&json).ok()))
            .filter(|saved| (1..=partition_capacity).contains(&saved.partition_capacity))
            .unwrap_or(Self { partition_capacity, ..Self::default() })
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        write_json(&folder.join(FILE), self)
    }

    pub fn remove(folder: &Path) -> Result<()> {
        let path = folder.join(FILE);
        fs::remove_file(&path).map_err(Error::io(&path))
    }
}
