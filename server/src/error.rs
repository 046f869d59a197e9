//! Errors that a caller can act on. Any other error is Nextup's or the machine's fault.

use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// These names are API: they are the `code` of a problem and of a job's error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    InvalidRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Conflict,
    PreconditionFailed,
    TooLarge,
    Overloaded,
    RateLimited,
    Timeout,
    NotReady,
    Unavailable,
    MemoryBudget,
    Model,
    Catalog,
    UnencodableItems,
    IntegrityCheck,
    QualityCheck,
    WorkerCrashed,
    Internal,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct ApiError {
    pub code: ErrorCode,
    pub detail: String,
}

impl ErrorCode {
    pub fn of(error: &anyhow::Error) -> Self {
        match error.downcast_ref::<ApiError>() {
            Some(api_error) => api_error.code,
            None if matches!(error.downcast_ref(), Some(nextup_model::Error::Request(_))) => {
                Self::InvalidRequest
            }
            None if error.is::<nextup_model::Error>() => Self::Model,
            None => Self::Internal,
        }
    }

    pub fn because(self, detail: impl ToString) -> ApiError {
        ApiError { code: self, detail: detail.to_string() }
    }
}

impl ApiError {
    /// Says in the message where it happened.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        self.code.because(format!("{place}{self}"))
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        ErrorCode::of(&error).because(format!("{error:#}"))
    }
}

/// Returns early with an [`ApiError`].
macro_rules! api_bail {
    ($code:ident, $($detail:tt)+) => {
        return Err($crate::error::ErrorCode::$code.because(format!($($detail)+)).into())
    };
}
pub(crate) use api_bail;

/// Whether a file or the database had no room for a write.
pub fn is_disk_full(error: &anyhow::Error) -> bool {
    // SQLITE_FULL, SQLITE_IOERR_SHMSIZE, and PostgreSQL's disk_full.
    const CODES: [&str; 3] = ["13", "4874", "53100"];
    error.chain().any(|cause| {
        let of_database = cause.downcast_ref().and_then(sqlx::Error::as_database_error);
        let kind = match (cause.downcast_ref(), cause.downcast_ref()) {
            (Some(nextup_model::Error::Io { cause, .. }), _)
            | (_, Some(nextup_index::Error::Io { cause, .. })) => Some(cause.kind()),
            _ => cause.downcast_ref().map(io::Error::kind),
        };
        matches!(kind, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
            || of_database
                .and_then(|error| error.code())
                .is_some_and(|code| CODES.contains(&&*code))
    })
}

/// Quotes a user's text for a message: escaped, and cut if it is long.
pub fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(80)];
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}
