//! The console and the description of the API, all built into the program.

use std::borrow::Cow;
use std::sync::Arc;

use axum::Extension;
use axum::body::Bytes;
use axum::http::Uri;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Redirect, Response};
use include_dir::{Dir, include_dir};
use utoipa_swagger_ui::Config;

use crate::http::problem::no_route;

static CONSOLE: Dir = include_dir!("$CARGO_MANIFEST_DIR/server/assets/console");

/// It starts Swagger UI.
const API_PAGE: &str = "docs/index.html";
/// Only items' pictures come from elsewhere.
const CONSOLE_POLICY: &str = "default-src 'self'; img-src * data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'";
const API_PAGE_POLICY: &str = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

/// The OpenAPI document. The router supplies it, since it describes this route too.
#[derive(Clone)]
pub struct OpenApiJson(pub Bytes);

impl OpenApiJson {
    pub const PATH: &str = "/openapi.json";
}

/// This description of the API
#[utoipa::path(get, path = "/openapi.json", tag = "Health", responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub async fn openapi(Extension(OpenApiJson(json)): Extension<OpenApiJson>) -> Response {
    ([(CONTENT_TYPE, "application/json")], json).into_response()
}

pub async fn console(uri: Uri) -> Response {
    let name = uri.path().strip_prefix("/console/").unwrap_or("index.html");
    match CONSOLE.get_file(name) {
        Some(file) => page(name, file.contents().into(), CONSOLE_POLICY),
        None => no_route(uri).await.into_response(),
    }
}

/// All links are relative, so that the pages also work under a proxy's prefix.
pub async fn api_page(uri: Uri) -> Response {
    let name = match uri.path().strip_prefix("/docs/") {
        Some(name) => name,
        None => return Redirect::permanent("docs/").into_response(),
    };
    let file = match name {
        "" | "index.html" => {
            CONSOLE.get_file(API_PAGE).map(|file| (API_PAGE, file.contents().into()))
        }
        "swagger-ui.css" | "swagger-ui-bundle.js" => {
            let file = utoipa_swagger_ui::serve(name, Arc::new(Config::from(OpenApiJson::PATH)));
            file.ok().flatten().map(|file| (name, file.bytes))
        }
        _ => None,
    };
    match file {
        Some((name, bytes)) => page(name, bytes, API_PAGE_POLICY),
        None => no_route(uri).await.into_response(),
    }
}

fn page(name: &str, bytes: Cow<'static, [u8]>, policy: &str) -> Response {
    let kind = mime_guess::from_path(name).first_or_octet_stream();
    let charset = if kind.type_() == "text" { "; charset=utf-8" } else { "" };
    let headers = [
        (CONTENT_TYPE, &*format!("{kind}{charset}")),
        (CONTENT_SECURITY_POLICY, policy),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, bytes).into_response()
}
