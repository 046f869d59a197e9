//! Which sites' pages may call the API.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, LOCATION, ORIGIN, RETRY_AFTER};
use axum::http::{HeaderMap, HeaderValue, Method};
use tower_http::cors::{AllowOrigin, CorsLayer};
use url::Url;

use super::observe::REQUEST_ID;
use crate::error::{ApiError, api_bail, quoted};

/// As a browser sends it. `None` stands for all.
#[derive(Clone)]
pub struct Origin(Option<HeaderValue>);

impl Origin {
    fn covers(&self, origin: &HeaderValue) -> bool {
        self.0.as_ref().is_none_or(|own| own == origin)
    }
}

impl FromStr for Origin {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.trim() == "*" {
            return Ok(Self(None));
        }
        let is_site =
            |url: &Url| url.origin().is_tuple() && url.path() == "/" && !text.contains('*');
        let url = Url::parse(text)
            .ok()
            .filter(is_site)
            .context("expected a site such as https://shop.example, or *")?;
        Ok(Self(Some(url.origin().ascii_serialization().try_into()?)))
    }
}

/// Refuses a request from the page of a site that is neither `listed` nor the server's own. CORS
/// alone would only hide the answer, once the request had taken effect.
pub fn check_origin(headers: &HeaderMap, listed: &[Origin]) -> Result<(), ApiError> {
    let is_own = |origin: &[u8]| {
        let host = origin.strip_prefix(b"http://").or(origin.strip_prefix(b"https://"));
        host.is_some_and(|host| headers.get(HOST).is_some_and(|own| own == host))
    };
    for origin in headers.get_all(ORIGIN) {
        if !is_own(origin.as_bytes()) && !listed.iter().any(|site| site.covers(origin)) {
            let origin = quoted(&String::from_utf8_lossy(origin.as_bytes()));
            api_bail!(Forbidden, "pages of {origin} may not call this server; see --cors-origins");
        }
    }
    Ok(())
}

pub fn layer(origins: &[Origin]) -> Option<CorsLayer> {
    let listed: Option<Vec<_>> = origins.iter().map(|origin| origin.0.clone()).collect();
    let layer = CorsLayer::new()
        .allow_origin(listed.map_or(AllowOrigin::any(), AllowOrigin::list))
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
        .allow_headers([AUTHORIZATION, CONTENT_TYPE, REQUEST_ID])
        .expose_headers([LOCATION, RETRY_AFTER, REQUEST_ID])
        .max_age(Duration::from_secs(7200));
    (!origins.is_empty()).then_some(layer)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use axum::http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_REQUEST_METHOD};
    use axum::http::{Request, Response};
    use tower::{Layer, ServiceExt, service_fn};

    use super::*;

    /// What a preflight from `origin` is told is allowed.
    async fn allowed(listed: &[&str], origin: &str) -> Option<HeaderValue> {
        let listed = Vec::from_iter(listed.iter().map(|site| site.parse().unwrap()));
        let route = service_fn(async |_: Request<()>| Ok::<_, Infallible>(Response::new(())));
        let preflight = Request::options("/").header(ORIGIN, origin);
        let preflight = preflight.header(ACCESS_CONTROL_REQUEST_METHOD, "POST").body(()).unwrap();
        let Ok(response) = layer(&listed)?.layer(route).oneshot(preflight).await;
        response.headers().get(ACCESS_CONTROL_ALLOW_ORIGIN).cloned()
    }

    #[tokio::test]
    async fn only_the_listed_sites_may_call_from_a_browser() {
        let (shop, listed) =
            ("https://shop.example", ["https://Shop.example/", "http://localhost:3000"]);
        assert_eq!(allowed(&[], shop).await, None);
        assert_eq!(allowed(&["*"], shop).await.unwrap(), "*");
        assert_eq!(allowed(&listed, shop).await.unwrap(), shop);
        assert_eq!(allowed(&listed, "https://other.example").await, None);
    }

    #[test]
    fn a_site_has_a_scheme_and_neither_a_path_nor_a_wildcard() {
        for text in ["shop.example", "https://shop.example/cart", "https://*.example"] {
            let error = text.parse::<Origin>().err().unwrap();
            assert!(error.to_string().contains("https://shop.example"), "{text}");
        }
    }
}
