//! A generation's lexical index, or the one that stands in for it in a generation of format 1.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use tokio::sync::Mutex;

use crate::words::{Sketches, WordIndex};

#[derive(Default)]
pub struct Words {
    /// `None` if the generation was built without a lexical index. Its blend then reads no words.
    pub sketches: Option<Sketches>,
    pub(super) index: OnceLock<WordIndex>,
    pub(super) building: Arc<Mutex<()>>,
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
}
