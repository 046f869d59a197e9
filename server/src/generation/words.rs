//! A generation's lexical index, or the one that stands in for it in a generation of format 1.

use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::items::Items;
use crate::budget::Reservation;
use crate::catalog::TextFields;
use crate::words::{self, LEAST_WRITER_BYTES, Sketches, WordIndex};

#[derive(Default)]
pub struct Words {
    /// `None` if the generation was built without a lexical index. Its blend then reads no words.
    pub sketches: Option<Sketches>,
    index: OnceLock<WordIndex>,
    building: Mutex<()>,
}

impl Words {
    pub fn open(folder: &Path, rows: u32) -> Result<Self> {
        if !fs_err::exists(folder)? {
            return Ok(Self::default());
        }
        let (index, sketches) = (WordIndex::open(folder)?, Sketches::open(folder, rows)?);
        ensure!(index.rows() == rows, "{} is damaged", folder.display());
        Ok(Self { sketches: Some(sketches), index: index.into(), ..Self::default() })
    }

    pub fn has_index(&self) -> bool {
        self.index.get().is_some()
    }

    pub fn index(&self) -> Result<&WordIndex> {
        self.index.get().context("the generation has no lexical index")
    }

    /// If there is no index, builds one in an empty folder, which may then be removed.
    pub fn index_if_missing(
        &self,
        folder: &Path,
        items: &Items,
        fields: &TextFields,
        mut memory: Reservation,
    ) -> Result<()> {
        let _only_builder = self.building.lock();
        if !self.has_index() {
            memory.grow(LEAST_WRITER_BYTES)?;
            let items = (0..items.rows()).map(|row| items.item(row));
            let index = words::index_only(folder, items, fields);
            _ = self.index.set(index.context("cannot index the generation's words")?);
        }
        Ok(())
    }
}
