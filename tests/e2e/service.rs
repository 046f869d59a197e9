//! Keys, health, metrics and shutdown.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const OPEN: [&str; 3] = ["GET /livez", "GET /readyz", "GET /metrics"];
const API: [&str; 3] = ["POST /v1/recommend", "GET /v1/items/red", "GET /v1/items/red/similar"];
const ADMIN: [&str; 12] = [
    "GET /v1/items",
    "PUT /v1/items",
    "PATCH /v1/items/x",
    "DELETE /v1/items/x",
    "POST /v1/admin/reindex",
    "GET /v1/admin/jobs",
    "GET /v1/admin/jobs/1",
    "POST /v1/admin/jobs/1/cancel",
    "GET /v1/admin/generations",
    "POST /v1/admin/generations/1/activate",
    "DELETE /v1/admin/generations/1",
    "GET /v1/admin/status",
];

#[test]
fn each_route_takes_the_keys_that_it_should() {
    let shop = Shop::of_colors().with("NEXTUP_API_KEY", "api");
    let server = shop.serve(&["--no-worker"]);
    let keys = [None, Some("test-admin"), Some("api"), Some(ADMIN_KEY)];
    let expectations =
        [(&OPEN[..], [0; 4]), (&API, [401, 401, 0, 0]), (&ADMIN, [401, 401, 403, 0])];
    for (routes, expected) in expectations {
        for (method, path) in routes.iter().flat_map(|route| route.split_once(' ')) {
            let refusal = |key| {
                Some(server.send(method, path, key, "").status)
                    .filter(|s| [401, 403, 405].contains(s))
            };
            assert_eq!(keys.map(|key| refusal(key).unwrap_or(0)), expected, "{method} {path}");
        }
    }
}

#[test]
fn the_admin_key_is_made_once_and_kept_private() {
    let shop = Shop::of_colors().without("NEXTUP_ADMIN_KEY");
    drop(shop.serve(&[]));
    let path = shop.path("nextup-data/admin.key");
    let key = fs::read_to_string(&path).unwrap();
    assert_eq!((key.len(), fs::metadata(&path).unwrap().permissions().mode() & 0o777), (64, 0o600));
    let server = shop.serve(&[]);
    assert_eq!(server.send("GET", "/v1/admin/status", Some(&key), "").status, 200);
    server.send("GET", "/v1/admin/status", Some(""), "").is_problem(401, "admin key");
}

#[test]
fn an_empty_server_is_alive_and_becomes_ready_when_items_arrive() {
    let shop = Shop::new();
    let server = shop.serve(&TINY_ENCODER);
    assert_eq!(server.send("GET", "/livez", None, "").status, 200);
    server.send("GET", "/readyz", None, "").is_problem(503, "empty");
    server.send("POST", "/v1/recommend", None, "{}").is_problem(503, "empty");

    server.ok("PUT", "/v1/items", json!([{"id": "secret-id", "title": "red"}]));
    let server = server.ready();
    server.get("/v1/items/secret-id");
    let status = server.status();
    assert_eq!(
        (&status["items"], &status["generation"], &status["device"]),
        (&json!(1), &json!(1), &json!("cpu"))
    );
    let metrics = server.send("GET", "/metrics", None, "").text;
    assert!(metrics.contains(
        r#"nextup_http_requests_total{method="GET",route="/v1/items/{id}",status="200"} 1"#
    ));
    assert!(metrics.contains("\nnextup_items 1\n") && !metrics.contains("secret-id"));
    assert!(metrics.lines().all(|line| line.starts_with('#') || line.starts_with("nextup_")));
}

#[test]
fn sigterm_lets_a_request_in_flight_finish() {
    let shop = Shop::of_colors();
    let server = shop.serve(&[]);
    let (address, body) = (server.url.replace("http://", ""), r#"{"history": ["red"]}"#);
    let worker = eventually("a worker", || server.worker());
    let mut connection = TcpStream::connect(&address).unwrap();
    let head = format!(
        "POST /v1/recommend HTTP/1.1\r\nhost: x\r\nexpect: 100-continue\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    connection.write_all(head.as_bytes()).unwrap();
    connection.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();

    server.signal(Signal::TERM);
    eventually("the worker's end", || (server.worker() != Some(worker)).then_some(()));
    connection.write_all(body.as_bytes()).unwrap();
    let mut answer = String::new();
    connection.read_to_string(&mut answer).unwrap();

    assert!(answer.starts_with("HTTP/1.1 200") && answer.contains("green"), "{answer}");
    assert!(server.wait().success());
}

#[test]
fn damage_to_a_generation_is_reported() {
    let shop = Shop::of_colors();
    let path = shop.path("nextup-data/generations/1/index/vectors.f32");
    let mut bytes = fs::read(&path).unwrap();
    bytes[5] ^= 1;
    fs::write(&path, &bytes).unwrap();
    let server = shop.serve(&[]);
    eventually("the report", || {
        server.status()["problems"][0].as_str()?.contains("vectors.f32").then_some(())
    });
    drop(server);

    fs::write(&path, &bytes[4..]).unwrap();
    let server = shop.serve(&[]);
    server.send("GET", "/readyz", None, "").is_problem(503, "vectors.f32");
    server.reindex(json!({}));
    assert_eq!(server.recommended(json!({"history": ["red"]})).len(), 2);
}

#[test]
fn probes_are_answered_while_the_start_up_import_runs() {
    let shop = Shop::of_colors();
    let address =
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut command = shop.command(&["serve", "--items", "-", "--listen", &address]);
    let mut server = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
    let get = |path: &str| {
        let (mut connection, mut answer) =
            (eventually("the port", || TcpStream::connect(&address).ok()), String::new());
        write!(connection, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        connection.read_to_string(&mut answer).unwrap();
        answer
    };
    let (live, ready) = (get("/livez"), get("/readyz"));
    server.kill().unwrap();
    server.wait().unwrap();
    assert!(live.contains("200 OK") && ready.contains("the server is starting"), "{live}\n{ready}");
}
