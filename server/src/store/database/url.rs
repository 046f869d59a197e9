//! The value of `--database-url`.

use std::str::FromStr;

use anyhow::{Result, ensure};
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;

/// It may hold a password, so it is shown without one.
#[derive(Clone)]
pub struct DatabaseUrl {
    text: String,
    pub(super) options: PgConnectOptions,
}

impl DatabaseUrl {
    pub fn with_password(&self) -> &str {
        &self.text
    }
}

impl FromStr for DatabaseUrl {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(
            text.starts_with("postgres://") || text.starts_with("postgresql://"),
            "expected postgres://USER:PASSWORD@HOST/DATABASE; leave it out for SQLite"
        );
        let options = PgConnectOptions::from_str(text)?.disable_statement_logging();
        // PgBouncer refuses this setting, which is only for floats that are sent as text.
        let options = options.extra_float_digits(None);
        let name = options.get_application_name().unwrap_or("nextup").to_owned();
        Ok(Self { text: text.to_owned(), options: options.application_name(&name) })
    }
}

impl std::fmt::Display for DatabaseUrl {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (options, user) = (&self.options, self.options.get_username());
        let (host, port) = (options.get_host(), options.get_port());
        write!(
            formatter,
            "postgres://{user}@{host}:{port}/{}",
            options.get_database().unwrap_or(user)
        )
    }
}
