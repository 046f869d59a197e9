//! Keeps a server that has no API key to its own machine.
//!
//! Listening on loopback is not enough for that. Any page that the owner opens can send requests
//! there, and can read the answers once its own name resolves to 127.0.0.1.

use std::net::IpAddr;

use axum::http::header::HOST;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};

use super::cors::{self, Origin};
use crate::error::{ApiError, api_bail, quoted};

const SET_BY_PROXIES: [&str; 6] =
    ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"];
const ADVICE: &str = "set NEXTUP_API_KEY, or pass --allow-anonymous";

/// Refuses a request for another host, or from the page of a site that is not `listed`.
pub fn check_site(headers: &HeaderMap, listed: &[Origin]) -> Result<(), ApiError> {
    if let Some(host) = headers.get(HOST).filter(|host| !is_loopback(host)) {
        api_bail!(
            Forbidden,
            "with no API key, this server answers only for localhost and not for {}; {ADVICE}",
            quoted(&String::from_utf8_lossy(host.as_bytes()))
        );
    }
    cors::check_origin(headers, listed)
}

/// Refuses a request from the page of any other site, listed or not.
pub fn check_own_site(headers: &HeaderMap) -> Result<(), ApiError> {
    if cors::check_origin(headers, &[]).is_err() {
        api_bail!(
            Unauthorized,
            "with no key, other sites' pages may call only /v1/public; {ADVICE}"
        );
    }
    Ok(())
}

/// Refuses a request that has come through a proxy, and so from anywhere.
pub fn check_not_forwarded(headers: &HeaderMap) -> Result<(), ApiError> {
    if SET_BY_PROXIES.iter().any(|name| headers.contains_key(*name)) {
        api_bail!(Unauthorized, "a request through a proxy needs a key; {ADVICE}");
    }
    Ok(())
}

/// Browsers resolve `localhost` and the names below it by themselves.
fn is_loopback(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        match name.parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback(),
            Err(_) => name.rsplit('.').next() == Some("localhost"),
        }
    })
}

#[cfg(test)]
mod tests {
    use axum::http::header::ORIGIN;

    use super::*;

    fn is_served(host: &str, origin: Option<&str>, listed: &str) -> bool {
        let pairs = [(HOST, Some(host)), (ORIGIN, origin)].into_iter();
        let headers = pairs.filter_map(|(name, value)| Some((name, value?.parse().unwrap())));
        check_site(&headers.collect(), &[listed.parse().unwrap()]).is_ok()
    }

    #[test]
    fn only_the_names_of_loopback_are_served() {
        for host in
            ["localhost", "LOCALHOST:80", "shop.localhost:1", "127.0.0.2:8080", "[::1]:8080"]
        {
            assert!(is_served(host, None, "*"), "{host}");
        }
        for host in
            ["other.example", "localhost.other.example", "127.0.0.1.example", "10.0.0.1", ""]
        {
            assert!(!is_served(host, None, "*"), "{host}");
        }
    }

    #[test]
    fn only_its_own_pages_and_the_listed_sites_may_call() {
        let allows = |origin| is_served("localhost:8080", Some(origin), "https://shop.example");
        assert!(allows("http://localhost:8080") && allows("https://shop.example"));
        for origin in ["http://localhost:3000", "http://shop.example", "null", ""] {
            assert!(!allows(origin), "{origin}");
        }
        assert!(is_served("localhost", Some("http://other.example"), "*"));
    }
}
