//! More requests than a server can answer, and requests past its limits.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::support::*;

fn post(server: &Server, path: &str, body: &Value) -> TcpStream {
    let (mut connection, body) = (server.connect(), body.to_string());
    let head = format!(
        "POST {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: {}",
        body.len()
    );
    connection.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
    connection
}

fn request_bytes(server: &Server) -> u64 {
    server.status()["memory"]["reserved_bytes"].present()["request"].as_u64().unwrap_or(0)
}

#[test]
fn a_flood_is_shed_within_the_budget_while_probes_answer_and_then_the_server_recovers() {
    let shop = Shop::of_numbers(3000, 16).with("NEXTUP_MEMORY_BUDGET", "256MiB");
    let (server, is_over) = (shop.serve(&["--model", "table"]).ready(), AtomicBool::new(false));
    let slow = json!({"history": [1], "limit": 1000, "diversity": 0.5, "exact": true});
    let share = server.status()["memory"]["split"]["serving"].clone();
    let count = 200 * share["parallel_searches"].count().min(4);
    let answers = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                assert_eq!(
                    ["/livez", "/metrics"].map(|path| server.send("GET", path, None, "").status),
                    [200; 2]
                );
                assert!(
                    server.status()["memory"]["server_bytes"].count()
                        <= share["total_bytes"].count()
                );
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
        });
        let connections = Vec::from_iter((0..count).map(|_| post(&server, "/v1/recommend", &slow)));
        let read = |connection| std::io::read_to_string(connection).unwrap_or_default();
        let answers = Vec::from_iter(connections.into_iter().map(read));
        is_over.store(true, Relaxed);
        answers
    });
    let (served, shed): (Vec<_>, Vec<_>) =
        answers.iter().partition(|answer| answer.starts_with("HTTP/1.1 200"));
    assert!(!served.is_empty() && !shed.is_empty(), "{} served, {} shed", served.len(), shed.len());
    for answer in shed {
        assert!(answer.starts_with("HTTP/1.1 429") && answer.contains("retry-after"), "{answer}");
    }
    assert_eq!(server.recommended(json!({"history": [1]})).len(), 10);
}

#[test]
fn the_work_of_a_client_that_has_left_is_dropped() {
    let shop = Shop::of_numbers(3000, 16);
    let server = shop.serve(&["--model", "table"]).ready();
    let slow = json!({"history": [1], "limit": 300, "diversity": 0.5, "exact": true});
    let connection = post(&server, "/v1/recommend/batch", &json!({"requests": vec![slow; 1000]}));
    eventually("the batch's start", || (request_bytes(&server) > 0).then_some(()));
    drop(connection);
    eventually("the batch's end", || (request_bytes(&server) == 0).then_some(()));
    let metrics = server.send("GET", "/metrics", None, "").text;
    assert!(!metrics.contains("recommend/batch") && !metrics.contains("} 300000"), "{metrics}");
}

#[test]
fn headers_that_never_end_keep_nobody_out_and_are_cut_off() {
    let shop = Shop::of_numbers(10, 4).with("NEXTUP_MEMORY_BUDGET", "128MiB");
    let server = shop.serve(&["--model", "table"]).ready();
    let stall = |_| {
        let mut connection = server.connect();
        connection.write_all(b"GET /livez HTTP/1.1\r\nx-slow: ").unwrap();
        connection
    };
    let stalled = Vec::from_iter((0..300).map(stall));
    let answer = std::io::read_to_string(post(&server, "/v1/recommend", &json!({}))).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
    let mut last = stalled.last().unwrap();
    last.set_nonblocking(true).unwrap();
    assert!(
        last.read(&mut [0]).is_err(),
        "the request had to wait for the stalled ones to time out"
    );
    last.set_nonblocking(false).unwrap();
    assert_eq!(last.read(&mut [0]).unwrap_or(0), 0);
}

#[test]
fn requests_past_the_limits_are_refused_under_a_cap_on_memory_and_time() {
    let shop = Shop::of_numbers(10, 4).with("NEXTUP_MEMORY_BUDGET", "256MiB");
    shop.reindex(&["--model", "table"]);
    let shop = shop.limited_to(256 * MIB).limited_to_cpu_seconds(60);
    let server = shop.serve(&["--no-worker"]).ready();
    let deep = (0..20).fold(json!({"id": "1"}), |filter, _| json!({"$not": filter}));
    let (recommend, event) = ("POST /v1/recommend", json!({"user": 1, "item": 1}));
    for (route, body, status, word) in [
        (recommend, json!({"text": "x".repeat(2 << 20)}), 413, "1048576"),
        (recommend, json!({"history": vec![1; 10_001]}), 413, "10000"),
        (recommend, json!({"filter": deep}), 413, "deep"),
        ("POST /v1/recommend/batch", json!({"requests": vec![json!({}); 1001]}), 413, "1000"),
        ("POST /v1/events", json!(vec![event; 10_001]), 413, "10000"),
        ("PUT /v1/items", json!([{"id": "a", "text": "x".repeat(1 << 20)}]), 413, "1048576"),
    ] {
        let (method, path) = route.split_once(' ').unwrap();
        server.call(method, path, body).is_problem(status, word);
    }
    let nested = format!("{{\"filter\": {}", "[".repeat(10_000));
    server.send("POST", "/v1/recommend", None, &nested).is_problem(400, "recursion");
}

#[test]
fn a_request_that_is_not_parsed_or_not_read_gets_a_problem_and_hears_if_its_connection_closes() {
    let shop = Shop::new();
    let server = shop.serve(&["--no-worker"]);
    let exchange = |requests: String| {
        let mut connection = server.connect();
        connection.write_all(requests.as_bytes()).unwrap();
        std::io::read_to_string(connection).unwrap()
    };
    let live = "GET /livez HTTP/1.1\r\nhost: localhost\r\n";
    let refused = "PUT /v1/items HTTP/1.1\r\nhost: localhost\r\ncontent-length:";
    for (request, status, code) in [
        (format!("{live}cookie: {}\r\n\r\n", "x".repeat(200_000)), 431, "too_large"),
        (format!("{live}{}\r\n", "x-one: more\r\n".repeat(100)), 431, "too_large"),
        (format!("GET /{} HTTP/1.1\r\n\r\n", "x".repeat(17_000)), 431, "too_large"),
        (format!("{live}no colon\r\n\r\n"), 400, "invalid_request"),
        (format!("{refused} 4000000\r\n\r\n{}", " ".repeat(4_000_000)), 401, "unauthorized"),
        (format!("{refused} 2\r\n\r\n"), 401, "unauthorized"),
    ] {
        let answer = exchange(request);
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        for part in [&format!(" {status} "), "problem+json", "connection: close", "x-request-id"] {
            assert!(head.contains(part), "{part} not in {head}");
        }
        let problem: Value = serde_json::from_str(body).unwrap();
        assert_eq!((&problem["status"], &problem["code"]), (&json!(status), &json!(code)));
    }
    let body = " ".repeat(40_000);
    let answers = exchange(format!("{refused} 40000\r\n\r\n{body}{live}connection: close\r\n\r\n"));
    let (first, second) = answers.split_once("HTTP/1.1 200").unwrap_or((&answers, ""));
    // A slow machine may give up on that body, and must then say so.
    assert_ne!(first.contains("connection: close"), second.contains("alive"), "{answers}");
}
