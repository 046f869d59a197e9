//! What the recommend routes answer, on vectors whose scores can be worked out by hand.

use serde_json::{Value, json};

use crate::support::*;

/// "none" has no vector, and "ghost" is in the table but not in the catalogue.
fn compass(score: &str) -> (Shop, Server) {
    let shop = Shop::new();
    let rows = [
        ("east", [1.0, 0.0]),
        ("far-east", [9.0, 3.0]),
        ("north", [0.0, 1.0]),
        ("nne", [0.2, 1.0]),
        ("west", [-1.0, 0.0]),
        ("ghost", [1.0, 0.1]),
    ];
    shop.write_table("table", score, rows.map(|(id, vector)| (id.into(), vector.into())));
    let item =
        |id: &str| json!({"id": id, "title": id.to_uppercase(), "aliases": [format!("sku/{id}")]});
    shop.import(["east", "far-east", "north", "nne", "west", "none"].map(item));
    let server = shop.serve(&["--model", "table"]).ready();
    (shop, server)
}

#[test]
fn a_page_is_full_and_says_where_each_item_came_from() {
    let (_shop, server) = compass("cosine");
    let page = server.recommend(json!({"history": ["ghost", "east", 7, "ghost"], "exclude": ["sku/nne"], "fields": ["title", "absent"], "placement": "home"}));
    assert_eq!(page["placement"], "home");
    assert_eq!(ids(&page["items"]), ["far-east", "north", "west", "none"]);
    assert_eq!(
        page["items"][2],
        json!({"id": "west", "score": -1.0, "source": "personal", "fields": {"title": "WEST"}})
    );
    assert_eq!(
        (&page["items"][3]["source"], &page["unknown_items"]),
        (&json!("popular"), &json!(["ghost", "7"]))
    );
    assert_eq!(server.status()["items_without_vector"], 1);

    assert_eq!(server.recommended(json!({"history": ["east"], "exclude_seen": false}))[0], "east");
    assert_eq!(server.recommended(json!({"history": ["ghost"]})).len(), 6);
    assert_eq!(server.recommended(json!({"history": ["ghost"], "fallback": false})).len(), 0);
    let similar = server.get("/v1/items/sku%2Fnorth/similar?limit=1&fields=title");
    assert_eq!(similar["items"][0]["fields"], json!({"title": "NNE"}));
    server.call("GET", "/v1/items/ghost/similar", Value::Null).is_problem(404, "ghost");
}

#[test]
fn a_dot_bundle_is_scored_by_its_true_inner_product() {
    let (_shop, server) = compass("dot");
    assert_eq!(
        server.recommend(json!({"history": ["east"], "strategy": "model"}))["items"][0]["score"],
        9.0
    );
}

#[test]
fn text_goes_by_words_where_the_model_is_a_table() {
    let (_shop, server) = compass("cosine");
    let found = |text: &str| server.recommended(json!({"text": text, "fallback": false}));
    assert_eq!(found("the far east"), ["far-east", "east"]);
    assert_eq!(found("None"), ["none"], "it has no vector, but words");
}

#[test]
fn a_bad_request_is_a_problem_that_names_the_field() {
    let (_shop, server) = compass("cosine");
    for (body, status, word) in [
        (r#"{"histroy": []}"#, 400, "histroy"),
        (r#"{"history": "east"}"#, 400, "history"),
        (r#"{"history": ["east", {"id": "x", "wait": 1}]}"#, 400, "history[1]"),
        (r#"{"history": [{"id": "x", "time": "soon"}]}"#, 400, "RFC 3339"),
        (r#"{"limit": 0}"#, 400, "limit"),
        (r#"{"limit": 1001}"#, 400, "1000"),
        (r#"{"offset": 18446744073709551615}"#, 400, "offset"),
        (r#"{"vector": [1, 2, 3]}"#, 400, "2 numbers"),
        (r#"{"vector": [1e39, 0]}"#, 400, "vector"),
        (r#"{"vector": [0, 0]}"#, 400, "zeros"),
        (r#"{"text": "east", "strategy": "model"}"#, 400, "text encoder"),
        (r#"{"strategy": "best"}"#, 400, "strategy"),
        (r#"{"generation": 9}"#, 404, "generation"),
        (r#"{"limit": 1"#, 400, "not valid JSON"),
        ("[]", 400, "object"),
        ("\u{feff}[]", 400, "object"),
        (r#"{"boost": [[{}, 2]]}"#, 400, "boost[0]"),
        (&json!({"exclude": vec!["a"; 10_001]}).to_string(), 413, "exclude"),
        (&json!({"text": "a".repeat(2 << 20)}).to_string(), 413, "bytes"),
    ] {
        server.send("POST", "/v1/recommend", None, body).is_problem(status, word);
    }
    let listed = json!({"overrides": [null, null]});
    server.call("POST", "/v1/admin/reindex", listed).is_problem(400, "overrides");
    server.send("GET", "/v1/items/east/similar?limit=x", None, "").is_problem(400, "limit");
    server.send("GET", "/v1/items/%FF", None, "").is_problem(400, "UTF-8");
    server.send("GET", "/v1/recommend", None, "").is_problem(405, "GET");
    server.send("GET", "/v2", None, "").is_problem(404, "/v2");
}

#[test]
fn the_command_answers_as_the_server_does() {
    let shop = Shop::of_colors();
    shop.import([json!({"id": "pink", "title": "red red thing"})]);
    let alone = shop.json(&["recommend", "red", "lost", "--limit", "1"]);
    assert_eq!(
        (ids(&alone["items"]), &alone["unknown_items"]),
        (vec!["pink".into()], &json!(["lost"]))
    );
    let server = shop.serve(&[]);
    assert_eq!(
        server.recommend(json!({"history": ["red"], "limit": 1}))["items"].present(),
        &alone["items"]
    );
    let by_text =
        shop.text(&["recommend", "--strategy", "model", "--text", "blue", "--limit", "1"]);
    assert!(by_text.contains("1.000  blue"));
}
