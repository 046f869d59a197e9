use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("{path} is damaged: {detail}")]
    Corrupt { path: PathBuf, detail: String },
    #[error("{path} has index format {found}, which is newer than this version reads")]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("vectors must have 1 to {max} numbers, not {0}", max = crate::MAX_DIM)]
    UnsupportedWidth(usize),
    #[error("expected a vector of {expected} numbers, got {found}")]
    WrongWidth { expected: usize, found: usize },
    #[error("the vector holds NaN, infinity or a number beyond ±1e15")]
    NotFinite,
    #[error("row {row} is outside an index of {rows} rows")]
    NoSuchRow { row: u32, rows: u32 },
    #[error("building the graph takes at least {needed} bytes, but {allowed} are allowed")]
    TooLittleMemory { needed: u64, allowed: u64 },
    #[error("the build was canceled")]
    Canceled,
    #[error("{variable} must be one of those that this processor runs: {available}")]
    UnknownKernel { variable: &'static str, available: String },
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    pub(crate) fn corrupt(path: &Path, detail: impl ToString) -> Self {
        Self::Corrupt { path: path.to_owned(), detail: detail.to_string() }
    }
}
