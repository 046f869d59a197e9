//! Downloads from a server of the test's own, on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::join_all;

use super::download::FetchError::{Lasting, Passing};
use super::download::{Downloader, Patience};
use super::hosts::REQUESTS_PER_HOST;

#[derive(Default)]
struct Counts {
    requests: AtomicUsize,
    waiting: AtomicUsize,
    most_waiting: AtomicUsize,
}

struct Site {
    port: u16,
    counts: Arc<Counts>,
}

impl Site {
    fn on(address: &str) -> Self {
        let (listener, counts) =
            (TcpListener::bind((address, 0)).unwrap(), Arc::<Counts>::default());
        let site = Self { port: listener.local_addr().unwrap().port(), counts: counts.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let counts = counts.clone();
                std::thread::spawn(move || answer(stream, &counts));
            }
        });
        site
    }

    fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.port)
    }

    fn requests(&self) -> usize {
        self.counts.requests.load(SeqCst)
    }
}

fn answer(mut stream: TcpStream, counts: &Counts) -> std::io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let path = head[0].split(' ').nth(1).unwrap();
    let earlier = counts.requests.fetch_add(1, SeqCst);
    counts.most_waiting.fetch_max(counts.waiting.fetch_add(1, SeqCst) + 1, SeqCst);
    std::thread::sleep(Duration::from_millis(5));
    counts.waiting.fetch_sub(1, SeqCst);
    let start = match path.split_once('?').unwrap_or((path, "")) {
        ("/to", target) => format!("302 Found\r\nLocation: {target}"),
        ("/loop", _) => "302 Found\r\nLocation: /loop".into(),
        ("/missing", _) => "404 Not Found".into(),
        ("/busy", _) => "503 Service Unavailable".into(),
        ("/busy-once", _) if earlier == 0 => "429 Too Many Requests\r\nRetry-After: 0".into(),
        ("/announced", _) => "200 OK\r\nContent-Length: 999999999".into(),
        ("/cut", _) => "200 OK\r\nContent-Length: 8".into(),
        _ => "200 OK".into(),
    };
    write!(stream, "HTTP/1.1 {start}\r\nConnection: close\r\n\r\npicture")?;
    loop {
        match path {
            "/endless" => stream.write_all(&[0; 1 << 16])?,
            "/dripping" => {
                stream.write_all(b".").map(|()| std::thread::sleep(Duration::from_millis(10)))?
            }
            _ => return Ok(()),
        }
    }
}

fn downloader(networks: &str, timeout: Duration) -> Downloader {
    let patience = Patience { timeout, pause: Duration::ZERO };
    Downloader::new(&networks.parse().unwrap(), patience, &std::env::temp_dir()).unwrap()
}

fn patient(networks: &str) -> Downloader {
    downloader(networks, Duration::from_secs(300))
}

/// The file's length, or the error.
async fn get(downloader: &Downloader, url: String) -> String {
    let file = downloader.get(url.parse().unwrap()).await;
    file.map_or_else(
        |(Lasting(reason) | Passing(reason))| reason,
        |file| format!("{} bytes", file.metadata().unwrap().len()),
    )
}

#[tokio::test]
async fn an_address_that_is_not_allowed_gets_no_request_by_number_name_or_redirect() {
    let (site, inner) = (Site::on("127.0.0.1"), Site::on("127.0.0.2"));
    let (strict, allowing) = (patient("none"), patient("127.0.0.1"));
    for host in ["127.0.0.1", "2130706433", "[::ffff:127.0.0.1]", "localhost"] {
        let reason = get(&strict, format!("http://{host}:{}/a", site.port)).await;
        assert!(reason.contains("not a public address"), "{host}: {reason}");
    }
    assert_eq!(site.requests(), 0);

    assert_eq!(get(&allowing, format!("http://localhost:{}/to?/a", site.port)).await, "7 bytes");
    let redirect = site.url(&format!("to?http://127.0.0.2:{}/a", inner.port));
    assert!(get(&allowing, redirect.clone()).await.contains("127.0.0.2, which is not a public"));
    assert_eq!(inner.requests(), 0);
    assert_eq!(get(&patient("127.0.0.0/8"), redirect).await, "7 bytes");
}

#[tokio::test]
async fn an_answer_is_bounded_in_bytes_time_and_redirects_and_no_error_has_the_url() {
    let (site, patient) = (Site::on("127.0.0.1"), patient("127.0.0.1"));
    for (path, expected) in [
        ("busy-once", "7 bytes"),
        ("missing?key=hush", "answered 404"),
        ("announced", "over 20.0 MiB"),
        ("endless", "over 20.0 MiB"),
        ("cut?key=hush", "its download failed"),
        ("loop", "over 5 times"),
        ("to?file:///hush", "less secure"),
    ] {
        let found = get(&patient, site.url(path)).await;
        assert!(found.contains(expected) && !found.contains("hush"), "{path}: {found}");
    }
    let hasty = downloader("127.0.0.1", Duration::from_millis(100));
    assert_eq!(get(&hasty, site.url("dripping")).await, "its download took over 100ms");
}

#[tokio::test]
async fn a_host_gets_few_requests_at_once_and_none_after_it_has_kept_failing() {
    let (site, downloader) = (Site::on("127.0.0.1"), patient("127.0.0.1"));
    let many =
        |path| join_all((0..40).map(|_| get(&downloader, site.url(path))).collect::<Vec<_>>());
    assert_eq!(many("a").await, ["7 bytes"; 40]);
    assert!(site.counts.most_waiting.load(SeqCst) <= REQUESTS_PER_HOST);

    let reasons = many("busy").await;
    assert!(reasons[0].contains("503") && reasons[39].contains("keeps failing"), "{reasons:?}");
    assert!(site.requests() <= 40 + 3 * 20);
}
