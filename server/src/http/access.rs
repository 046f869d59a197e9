//! Who may call what.

use std::io::ErrorKind;

use anyhow::{Result, ensure};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use subtle::ConstantTimeEq;

use crate::error::{ApiError, api_bail};
use crate::store::{DataDir, files};

/// The key that a route takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Open,
    /// None. The caller is a browser, with a token and under rate limits.
    Public,
    Api,
    /// The API key, even where anonymous requests are allowed.
    Users,
    Admin,
}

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
        let admin = match admin.map_or_else(|| fs_err::read_to_string(&path), Ok) {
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
            stored => stored?.trim().to_owned(),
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
        if !self.open_users && !self.has_any_key(headers) {
            api_bail!(
                Unauthorized,
                "users and their events need a key, sent as `Authorization: Bearer KEY`"
            );
        }
        Ok(())
    }

    /// Whether a request is trusted only because it comes from this machine.
    pub fn relies_on_loopback(&self, headers: &HeaderMap) -> bool {
        self.open_users && !self.has_any_key(headers)
    }

    pub fn check(&self, access: Access, headers: &HeaderMap) -> Result<(), ApiError> {
        match access {
            Access::Api if !self.anonymous && !self.has_any_key(headers) => {
                api_bail!(Unauthorized, "send the API key as `Authorization: Bearer KEY`")
            }
            Access::Users => self.check_for_users(headers)?,
            Access::Admin if self.api.as_ref().is_some_and(|key| has_key(headers, key)) => {
                api_bail!(Forbidden, "this route needs the admin key, not the API key")
            }
            Access::Admin if !has_key(headers, &self.admin) => api_bail!(
                Unauthorized,
                "send the admin key as `Authorization: Bearer KEY`; it is NEXTUP_ADMIN_KEY, or admin.key in the data dir"
            ),
            Access::Open | Access::Public | Access::Api | Access::Admin => {}
        }
        Ok(())
    }

    fn has_any_key(&self, headers: &HeaderMap) -> bool {
        self.api.iter().chain([&self.admin]).any(|key| has_key(headers, key))
    }
}

fn has_key(headers: &HeaderMap, key: &str) -> bool {
    let header = headers.get(AUTHORIZATION).map(|value| value.as_bytes());
    header.and_then(|header| header.split_at_checked("Bearer ".len())).is_some_and(
        |(scheme, given)| {
            scheme.eq_ignore_ascii_case(b"Bearer ")
                && given.trim_ascii().ct_eq(key.as_bytes()).into()
        },
    )
}
