//! The routes that browsers call with no key.

use serde_json::{Value, json};

use crate::support::*;

const API_KEY: &str = "test-api-key";
const SITE: &str = "https://shop.example";
const HOME: &str = "/v1/admin/placements/home";

/// Items "0" to "29", each with a price to show and a margin to keep secret.
fn shop() -> Shop {
    let shop = Shop::of_numbers(30, 4).with("NEXTUP_API_KEY", API_KEY);
    shop.import((0..30).map(|id| json!({"id": id, "price": id, "margin": id % 3})));
    shop.reindex(&["--model", "table"]);
    shop
}

fn post_with(server: &Server, route: &str, headers: &[(&str, &str)], body: Value) -> Reply {
    server.send_with("POST", &format!("/v1/public/{route}"), headers, &body.to_string())
}

fn post(server: &Server, route: &str, body: Value) -> Reply {
    post_with(server, route, &[], body)
}

#[track_caller]
fn ok(server: &Server, route: &str, body: Value) -> Value {
    let reply = post(server, route, body);
    assert_eq!(reply.status, 200, "{}", reply.text);
    reply.json
}

#[test]
fn a_browser_learns_only_what_a_public_placement_shows_and_a_crawler_does_not_count() {
    let shop = shop();
    shop.import_events([json!({"user": "ann", "item": 7})]);
    let server = shop.serve(&["--cors-origins", SITE]).ready();
    let (home, view) = (json!({"placement": "home"}), json!({"events": [{"item": 1}]}));
    let unsaved = post(&server, "recommend", home.clone());
    server.ok("PUT", HOME, json!({}));
    unsaved.is_problem(404, "no public placement");
    assert_eq!(post(&server, "recommend", home.clone()).text, unsaved.text);
    post(&server, "events", view.clone()).is_problem(403, "public");

    let request = json!({"user": "ann", "explain": true, "limit": 4, "fields": ["price"],
        "candidates": [7, 8, 9, 10, "unreleased"], "context": {"segment": 1}});
    let rules = json!([{"action": "boost", "filter": {"margin": 2}, "factor": 7}]);
    server.ok("PUT", HOME, json!({"public": true, "request": request, "rules": rules}));
    let page = post_with(&server, "recommend", &[("origin", SITE)], home.clone());
    assert_eq!(page.headers["access-control-allow-origin"], SITE);
    // Item 7 is there, so the history is not Ann's.
    assert_eq!(ids(&page.json["items"]).len(), 4);
    let second = &page.json["items"][1];
    let price: u8 = second["id"].as_str().unwrap().parse().unwrap();
    assert_eq!((&second["fields"], &second["score"]), (&json!({"price": price}), &json!(0.5)));
    for word in ["margin", "explain", "unreleased", "segment"] {
        assert!(!page.text.contains(word), "{}", page.text);
    }
    for field in ["filter", "fields", "user", "explain", "limit"] {
        post(&server, "recommend", json!({"placement": "home", field: null}))
            .is_problem(400, field);
    }
    post(&server, "recommend", json!({"placement": "home", "history": vec![1; 101]}))
        .is_problem(413, "history");
    post(&server, "events", json!({"events": [{"item": 1}, {"item": 1, "type": "staff-pick"}]}))
        .is_problem(400, "events[1]: type");
    post_with(&server, "events", &[("origin", "https://other.example")], view.clone())
        .is_problem(403, "--cors-origins");

    let crawler = [("user-agent", "Mozilla/5.0 (compatible; Googlebot/2.1)")];
    assert_eq!(
        ids(&post_with(&server, "recommend", &crawler, home.clone()).json["items"]).len(),
        4
    );
    assert_eq!(post_with(&server, "events", &crawler, view).json["added"], 0);
    assert_eq!(server.status()["events"], 1);
    assert_eq!(server.get("/v1/admin/placements")["placements"][0]["served"], 1);

    // A table of vectors cannot encode text.
    server.ok(
        "PUT",
        HOME,
        json!({"public": true, "request": {"text": "high margin", "strategy": "model"}}),
    );
    server.call("POST", "/v1/recommend", home.clone()).is_problem(400, "text");
    post(&server, "recommend", home).is_problem(500, "its log");
}

#[test]
fn a_visitor_keeps_a_history_through_a_restart_a_rotation_and_a_login() {
    let shop = shop();
    let server = shop.serve(&[]).ready();
    let mut placement = json!({"public": true, "request": {"candidates": [1, 2, 3]}});
    server.ok("PUT", HOME, placement.clone());
    let page = |server: &Server, token: &Value| {
        post(server, "recommend", json!({"placement": "home", "token": token}))
    };
    let unseen = |server: &Server, token: &Value| ids(&page(server, token).json["items"]).len();
    let buy = |server: &Server, item: u8, token: &Value| {
        let shown = page(server, token).json;
        let purchase = json!({"item": item, "type": "purchase", "basket": item, "id": item,
            "value": 10 * item, "recommendation_id": shown["recommendation_id"]});
        let body = json!({"token": shown["token"], "events": [purchase, purchase]});
        let answer = ok(server, "events", body);
        assert_eq!((&answer["added"], &answer["duplicates"]), (&json!(1), &json!(1)));
        answer["token"].clone()
    };
    let visitor = buy(&server, 1, &Value::Null);
    assert_eq!([unseen(&server, &visitor), unseen(&server, &Value::Null)], [2, 3]);
    page(&server, &json!(format!("x{}", visitor.as_str().unwrap()))).is_problem(401, "token");

    drop(server);
    let server = shop.serve(&[]).ready();
    server.ok("POST", "/v1/admin/tokens/rotate", Value::Null);
    let renewed = page(&server, &visitor).json["token"].clone();
    assert!(renewed != visitor && unseen(&server, &renewed) == 2);

    let user = server.send("POST", "/v1/users/ann/token", Some(API_KEY), "").json["token"].clone();
    post(&server, "login", json!({"token": user, "visitor": user})).is_problem(400, "visitor");
    let login = json!({"token": user, "visitor": visitor});
    assert_eq!(
        [1, 0].map(|_| ok(&server, "login", login.clone())["events_merged"].clone()),
        [1, 0]
    );
    assert_eq!([unseen(&server, &user), unseen(&server, &visitor)], [2, 3]);

    let revenue = || server.get("/v1/admin/placements")["placements"][0]["revenue"].clone();
    assert_eq!(revenue(), 0.0);
    placement["trust_browser_values"] = json!(true);
    server.ok("PUT", HOME, placement);
    buy(&server, 2, &user);
    assert_eq!(revenue(), 20.0);
    shop.import_events([json!({"user": "ann", "item": 1, "type": "purchase", "basket": 1,
        "value": 10, "time": "2026-01-01T00:00:00Z"})]);
    assert_eq!(revenue(), 30.0);

    server.ok("POST", "/v1/admin/tokens/rotate", json!({"revoke": true}));
    page(&server, &user).is_problem(401, "revoked");
}

#[test]
fn tokens_and_addresses_are_limited_and_only_a_trusted_proxy_names_an_address() {
    let shop = shop().with("NEXTUP_TOKEN_RATE_LIMIT", "1").with("NEXTUP_ADDRESS_RATE_LIMIT", "1");
    let from = |server: &Server, address: &str, token: &Value| {
        let body = json!({"placement": "home", "token": token});
        post_with(server, "recommend", &[("x-forwarded-for", address)], body)
    };
    let server = shop.serve(&[]).ready();
    server.ok("PUT", HOME, json!({"public": true}));
    let token = from(&server, "192.0.2.1", &Value::Null).json["token"].clone();
    let refusal = from(&server, "192.0.2.2", &Value::Null);
    refusal.is_problem(429, "address");
    assert_eq!(refusal.json["code"], "rate_limited");
    assert!((2..=60).contains(&refusal.headers["retry-after"].to_str().unwrap().parse().unwrap()));
    assert!(server.status()["problems"].to_string().contains("--trusted-proxies 127.0.0.1"));

    drop(server);
    let server = shop.serve(&["--trusted-proxies", "127.0.0.1"]).ready();
    assert_eq!(from(&server, "192.0.2.1", &token).status, 200);
    from(&server, "192.0.2.2", &token).is_problem(429, "token");
    from(&server, "192.0.2.3, 192.0.2.1", &Value::Null).is_problem(429, "address");
    let twice = json!({"events": [{"item": 1}, {"item": 1}]});
    post(&server, "events", twice).is_problem(429, "one item");
    assert_eq!((&server.status()["problems"], &server.status()["events"]), (&json!([]), &json!(0)));
}

#[test]
fn with_no_catalogue_a_browser_cannot_make_up_an_item() {
    let shop = Shop::new();
    shop.import_events([json!({"user": "ann", "item": "mug"})]);
    let server = shop.serve(&[]).ready();
    server.ok("PUT", HOME, json!({"public": true}));
    post(&server, "events", json!({"events": [{"item": "spam"}]})).is_problem(400, "catalogue");
    assert_eq!(ok(&server, "events", json!({"events": [{"item": "mug"}]}))["added"], 1);
}
