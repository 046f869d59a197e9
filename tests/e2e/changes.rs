//! Writes to the catalogue while it is served.

use std::collections::BTreeMap;

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_item_routes_write_all_or_nothing() {
    let shop = Shop::of_colors();
    let server = shop.serve(&[]);
    let put = |items: Value| server.call("PUT", "/v1/items", items);
    put(json!([{"id": "a"}, {"id": "b", "size": {"w": 1}}])).is_problem(400, "[1]");
    put(json!([{"id": "a"}, {"id": "a"}])).is_problem(400, "both");
    put(json!({"id": "a"})).is_problem(400, "array");
    server.call("GET", "/v1/items/a", Value::Null).is_problem(404, "\"a\"");

    let written =
        put(json!([{"id": 1, "z": 1, "a": 2, "aliases": ["one"]}, {"id": "red", "title": "red"}]));
    assert_eq!(written.json, json!({"added": 1, "replaced": 1, "unchanged": 0}));
    let patched =
        server.call("PATCH", "/v1/items/one", json!({"z": "'; --", "a": null, "b": true}));
    assert_eq!(patched.text, r#"{"id":"1","z":"'; --","aliases":["one"],"b":true}"#);
    assert_eq!(server.get("/v1/items/1"), patched.json);
    server.call("PATCH", "/v1/items/1", json!({"id": "2"})).is_problem(400, "id");
    server.ok("DELETE", "/v1/items/green", Value::Null);
    server.call("DELETE", "/v1/items/green", Value::Null).is_problem(404, "green");

    let first = server.get("/v1/items?limit=2");
    let second =
        server.get(&format!("/v1/items?limit=2&cursor={}", first["next_cursor"].as_str().unwrap()));
    assert_eq!([ids(&first["items"]), ids(&second["items"])].concat(), ["red", "blue", "1"]);
    assert!(second.has_null("next_cursor"));
}

/// Every item is served, with its attributes, its alias and the vector of its current title.
#[track_caller]
fn assert_serves(
    server: &Server,
    model: &BTreeMap<String, Value>,
    generation: &Value,
    with_vectors: bool,
) {
    let request = json!({"text": "red", "strategy": "model", "limit": 100, "fields": ["id", "title", "price", "aliases"], "generation": generation});
    let served = || server.recommend(request.clone())["items"].as_array().unwrap().clone();
    let by_id = served()
        .into_iter()
        .map(|item| (item["id"].as_str().unwrap().to_owned(), item["fields"].clone()));
    assert_eq!(&by_id.collect::<BTreeMap<_, _>>(), model);

    let aliases: Vec<_> =
        (0..12).flat_map(|id| (0..2).map(move |variant| format!("{id}-{variant}"))).collect();
    let is_held = |alias: &&String| model.values().any(|item| item["aliases"][0] == **alias);
    let unknown =
        server.recommend(json!({"history": aliases, "generation": generation}))["unknown_items"]
            .clone();
    assert_eq!(unknown, json!(Vec::from_iter(aliases.iter().filter(|alias| !is_held(alias)))));
    let is_current = |item: &Value| {
        item["source"] == "personal"
            && (item["score"].number() > 0.99) == (item["fields"]["title"] == "red")
    };
    if with_vectors {
        eventually("current vectors", || served().iter().all(is_current).then_some(()));
    }
}

#[test]
fn random_writes_hold_across_swaps_rollbacks_and_restarts() {
    let (shop, mut rng) = (Shop::of_colors(), StdRng::seed_from_u64(7));
    shop.reindex(&["--label", "old"]);
    let mut model: BTreeMap<_, _> = shop
        .export()
        .into_iter()
        .map(|item| (item["id"].as_str().unwrap().to_owned(), item))
        .collect();
    let mut server = shop.serve(&[]);
    for step in 1..=120 {
        let id = rng.random_range(0..12).to_string();
        let (path, title) =
            (format!("/v1/items/{id}"), *["red", "green", "blue thing"].choose(&mut rng).unwrap());
        let item = json!({"id": id, "title": title, "price": step, "aliases": [format!("{id}-{}", step % 2)]});
        match (rng.random_range(0..4), model.get_mut(&id)) {
            (0, Some(_)) => {
                server.ok("DELETE", &path, Value::Null);
                model.remove(&id);
            }
            (1, Some(stored)) => {
                *stored = server.ok("PATCH", &path, json!({"price": "9".repeat(step)}))
            }
            (2, _) => _ = (shop.import([item.clone()]), model.insert(id, item)),
            _ => _ = (server.ok("PUT", "/v1/items", json!([item])), model.insert(id, item)),
        }
        match step % 30 {
            10 => _ = server.reindex(json!({})),
            20 => _ = server.ok("POST", "/v1/admin/generations/old/activate", Value::Null),
            0 => {
                server.signal(rustix::process::Signal::KILL);
                server.wait();
                server = shop.serve(&[]);
            }
            _ => {}
        }
        assert_serves(&server, &model, &Value::Null, step % 3 == 0);
        assert_serves(&server, &model, &json!("old"), step % 7 == 0);
    }
    server.wait_until_nothing_is_pending();
    assert_eq!(
        (&server.status()["items"], &server.status()["items_without_vector"]),
        (&json!(model.len()), &json!(0))
    );
}

#[test]
fn items_past_the_cap_are_pending_until_the_job_that_they_start() {
    let shop = Shop::of_colors();
    let server = shop.serve(&["--no-worker"]);
    shop.import((0..8200).map(|id| json!({"id": id, "title": "green thing"})));
    eventually("the cap", || (server.status()["pending_items"] == 8).then_some(()));
    server.ok("PATCH", "/v1/items/red", json!({"title": "blue"}));
    server.ok("DELETE", "/v1/items/8199", Value::Null);
    let by_vector = json!({"text": "red", "strategy": "model", "limit": 1});
    assert_eq!(server.status()["pending_items"], 8);
    assert_eq!(server.recommended(by_vector.clone()), ["red"], "it lost its old vector");
    assert_eq!(server.job_ends(2, "queued")["automatic"], true);

    let mut worker = shop.command(&["worker"]).spawn().unwrap();
    server.job_ends(2, "succeeded");
    worker.kill().unwrap();
    worker.wait().unwrap();
    assert_eq!(server.status()["pending_items"], 0);
    assert!(server.recommend(by_vector)["items"][0]["score"].number() < 0.9);
}

#[test]
fn a_new_item_takes_its_vector_from_the_table_if_that_has_one() {
    let shop = Shop::new();
    let rows = [("a", [1.0, 0.0]), ("b", [0.0, 1.0]), ("sku", [2.0, 0.0])];
    shop.write_table("table", "cosine", rows.map(|(id, vector)| (id.into(), vector.into())));
    shop.import([json!({"id": "a"}), json!({"id": "b"})]);
    let server = shop.serve(&["--model", "table"]).ready();
    server.ok("PUT", "/v1/items", json!([{"id": "c", "aliases": ["sku"]}, {"id": "d"}]));
    server.wait_until_nothing_is_pending();
    for _ in 0..2 {
        let page = server.recommend(json!({"history": ["a"], "fallback": false}));
        assert_eq!(
            (ids(&page["items"]).join(""), &page["items"][0]["score"]),
            ("cb".into(), &json!(1.0))
        );
        assert_eq!(server.status()["items_without_vector"], 1);
        assert_eq!(server.reindex(json!({}))["unencoded_items"][0]["id"], "d");
    }
}

#[test]
fn the_earliest_holder_of_an_alias_wins_and_the_next_takes_over() {
    let shop = Shop::of_colors();
    shop.import((0..300).map(|id| json!({"id": id, "title": "thing", "aliases": ["N/A"]})));
    shop.reindex(&[]);
    let server = shop.serve(&[]);
    let holder = || {
        let others = server.recommended(json!({"history": ["N/A"], "limit": 400}));
        let holder = server.get("/v1/items/N%2FA")["id"].as_str().unwrap().to_owned();
        assert!(!others.contains(&holder), "the routes disagree on {holder}");
        holder
    };
    server.ok("DELETE", "/v1/items/0", Value::Null);
    assert_eq!(holder(), "1");
    for earlier in ["blue", "green"] {
        server.ok("PATCH", &format!("/v1/items/{earlier}"), json!({"aliases": "N/A"}));
        assert_eq!(holder(), earlier);
    }
}

#[test]
fn a_restart_imports_its_file_again_only_if_that_has_changed() {
    let shop = Shop::of_colors();
    let serve = || shop.serve(&["--items", "items.jsonl"]);
    serve().ok("DELETE", "/v1/items/red", Value::Null);
    assert_eq!(serve().status()["items"], 2);
    shop.write("items.jsonl", r#"{"id": "red"}"#);
    assert_eq!(serve().status()["items"], 3);
}
