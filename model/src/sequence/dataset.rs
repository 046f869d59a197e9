//! What the caller supplies to train on.

use crate::Result;

/// It must give the same answers when training is resumed.
pub trait Dataset: Sync {
    /// Rows count from 0 up to this.
    fn items(&self) -> u32;

    fn id(&self, row: u32) -> Result<String>;

    /// It may be 0.
    fn content_width(&self) -> usize;

    fn content(&self, row: u32) -> Option<&[f32]>;

    fn users(&self) -> usize;

    /// The rows that may be trained on, oldest first.
    fn likes(&self, user: usize) -> &[u32];

    fn held_out_count(&self) -> usize;

    /// A history, oldest first, and the row that came next.
    fn held_out(&self, example: usize) -> (&[u32], u32);
}
