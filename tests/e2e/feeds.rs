//! A server that follows a feed.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;

use crate::support::*;

/// A URL with secrets in it, whose server gives what `items` holds. With none, it answers 500.
fn site(items: &Arc<Mutex<Option<&'static str>>>) -> String {
    let (listener, items) = (TcpListener::bind("127.0.0.1:0").unwrap(), items.clone());
    let url = format!("http://ann:hushhush@{}/items?key=hush", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let (status, body) = items.lock().map_or((500, ""), |body| (200, body));
            _ = write!(
                stream,
                "HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    url
}

#[test]
fn a_server_follows_its_feed_and_serves_on_while_that_fails() {
    let (shop, items) = (Shop::new(), Arc::new(Mutex::new(Some("code\na\nb\n"))));
    let url = site(&items);
    let mut serve = shop.command(&[
        "serve",
        "--items",
        &url,
        "--refresh-every",
        "100ms",
        "--id-field",
        "code",
        "--no-worker",
    ]);
    serve.env("NEXTUP_LOG", "debug").stderr(std::fs::File::create(shop.path("log")).unwrap());
    let server = Server::start(serve);
    assert_eq!(server.status()["items"], 2);

    *items.lock() = None;
    let problem = eventually("the problem", || server.status()["problems"].get(0).cloned());
    assert!(problem.to_string().contains("500"), "{problem}");
    shop.refuses(&["import", "events", &url], &["cannot download http://127.0.0.1", "500"]);

    *items.lock() = Some("code\nb\nc\n");
    eventually("the new items", || (server.status()["problems"] == json!([])).then_some(()));
    assert_eq!(ids(&shop.export().into()), ["b", "c"]);
    let log = std::fs::read_to_string(shop.path("log")).unwrap();
    assert!(log.contains("cannot download") && !log.contains("hush"), "{log}");
}
