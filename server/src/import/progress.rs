//! How an import reports its progress.

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Counted in bytes, as are `Reading` and `Storing`.
    Downloading,
    Reading,
    /// Counted in rows.
    Merging,
    /// To a shared database, in bytes.
    Sending,
    Storing,
}

/// Called with how far a phase has come, and its total if that is known.
pub type OnImportProgress = std::sync::Arc<dyn Fn(Phase, u64, Option<u64>) + Send + Sync>;
