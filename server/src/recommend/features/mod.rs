//! Step 3: what all sources say about the candidates, as one table.

use anyhow::Result;

use super::candidate_sources::{FeatureWriter, Sources};

/// A row for each candidate, and a column for each feature, in the order of the sources.
pub struct FeatureTable {
    rows: Vec<u32>,
    width: usize,
    values: Vec<f32>,
}

impl FeatureTable {
    pub fn of(sources: &Sources, rows: Vec<u32>) -> Result<Self> {
        let width = sources.features().count();
        let (mut values, mut first_column) = (vec![0.0; rows.len() * width], 0);
        for (features, source) in sources.iter() {
            source.features(FeatureWriter {
                rows: &rows,
                table: &mut values,
                width,
                first_column,
            })?;
            first_column += features.len();
        }
        Ok(Self { rows, width, values })
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &[f32])> {
        self.rows.iter().copied().zip(self.values.chunks_exact(self.width))
    }

    /// Each row's, end to end.
    pub fn values(&self) -> &[f32] {
        &self.values
    }
}
