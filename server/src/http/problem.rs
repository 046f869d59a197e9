//! Errors as RFC 9457 problem details.

use std::time::Duration;

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::build::Stage;
use crate::error::{ApiError, ErrorCode, quoted};
use crate::jobs::Job;

/// A parser's message may repeat a whole value of the request.
const MAX_DETAIL_BYTES: usize = 1000;

pub type ApiResult<T = Response> = Result<T, Problem>;

pub struct Problem(ApiError, Option<Extra>);

pub const PROBLEM_TYPE: &str = "application/problem+json";

/// RFC 9457 problem details.
#[derive(Serialize, ToSchema)]
#[schema(as = Problem)]
pub struct Details {
    r#type: &'static str,
    title: Option<&'static str>,
    status: u16,
    code: ErrorCode,
    /// Names the field, and what was expected.
    detail: String,
    /// The job that builds the first generation.
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stage: Option<Stage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<f64>,
}

/// What some problems have beside a code and a detail.
#[derive(Clone, Copy)]
enum Extra {
    Building(Building),
    RetryAfter(Duration),
    /// It stands in for one that has been logged.
    Concealed,
}

#[derive(Clone, Copy)]
struct Building {
    job: i64,
    stage: Stage,
    progress: f64,
}

impl Problem {
    pub fn building(&Job { id, progress, ref report, .. }: &Job) -> Self {
        let detail = format!("job {id} is building the first generation: {:.0}%", progress * 100.0);
        Self(
            ErrorCode::NotReady.because(detail),
            Some(Extra::Building(Building { job: id, stage: report.stage, progress })),
        )
    }

    pub fn rate_limited(detail: &str, wait: Duration) -> Self {
        Self(ErrorCode::RateLimited.because(detail), Some(Extra::RetryAfter(wait)))
    }

    /// For a caller who must not learn the cause of a fault.
    pub fn concealed(code: ErrorCode) -> Self {
        let detail = "the server cannot answer; its log and its status say why";
        Self(code.because(detail), Some(Extra::Concealed))
    }

    /// For a request that the server has put together, so that no mistake in it is the caller's.
    pub fn into_fault(self) -> Self {
        match self.status().is_client_error() && self.0.code != ErrorCode::Overloaded {
            true => ErrorCode::Internal.because(self.0).into(),
            false => self,
        }
    }

    fn status(&self) -> StatusCode {
        match self.0.code {
            ErrorCode::InvalidRequest => StatusCode::BAD_REQUEST,
            ErrorCode::Unauthorized => StatusCode::UNAUTHORIZED,
            ErrorCode::Forbidden => StatusCode::FORBIDDEN,
            ErrorCode::NotFound => StatusCode::NOT_FOUND,
            ErrorCode::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            ErrorCode::Conflict | ErrorCode::MemoryBudget | ErrorCode::IntegrityCheck => {
                StatusCode::CONFLICT
            }
            ErrorCode::PreconditionFailed => StatusCode::PRECONDITION_FAILED,
            ErrorCode::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorCode::Overloaded | ErrorCode::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            ErrorCode::NotReady | ErrorCode::Timeout | ErrorCode::Unavailable => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    /// The body. One that is the server's fault is also logged.
    pub fn details(&self) -> Details {
        self.details_with(self.status())
    }

    /// For a status that is more exact than that of its code.
    pub fn details_with(&self, status: StatusCode) -> Details {
        let ApiError { code, detail } = &self.0;
        if status == StatusCode::INTERNAL_SERVER_ERROR && !matches!(self.1, Some(Extra::Concealed))
        {
            tracing::error!("a request failed: {detail}");
        }
        let building =
            if let Some(Extra::Building(building)) = self.1 { Some(building) } else { None };
        Details {
            r#type: "about:blank",
            title: status.canonical_reason(),
            status: status.as_u16(),
            code: *code,
            detail: detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)].into(),
            job: building.map(|building| building.job),
            stage: building.map(|building| building.stage),
            progress: building.map(|building| building.progress),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response =
            (self.status(), [(CONTENT_TYPE, PROBLEM_TYPE)], Json(self.details())).into_response();
        let wait = match self.1 {
            Some(Extra::RetryAfter(wait)) => wait.as_secs_f64().ceil() as u64,
            _ => 1,
        };
        response.extensions_mut().insert(self.0.code);
        response.headers_mut().extend(match self.0.code {
            ErrorCode::Overloaded
            | ErrorCode::RateLimited
            | ErrorCode::NotReady
            | ErrorCode::Unavailable => Some((RETRY_AFTER, HeaderValue::from(wait))),
            ErrorCode::Unauthorized => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            _ => None,
        });
        response
    }
}

impl From<ApiError> for Problem {
    fn from(api_error: ApiError) -> Self {
        Self(api_error, None)
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Self(error.into(), None)
    }
}

impl From<PathRejection> for Problem {
    fn from(rejection: PathRejection) -> Self {
        ErrorCode::InvalidRequest.because(rejection.body_text()).into()
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        ErrorCode::InvalidRequest.because(rejection.body_text()).into()
    }
}

pub async fn no_route(uri: Uri) -> Problem {
    Problem(ErrorCode::NotFound.because(format!("there is no route {}", quoted(uri.path()))), None)
}

pub async fn wrong_method(method: Method, uri: Uri) -> Problem {
    Problem(
        ErrorCode::MethodNotAllowed
            .because(format!("{} does not take {method}", quoted(uri.path()))),
        None,
    )
}
