//! pandas saves an index that counts evenly as a note in the Parquet file, and not as a column.

use parquet::file::metadata::FileMetaData;
use serde::Deserialize;
use serde_json::Value;

use crate::catalog::Attributes;

/// One that has a name. Any other only counts the rows.
#[derive(Deserialize)]
pub struct RangeIndex {
    name: String,
    start: i64,
    stop: i64,
    step: i64,
}

#[derive(Deserialize)]
struct PandasNote {
    index_columns: [RangeIndex; 1],
}

impl RangeIndex {
    pub fn of(file: &FileMetaData) -> Option<Self> {
        let note = file.key_value_metadata()?.iter().find(|pair| pair.key == "pandas")?;
        let PandasNote { index_columns: [index] } =
            serde_json::from_str(note.value.as_deref()?).ok()?;
        // A program that drops rows may leave the note as it was.
        let span = index.stop.checked_sub(index.start)?.unsigned_abs();
        let fits = index.step != 0
            && span.div_ceil(index.step.unsigned_abs()) == file.num_rows().unsigned_abs();
        fits.then_some(index)
    }

    /// `row` counts from 0.
    pub fn add_to(&self, values: &mut Attributes, row: u64) {
        if !values.contains_key(&self.name) {
            let number = self.start.wrapping_add(self.step.wrapping_mul(row.cast_signed()));
            values.shift_insert(0, self.name.clone(), Value::from(number));
        }
    }
}
