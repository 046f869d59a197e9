//! Who may call what.

use std::io::ErrorKind;
use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use subtle::ConstantTimeEq;

use super::loopback;
use crate::error::{ApiError, api_bail};
use crate::http::{Access, Answer, Origin, Service};
use crate::store::DataDir;
use crate::store::files::{self, AtPath};

pub struct Keys {
    admin: String,
    api: Option<String>,
    /// Whether the API's routes are open to all.
    anonymous: bool,
    /// Whether users' events are too, which they are only on loopback with no API key.
    open_users: bool,
}

impl Keys {
    /// Without an admin key given, it is the one in the data dir, which the first start makes.
    pub fn new(
        admin: Option<String>,
        api: Option<String>,
        allow_anonymous: bool,
        dir: &DataDir,
    ) -> Result<Self> {
        let path = dir.admin_key();
        let admin = match admin.map_or_else(|| std::fs::read_to_string(&path), Ok) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let key = format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>());
                files::write_atomically(&path, key.as_bytes())?;
                tracing::info!("made an admin key, kept in {}", path.display());
                if dir.database_url().is_some() {
                    tracing::warn!(
                        "that key opens only this replica; give them all one NEXTUP_ADMIN_KEY"
                    );
                }
                key
            }
            stored => stored.at(&path)?.trim().to_owned(),
        };
        ensure!(!admin.is_empty(), "{} is empty; delete it to have a new key made", path.display());
        ensure!(api.as_ref() != Some(&admin), "NEXTUP_API_KEY must differ from the admin key");
        Ok(Self {
            admin,
            anonymous: allow_anonymous || api.is_none(),
            open_users: !allow_anonymous && api.is_none(),
            api,
        })
    }

    pub fn admin(&self) -> &str {
        &self.admin
    }

    pub fn check_for_users(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        if !self.open_users && !self.is_borne_by(headers) {
            api_bail!(
                Unauthorized,
                "users and their events need a key, sent as `Authorization: Bearer KEY`"
            );
        }
        Ok(())
    }

    fn is_borne_by(&self, headers: &HeaderMap) -> bool {
        self.api.iter().chain([&self.admin]).any(|key| bears(headers, key))
    }
}

fn bears(headers: &HeaderMap, key: &str) -> bool {
    let header = headers.get(AUTHORIZATION).map(|value| value.as_bytes());
    header.and_then(|header| header.split_at_checked("Bearer ".len())).is_some_and(
        |(scheme, given)| {
            scheme.eq_ignore_ascii_case(b"Bearer ")
                && given.trim_ascii().ct_eq(key.as_bytes()).into()
        },
    )
}

pub async fn require(
    State((service, access, origins)): State<(Arc<Service>, Access, Arc<[Origin]>)>,
    request: Request,
    next: Next,
) -> Answer {
    let (keys, headers) = (&service.keys, request.headers());
    if keys.open_users && !keys.is_borne_by(headers) {
        loopback::check_site(headers, &origins)?;
        if access != Access::Open {
            loopback::check_not_forwarded(headers)?;
        }
    }
    match access {
        Access::Api if !keys.anonymous && !keys.is_borne_by(headers) => {
            api_bail!(Unauthorized, "send the API key as `Authorization: Bearer KEY`")
        }
        Access::Users => keys.check_for_users(headers)?,
        Access::Admin if keys.api.as_ref().is_some_and(|key| bears(headers, key)) => {
            api_bail!(Forbidden, "this route needs the admin key, not the API key")
        }
        Access::Admin if !bears(headers, &keys.admin) => api_bail!(
            Unauthorized,
            "send the admin key as `Authorization: Bearer KEY`; it is NEXTUP_ADMIN_KEY, or admin.key in the data dir"
        ),
        Access::Open | Access::Api | Access::Admin => {}
    }
    Ok(next.run(request).await)
}
