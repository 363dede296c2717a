//! The demo's News service, and the contract check on it and on broken variants of it.

mod api;
mod contract;

use axum::Router;
use countersign::cli::demo::news::{self, Installed};
use sqlx::PgPool;
use tokio::net::TcpListener;

use crate::support::postgres::TestDatabase;

pub const TOKEN: &str = "the-token-of-the-news-service";

/// News on a database of its own, served until the test ends.
pub struct News {
    /// Without a final slash.
    pub base_url: String,
    pub installed: Installed,
    pub database: TestDatabase,
}

impl News {
    pub async fn start() -> Self {
        Self::start_wrapped(|router| router).await
    }

    /// `wrap` can put a layer around the service, to watch it or to make it misbehave.
    pub async fn start_wrapped(wrap: impl FnOnce(Router) -> Router) -> Self {
        let database = TestDatabase::create().await;
        let installed = news::install(&database.url, &database.name).await.unwrap();
        let pool = PgPool::connect(&installed.owner_url).await.unwrap();
        let router = wrap(news::router(pool, TOKEN.into()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base_url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { base_url, installed, database }
    }

    /// The name of a feed, if it is watched.
    pub async fn feed(&self, id: i64) -> Option<String> {
        let name = sqlx::query_scalar("SELECT name FROM resources WHERE id = $1").bind(id);
        name.fetch_optional(&self.database.pool).await.unwrap()
    }

    /// Changes the data behind the service's back.
    pub async fn execute(&self, statements: &'static str) {
        sqlx::raw_sql(statements).execute(&self.database.pool).await.unwrap();
    }
}
