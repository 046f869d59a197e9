//! Errors as RFC 9457 problem details.

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::refusal::{Code, Refusal, quoted};

/// A parser's message may repeat a whole value of the request.
const MOST_DETAIL_BYTES: usize = 1000;

pub struct Problem(Refusal);

impl Problem {
    fn status(&self) -> StatusCode {
        match self.0.code {
            Code::InvalidRequest => StatusCode::BAD_REQUEST,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Code::Conflict | Code::MemoryBudget | Code::IntegrityCheck => StatusCode::CONFLICT,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::Overloaded => StatusCode::TOO_MANY_REQUESTS,
            Code::NotReady | Code::Timeout => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    /// The body. One that is the server's fault is also logged.
    pub fn details(&self) -> Value {
        let (Refusal { code, detail }, status) = (&self.0, self.status());
        if status == StatusCode::INTERNAL_SERVER_ERROR {
            tracing::error!("a request failed: {detail}");
        }
        json!({
            "type": "about:blank",
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "code": code,
            "detail": &detail[..detail.floor_char_boundary(MOST_DETAIL_BYTES)],
        })
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (
            self.status(),
            [(CONTENT_TYPE, "application/problem+json")],
            self.details().to_string(),
        )
            .into_response();
        response.headers_mut().extend(match self.0.code {
            Code::Overloaded | Code::NotReady => Some((RETRY_AFTER, HeaderValue::from(1))),
            Code::Unauthorized => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            _ => None,
        });
        response
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Self(error.into())
    }
}

impl From<PathRejection> for Problem {
    fn from(rejection: PathRejection) -> Self {
        Self(Code::InvalidRequest.because(rejection.body_text()))
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self(Code::InvalidRequest.because(rejection.body_text()))
    }
}

pub async fn no_route(uri: Uri) -> Problem {
    Problem(Code::NotFound.because(format!("there is no route {}", quoted(uri.path()))))
}

pub async fn wrong_method(method: Method, uri: Uri) -> Problem {
    Problem(
        Code::MethodNotAllowed.because(format!("{} does not take {method}", quoted(uri.path()))),
    )
}
