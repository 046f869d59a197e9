//! A database of its own for each test.

use std::cell::Cell;

use sqlx::{AssertSqlSafe, Connection, PgConnection};

thread_local! {
    /// Each test has a thread of its own.
    static IS_EMBEDDED: Cell<bool> = const { Cell::new(false) };
}

/// For a test of what only a data dir that holds everything has, such as its database's file.
pub fn keep_embedded() {
    IS_EMBEDDED.set(true);
}

/// Its URL, if the tests are to run on PostgreSQL.
pub fn new_database() -> Option<String> {
    let server = &std::env::var("TEST_POSTGRES_URL").ok().filter(|_| !IS_EMBEDDED.get())?;
    let name = format!("test_{:x}", rand::random::<u64>());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut connection = PgConnection::connect(server).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")))
            .execute(&mut connection)
            .await
            .unwrap();
    });
    let mut url = url::Url::parse(server).unwrap();
    url.set_path(&name);
    Some(url.into())
}
