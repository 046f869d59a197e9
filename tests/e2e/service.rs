//! Keys, health, metrics and shutdown.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const OPEN: [&str; 13] = [
    "POST /v1/public/recommend",
    "POST /v1/public/events",
    "POST /v1/public/login",
    "GET /nextup.js",
    "GET /livez",
    "GET /readyz",
    "GET /metrics",
    "GET /openapi.json",
    "GET /",
    "GET /console/{*file}",
    "GET /docs",
    "GET /docs/",
    "GET /docs/{*file}",
];
const API: [&str; 10] = [
    "GET /v1/facets",
    "GET /v1/capabilities",
    "POST /v1/users/{id}/token",
    "GET /v1/search",
    "POST /v1/recommend",
    "POST /v1/recommend/batch",
    "GET /v1/items/{id}",
    "GET /v1/items/{id}/similar",
    "POST /v1/events",
    "POST /v1/users/{id}/merge",
];

#[test]
fn every_route_of_the_router_is_for_admins_unless_it_is_listed_here_and_no_key_is_logged() {
    let shop = Shop::of_colors().with("NEXTUP_API_KEY", "test-api-key").with("NEXTUP_LOG", "trace");
    let mut command = shop.command(&["serve"]);
    command.stderr(fs::File::create(shop.path("log")).unwrap());
    let (server, mut listed) = (Server::start(command), 0);
    let keys = [None, Some("test-admin"), Some("test-api-key"), Some(ADMIN_KEY)];
    for nextup::http::Route { method, path, .. } in nextup::http::routes() {
        let route = format!("{method} {path}");
        let expected = match &*route {
            route if OPEN.contains(&route) => [0; 4],
            route if API.contains(&route) => [401, 401, 0, 0],
            _ => [401, 401, 403, 0],
        };
        listed += usize::from(expected[2] == 0);
        let refusal = |key| {
            let status = server
                .send(method.as_str(), &path.replace("{id}", "x").replace("{*file}", "x"), key, "")
                .status;
            if [401, 403, 405].contains(&status) { status } else { 0 }
        };
        assert_eq!(keys.map(refusal), expected, "{route}");
    }
    assert_eq!(listed, OPEN.len() + API.len());
    drop(server);
    let log = fs::read_to_string(shop.path("log")).unwrap();
    assert!(log.contains("ready") && !log.contains("test-admin") && !log.contains("test-api-key"));
}

#[test]
fn an_items_text_stays_text_in_sql_logs_and_headers() {
    let (shop, id) = (Shop::of_colors(), "x'); DROP TABLE items; --\r\nx-forged: 1\u{1b}[2J");
    let mut command = shop.command(&["serve"]);
    command.stderr(fs::File::create(shop.path("log")).unwrap());
    let server = Server::start(command).ready();
    let item = json!({"id": id, "title": "poison", id: id});
    server.ok("PUT", "/v1/items", json!([item]));
    server.wait_until_nothing_is_pending();
    server.reindex(json!({}));
    let reply = server.call("POST", "/v1/recommend", json!({"filter": {id: id}}));
    assert_eq!((ids(&reply.json["items"]), reply.headers.get("x-forged")), (vec![id.into()], None));
    assert_eq!(shop.export()[3], item);
    let log = fs::read_to_string(shop.path("log")).unwrap();
    assert!(
        log.contains("DROP TABLE") && !log.contains("\nx-forged") && !log.contains("\u{1b}[2J"),
        "{log}"
    );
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
        "POST /v1/recommend HTTP/1.1\r\nhost: localhost\r\nexpect: 100-continue\r\ncontent-length: {}\r\n\r\n",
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
