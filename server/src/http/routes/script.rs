//! `/nextup.js`, which other sites' pages load.

use std::io::Read;
use std::sync::LazyLock;

use axum::http::header::{
    ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, VARY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName};
use axum::response::{IntoResponse, Response};
use flate2::Compression;
use flate2::read::GzEncoder;

const SCRIPT: &[u8] = include_bytes!("../../../assets/nextup.js");

static GZIPPED: LazyLock<Option<Vec<u8>>> = LazyLock::new(|| {
    let mut gzipped = Vec::new();
    GzEncoder::new(SCRIPT, Compression::best()).read_to_end(&mut gzipped).ok().map(|_| gzipped)
});

pub async fn script(request: HeaderMap) -> Response {
    let headers = [
        (CONTENT_TYPE, "text/javascript; charset=utf-8"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "public, max-age=600, stale-while-revalidate=86400"),
        (VARY, "accept-encoding"),
        (HeaderName::from_static("cross-origin-resource-policy"), "cross-origin"),
    ];
    let encodings = request.get(ACCEPT_ENCODING).and_then(|value| value.to_str().ok());
    let takes_gzip = encodings.is_some_and(|list| list.split(',').any(|one| one.trim() == "gzip"));
    match GZIPPED.as_deref() {
        Some(gzipped) if takes_gzip => {
            (headers, [(CONTENT_ENCODING, "gzip")], gzipped).into_response()
        }
        _ => (headers, SCRIPT).into_response(),
    }
}
