//! What browsers, proxies and tools rely on: pages, search, CORS, request ids and OpenAPI.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn search_finds_words_in_values_in_any_case_and_the_popular_first() {
    let shop = Shop::new();
    shop.import([
        json!({"id": "a", "title": "Red Ärmel", "tags": ["12\" (disc)"], "live": true}),
        json!({"id": "b", "title": "red thing", "year": 1999, "live": true}),
        json!({"id": "c", "title": "red secret", "live": false}),
    ]);
    shop.import_events([json!({"user": "ann", "item": "b"})]);
    shop.reindex(&TINY_ENCODER);
    let server = shop.serve(&["--filter", r#"{"live": true}"#]).ready();
    let found = |query: &str| ids(&server.get(&format!("/v1/search?q={query}"))["items"]);
    assert_eq!([found("RED"), found("")], [["b", "a"]; 2]);
    assert_eq!(
        [found("%C3%A4rmel+red"), found("12%22+(d"), found("1999"), found("a&limit=1")],
        [["a"], ["a"], ["b"], ["a"]]
    );
    assert_eq!([found("title"), found("secret"), found(".*")], [[""; 0]; 3]);
    assert_eq!(server.get("/v1/search?q=r&limit=1")["total"], 2);
    server.ok("PUT", "/v1/items", json!([{"id": "d", "title": "green", "live": true}]));
    assert_eq!(found("green"), ["d"]);
    server
        .call("GET", &format!("/v1/search?q={}", "x".repeat(201)), Value::Null)
        .is_problem(400, "q");
}

#[test]
fn a_request_id_comes_back_and_stands_in_the_json_log() {
    let shop = Shop::of_colors();
    let mut command = shop.command(&["serve", "--log-format", "json"]);
    command.stderr(fs::File::create(shop.path("log")).unwrap());
    let server = Server::start(command).ready();
    let id_for = |given: &str| {
        let reply = server.send_with("GET", "/v1/items/ann-secret", &[("x-request-id", given)], "");
        reply.headers["x-request-id"].to_str().unwrap().to_owned()
    };
    assert_eq!(id_for("proxy-17"), "proxy-17");
    assert_eq!(id_for("two words").len(), 16);
    server.reindex(json!({}));
    drop(server);
    let log = fs::read_to_string(shop.path("log")).unwrap();
    let lines =
        Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).expect(line)));
    let line = lines.iter().find(|line| line["request_id"] == "proxy-17").unwrap();
    assert_eq!((&line["route"], &line["status"]), (&json!("/v1/items/{id}"), &json!(404)));
    assert!(!log.contains("ann-secret"));
}

#[test]
fn with_no_key_a_foreign_page_host_or_proxy_can_neither_write_nor_read() {
    let shop = Shop::of_colors();
    let server = shop.serve(&["--cors-origins", "https://shop.example"]).ready();
    let event = json!([{"user": "ann", "item": "red"}]).to_string();
    for (header, status, word) in [
        (("origin", "http://other.example"), 403, "--cors-origins"),
        (("host", "other.example"), 403, "NEXTUP_API_KEY"),
        (("x-forwarded-for", "192.0.2.1"), 401, "proxy"),
    ] {
        let headers = [header, ("content-type", "text/plain")];
        for (path, body) in [("/v1/events", &*event), ("/v1/recommend", r#"{"user": "ann"}"#)] {
            server.send_with("POST", path, &headers, body).is_problem(status, word);
        }
        let with_key = [header, ("authorization", &format!("Bearer {ADMIN_KEY}"))];
        assert_eq!(server.send_with("POST", "/v1/recommend", &with_key, "{}").status, 200);
    }
    assert_eq!(server.status()["events"], 0);
    // A page can read a refusal too.
    let refusal = server.send_with("GET", "/v1/items", &[("origin", "https://shop.example")], "");
    assert_eq!(refusal.status, 401);
    assert_eq!(refusal.headers["access-control-allow-origin"], "https://shop.example");
    for origin in [&*server.url, "https://shop.example"] {
        assert_eq!(
            server.send_with("POST", "/v1/events", &[("origin", origin)], &event).status,
            200
        );
    }
    server.ok("PUT", "/v1/admin/placements/home", json!({"public": true}));
    let from = |origin, path| {
        server.send_with("POST", path, &[("origin", origin)], r#"{"placement": "home"}"#)
    };
    from("https://shop.example", "/v1/recommend").is_problem(401, "/v1/public");
    assert_eq!(from("https://shop.example", "/v1/public/recommend").status, 200);
    assert_eq!(from(&server.url, "/v1/recommend").status, 200);
}

#[test]
fn the_pages_are_built_in_and_every_reference_of_the_openapi_document_resolves() {
    let shop = Shop::new();
    let server = shop.serve(&[]);
    for (path, kind) in [
        ("/", "text/html"),
        ("/docs", "text/html"),
        ("/docs/swagger-ui-bundle.js", "text/javascript"),
    ] {
        let reply = server.send("GET", path, None, "");
        assert_eq!(reply.headers["content-type"], format!("{kind}; charset=utf-8"), "{path}");
        assert!(
            reply.headers["content-security-policy"].as_bytes().starts_with(b"default-src 'self'")
        );
    }
    server.send("GET", "/console/../../Cargo.toml", None, "").is_problem(404, "no route");
    let reply = server.send("GET", "/openapi.json", None, "");
    let references = Vec::from_iter(
        reply.text.split("\"$ref\":\"#").skip(1).filter_map(|rest| rest.split('"').next()),
    );
    assert!(references.len() > 50);
    references
        .iter()
        .for_each(|pointer| assert!(reply.json.pointer(pointer).is_some(), "{pointer}"));
}

#[test]
fn memory_is_on_record_and_the_workers_figures_are_among_the_metrics() {
    let shop = Shop::of_colors();
    let server = shop.serve(&[]).ready();
    server.recommend(json!({"text": "red", "history": ["none"], "limit": 3}));
    let sample =
        eventually("a sample", || server.get("/v1/admin/memory")["samples"].get(0).cloned());
    assert!(sample["server_bytes"].count() > MIB);
    let later = server.get(&format!("/v1/admin/memory?since={}", sample["time"].as_str().unwrap()));
    assert!(!later["samples"].as_array().unwrap().contains(&sample));
    let metrics = server.send("GET", "/metrics", None, "").text;
    for line in [
        "job_encoded_items 3",
        "unknown_items_total 1",
        "database_up 1",
        r#"recommend_stage_duration_seconds_count{stage="text"} 1"#,
    ] {
        assert!(metrics.contains(&format!("\nnextup_{line}\n")), "{line} not in {metrics}");
    }
    assert!(!metrics.contains("nextup_model_batches_total 0") && !metrics.contains("nextup_gpu"));
}

#[test]
fn completions_name_the_commands_and_the_settings() {
    let script = Shop::new().text(&["completions", "bash"]);
    assert!(script.contains("reindex") && script.contains("--memory-budget"));
}
