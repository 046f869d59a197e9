//! A database of its own for each test.

use sqlx::{AssertSqlSafe, Connection, PgConnection};

/// Its URL.
pub fn new_database(server: &str) -> String {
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
    url.into()
}
