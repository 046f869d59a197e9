//! Accepts connections, as many as the memory for requests has room for.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::budget::{Ledger, Reservation};

/// This also bounds a request's headers.
const BUFFER_BYTES: usize = 16 << 10;
/// The read buffer, the write buffer for headers, and the task.
const CONNECTION_BYTES: u64 = 32 << 10;
/// Longer than proxies keep an idle connection, so that they are the ones to close it.
const IDLE: Duration = Duration::from_secs(130);
const PAUSE: Duration = Duration::from_millis(5);

/// Returns after `stop`, once the requests in flight are answered.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    ledger: &Ledger,
    stop: &CancellationToken,
) {
    let most = (ledger.capacity() / 2 / CONNECTION_BYTES) as usize;
    let (mut connections, give_way) = (JoinSet::new(), Arc::new(Notify::new()));
    let accepting = async {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // The process is out of file descriptors, or the client has gone already.
                sleep(PAUSE).await;
                continue;
            };
            let memory = loop {
                while connections.try_join_next().is_some() {}
                match ledger.reserve("connection", CONNECTION_BYTES) {
                    Ok(memory) if connections.len() < most => break memory,
                    // The oldest connection closes, after its answer if it awaits one.
                    Ok(_) => give_way.notify_one(),
                    Err(_) => {}
                }
                sleep(PAUSE).await;
            };
            connections.spawn(answer(
                stream,
                router.clone(),
                memory,
                give_way.clone(),
                stop.clone(),
            ));
        }
    };
    stop.run_until_cancelled(accepting).await;
    drop(listener);
    while connections.join_next().await.is_some() {}
}

async fn answer(
    stream: TcpStream,
    router: Router,
    _memory: Reservation,
    give_way: Arc<Notify>,
    stop: CancellationToken,
) {
    _ = stream.set_nodelay(true);
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(BUFFER_BYTES);
    let mut connection =
        pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = give_way.notified() => {}
        () = stop.cancelled() => {}
    }
    connection.as_mut().graceful_shutdown();
    // An error here is the client's: it left, stalled or did not speak HTTP.
    _ = connection.await;
}
