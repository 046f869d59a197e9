//! The cells of changed items, in mapped files that grow without being copied.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use nextup_index::mapped::MappedMut;

use crate::filter::Cell;

/// Many times the most that an item has.
const SEGMENT_CELLS: usize = 1 << 17;

/// Where an item's cells lie. All zeros means nowhere.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    segment: u32,
    start: u32,
    len: u32,
    room: u32,
}

pub struct Cells {
    folder: PathBuf,
    segments: Vec<MappedMut<Cell>>,
    /// In the last segment.
    used: usize,
}

impl Cells {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), segments: Vec::new(), used: 0 }
    }

    /// Writes over `earlier` if there is room.
    pub fn write(&mut self, cells: &[Cell], earlier: Span) -> Result<Span> {
        let len = cells.len() as u32;
        let mut span = Span { len, ..earlier };
        if len > earlier.room {
            if self.segments.last().is_none_or(|last| self.used + cells.len() > last.len()) {
                self.segments
                    .push(MappedMut::scratch(&self.folder, SEGMENT_CELLS.max(cells.len()))?);
                self.used = 0;
            }
            span = Span {
                segment: self.segments.len() as u32 - 1,
                start: self.used as u32,
                len,
                room: len,
            };
            self.used += cells.len();
        }
        self.segments[span.segment as usize][span.start as usize..][..cells.len()]
            .copy_from_slice(cells);
        Ok(span)
    }

    pub fn read(&self, span: Span) -> &[Cell] {
        let segment = self.segments.get(span.segment as usize);
        segment.map_or(&[], |segment| &segment[span.start as usize..][..span.len as usize])
    }
}
