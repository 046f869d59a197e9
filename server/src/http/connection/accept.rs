//! Accepts as many connections as there is memory and file descriptors for.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{descriptors, lifetime};
use crate::budget::Ledger;

/// The read buffer, the write buffer for headers, and the task.
const CONNECTION_BYTES: u64 = 32 << 10;
const PAUSE: Duration = Duration::from_millis(5);

/// Returns after `stop`, once the requests in flight are answered.
pub async fn serve(listener: TcpListener, router: Router, ledger: Ledger, stop: CancellationToken) {
    let max = (ledger.capacity() / 2 / CONNECTION_BYTES).min(descriptors::max_connections());
    let (mut connections, evict) = (JoinSet::new(), Arc::new(Notify::new()));
    let accepting = async {
        loop {
            let Ok((stream, peer)) = listener.accept().await else {
                // The system is out of file descriptors, or the client has gone already.
                sleep(PAUSE).await;
                continue;
            };
            let memory = loop {
                while connections.try_join_next().is_some() {}
                match ledger.reserve("connection", CONNECTION_BYTES) {
                    Ok(memory) if (connections.len() as u64) < max => break memory,
                    // The oldest connection closes, after its answer if it awaits one.
                    Ok(_) => {
                        evict.notify_one();
                        _ = timeout(PAUSE, connections.join_next()).await;
                    }
                    Err(_) => sleep(PAUSE).await,
                }
            };
            let (router, evict, stop) = (router.clone(), evict.clone(), stop.clone());
            connections.spawn(async move {
                let _memory = memory;
                let must_close = async {
                    stop.run_until_cancelled(evict.notified()).await;
                };
                lifetime::run(stream, peer, router, must_close).await;
            });
        }
    };
    stop.run_until_cancelled(accepting).await;
    drop(listener);
    while connections.join_next().await.is_some() {}
}
