//! One connection, from its first byte to its close.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use futures_util::FutureExt;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::rejection::{self, Intercepted, MAX_HEADER_BYTES};

/// Longer than proxies keep an idle connection, so that they are the ones to close it.
const IDLE: Duration = Duration::from_secs(130);
/// For a new connection to send its first headers, and for any to take in more of an answer.
const STALL: Duration = Duration::from_secs(20);
/// For the last answer to reach the client of a connection that is closing.
const GRACE: Duration = Duration::from_secs(1);

/// How far a connection's latest request has come.
const NEW: u8 = 0;
const ANSWERING: u8 = 1;
const ANSWERED: u8 = 2;

/// Serves the connection until either side ends it, or until `must_close` and its last answer.
pub async fn run(
    mut stream: TcpStream,
    peer: SocketAddr,
    router: Router,
    must_close: impl Future<Output = ()>,
) {
    _ = stream.set_nodelay(true);
    _ = SockRef::from(&stream).set_tcp_user_timeout(Some(STALL));
    let (mut must_close, mut rejected) = (pin!(must_close), None);
    let intercepted = Intercepted { stream: &mut stream, rejected: &mut rejected };
    if !answer_requests(intercepted, peer, router, must_close.as_mut()).await {
        return;
    }
    let closing = async {
        if let Some(status) = rejected {
            stream.write_all(&rejection::response(status)).await?;
        }
        stream.shutdown().await?;
        // Closing with unread bytes sends a reset, which can cost the client its answer.
        let mut unread = vec![0; MAX_HEADER_BYTES];
        while timeout(GRACE, stream.read(&mut unread)).await?? > 0 {}
        std::io::Result::Ok(())
    };
    tokio::select! {
        biased;
        _ = timeout(STALL, closing) => {}
        () = must_close => {}
    }
}

/// False if the connection was cut off, and true if it came to its end by itself.
async fn answer_requests(
    stream: Intercepted<'_>,
    peer: SocketAddr,
    router: Router,
    must_close: impl Future<Output = ()>,
) -> bool {
    let (router, phase) = (TowerToHyperService::new(router), Arc::new(AtomicU8::new(NEW)));
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        phase.store(ANSWERING, Relaxed);
        let (response, phase) = (router.call(request), phase.clone());
        response.inspect(move |_| phase.store(ANSWERED, Relaxed))
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE);
    builder.max_buf_size(MAX_HEADER_BYTES).max_header_size(MAX_HEADER_BYTES);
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
        _ = connection.as_mut() => return true,
        () = silent => return false,
        () = must_close => {}
    }
    connection.as_mut().graceful_shutdown();
    // That alone would wait for headers that never end.
    loop {
        let was_answering = phase.load(Relaxed) == ANSWERING;
        let has_ended = timeout(GRACE, connection.as_mut()).await.is_ok();
        if has_ended || !was_answering && phase.load(Relaxed) != ANSWERING {
            return false;
        }
    }
}
