//! What a caller tells a build.

use crate::{Error, Result};

pub struct BuildOptions<'a> {
    /// The heap that the build may use.
    pub memory_bytes: u64,
    /// Called often with the fraction of the work that is done. Returning false cancels the build.
    pub progress: &'a (dyn Fn(f64) -> bool + Sync),
}

impl BuildOptions<'_> {
    pub(super) fn report(&self, fraction: f64) -> Result<()> {
        if (self.progress)(fraction) { Ok(()) } else { Err(Error::Canceled) }
    }
}
