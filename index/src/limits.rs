//! The bounds of a vector and of a row number.

/// The widest vector that an index takes.
pub const MAX_DIM: usize = 4096;

/// Marks an empty slot wherever rows are stored.
pub const NO_ROW: u32 = u32::MAX;
