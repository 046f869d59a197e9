//! Errors that a caller can act on. Any other error is Nextup's or the machine's fault.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// These names are API: they are the `code` of a problem and of a job's error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Conflict,
    TooLarge,
    Overloaded,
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
pub struct Refusal {
    pub code: Code,
    pub detail: String,
}

impl Code {
    pub fn of(error: &anyhow::Error) -> Self {
        match error.downcast_ref::<Refusal>() {
            Some(refusal) => refusal.code,
            None if matches!(error.downcast_ref(), Some(nextup_model::Error::Request(_))) => {
                Self::InvalidRequest
            }
            None if error.is::<nextup_model::Error>() => Self::Model,
            None => Self::Internal,
        }
    }

    pub fn because(self, detail: impl ToString) -> Refusal {
        Refusal { code: self, detail: detail.to_string() }
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Code::of(&error).because(format!("{error:#}"))
    }
}

/// Returns early with a [`Refusal`].
macro_rules! refuse {
    ($code:ident, $($detail:tt)+) => {
        return Err($crate::refusal::Code::$code.because(format!($($detail)+)).into())
    };
}
pub(crate) use refuse;

/// Quotes a user's text for a message: escaped, and cut if it is long.
pub fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(80)];
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}
