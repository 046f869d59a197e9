//! Accepts connections, as many as the memory for requests has room for.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::budget::{Ledger, Reservation};

/// This also bounds a request's headers.
const BUFFER_BYTES: usize = 16 << 10;
/// The read buffer, the write buffer for headers, and the task.
const CONNECTION_BYTES: u64 = 32 << 10;
/// Longer than proxies keep an idle connection, so that they are the ones to close it.
const IDLE: Duration = Duration::from_secs(130);
/// For a new connection to send its first headers, and for any to take in more of an answer.
const STALL: Duration = Duration::from_secs(20);
/// For an answer to leave a connection that must give way.
const GRACE: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(5);

/// How far a connection's latest request has come.
const NEW: u8 = 0;
const ANSWERING: u8 = 1;
const ANSWERED: u8 = 2;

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
    _ = SockRef::from(&stream).set_tcp_user_timeout(Some(STALL));
    let (router, phase) = (TowerToHyperService::new(router), Arc::new(AtomicU8::new(NEW)));
    let service = service_fn(|request| {
        phase.store(ANSWERING, Relaxed);
        let (response, phase) = (router.call(request), phase.clone());
        response.inspect(move |_| phase.store(ANSWERED, Relaxed))
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(BUFFER_BYTES);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let silent = async {
        sleep(STALL).await;
        if phase.load(Relaxed) != NEW {
            std::future::pending::<()>().await;
        }
    };
    // An error here is the client's: it left, stalled or did not speak HTTP.
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = silent => return,
        () = give_way.notified() => {}
        () = stop.cancelled() => {}
    }
    connection.as_mut().graceful_shutdown();
    // That alone would wait for headers that never end.
    loop {
        let was_answering = phase.load(Relaxed) == ANSWERING;
        let has_ended = timeout(GRACE, connection.as_mut()).await.is_ok();
        if has_ended || !was_answering && phase.load(Relaxed) != ANSWERING {
            return;
        }
    }
}
