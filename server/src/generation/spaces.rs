//! A generation's further vector spaces. Each is an index over the same rows as the text's.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use nextup_index::{Beam, BeamTuning, Index};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::layout::SPACES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SpaceName {
    Sequence,
    Image,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct SpaceSummary {
    pub items_with_vector: u32,
    pub dim: usize,
    /// The beam that searches use, and the recall@10 that was measured with it.
    pub ef: usize,
    pub recall: f64,
    /// As in a generation.
    #[serde(default)]
    pub margin: Option<f32>,
}

pub struct Space {
    pub index: Index,
    pub beam: Beam,
}

impl SpaceSummary {
    pub fn of(index: &Index, BeamTuning { beam, recall }: BeamTuning) -> Self {
        let (items_with_vector, dim) = (index.rows_with_vector(), index.dim());
        Self { items_with_vector, dim, ef: beam.ef, recall, margin: beam.margin }
    }
}

impl SpaceName {
    /// The path of one of the space's files or folders within a generation. "" is the whole space.
    pub fn part(self, name: &str) -> String {
        format!("{SPACES}/{self}/{name}").trim_end_matches('/').to_owned()
    }
}

impl std::fmt::Display for SpaceName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Space {
    pub(super) fn open_all(
        folder: &Path,
        listed: &BTreeMap<SpaceName, SpaceSummary>,
        rows: u32,
        index_of: impl Fn(SpaceName) -> String,
    ) -> Result<BTreeMap<SpaceName, Self>> {
        let open = |(&name, summary): (&SpaceName, &SpaceSummary)| {
            let index = Index::open(&folder.join(index_of(name)))?;
            ensure!(index.rows() == rows, "its {name} space differs in length");
            Ok((
                name,
                Self { index, beam: Beam { margin: summary.margin, ..Beam::of_width(summary.ef) } },
            ))
        };
        listed.iter().map(open).collect()
    }

    pub(super) fn working_set_bytes(&self) -> u64 {
        nextup_index::file_bytes(self.index.rows().into(), self.index.dim()).0
    }
}
