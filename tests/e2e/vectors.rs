//! Vectors that are sent for a model that is a table.

use serde_json::{Value, json};

use crate::support::*;

/// Items a and b, whose rows are the first two axes.
fn shop_with_table(dim: usize) -> Shop {
    let shop = Shop::new();
    shop.import([json!({"id": "a", "aliases": ["sku-a"]}), json!({"id": "b"})]);
    shop.write_table(
        "table",
        "dot",
        [("a".into(), axis(0, 1.0, dim)), ("b".into(), axis(1, 1.0, dim))],
    );
    shop
}

fn axis(at: usize, length: f32, dim: usize) -> Vec<f32> {
    (0..dim).map(|column| if column == at { length } else { 0.0 }).collect()
}

/// Each item that has a vector, with its score for the query.
fn scores(server: &Server, query: &[f32]) -> Value {
    let request = json!({"vector": query, "strategy": "model", "fallback": false, "limit": 1000});
    let page = server.recommend(request);
    let items = page["items"].as_array().unwrap();
    ids(&page["items"]).into_iter().zip(items.iter().map(|item| item["score"].clone())).collect()
}

fn put(server: &Server, vectors: Value) -> [u64; 4] {
    let written = server.ok("PUT", "/v1/vectors", vectors);
    ["stored", "unchanged", "without_item", "waiting"].map(|count| written[count].count())
}

#[test]
fn sent_vectors_are_served_at_once_and_after_a_restart_and_a_reindex() {
    let shop = shop_with_table(2);
    let server = shop.serve(&["--model", "table"]).ready();
    let sums = |server: &Server| scores(server, &[1.0, 1.0]);
    let vectors = json!([
        {"id": "sku-a", "vector": [2, 0]}, {"id": "c", "vector": [3, 0]}, {"id": "sku-d", "vector": [0, 4]}
    ]);
    assert_eq!(put(&server, vectors.clone()), [3, 0, 2, 0]);
    assert_eq!(sums(&server), json!({"a": 2.0, "b": 1.0}));
    assert_eq!(put(&server, vectors), [0, 3, 2, 0]);

    // An alias that is another item's id brings no vector.
    let items =
        json!([{"id": "c"}, {"id": "d", "aliases": ["sku-d"]}, {"id": "e", "aliases": ["c"]}]);
    server.ok("PUT", "/v1/items", items);
    let all = json!({"a": 2.0, "b": 1.0, "c": 3.0, "d": 4.0});
    assert_eq!(sums(&server), all);

    let twice = json!([{"id": "a", "vector": [9, 9]}, {"id": "sku-a", "vector": [8, 8]}]);
    server.call("PUT", "/v1/vectors", twice).is_problem(400, "[0] and [1]");
    let narrow = json!([{"id": "a", "vector": [9, 9]}, {"id": "b", "vector": [8]}]);
    server.call("PUT", "/v1/vectors", narrow).is_problem(400, "rows have 2");

    drop(server);
    let server = shop.serve(&[]).ready();
    assert_eq!(sums(&server), all);
    assert_eq!(server.reindex(json!({}))["items_without_vector"], 1);
    server.ok("PATCH", "/v1/items/a", json!({"price": 1}));
    server.ok("DELETE", "/v1/items/c", Value::Null);
    assert_eq!(sums(&server), json!({"a": 2.0, "b": 1.0, "d": 4.0}));
    server.ok("PUT", "/v1/items", json!([{"id": "c"}]));
    assert_eq!(sums(&server), all);

    put(&server, json!([{"id": "d", "vector": [5, 0]}]));
    assert_eq!(sums(&server)["d"], 5.0);
    for name in ["sku-a", "d"] {
        server.ok("DELETE", &format!("/v1/vectors/{name}"), Value::Null);
    }
    assert_eq!(sums(&server), json!({"a": 1.0, "b": 1.0, "c": 3.0}));
    server.call("DELETE", "/v1/vectors/a", Value::Null).is_problem(404, "no vector");
}

#[test]
fn each_table_keeps_its_own_vectors_and_another_model_takes_none() {
    let shop = shop_with_table(2);
    shop.write_table("other", "dot", [("a".into(), vec![7.0, 0.0])]);
    let server = shop.serve(&["--model", "table"]).ready();
    let sums = || scores(&server, &[1.0, 1.0]);
    put(&server, json!([{"id": "a", "vector": [2, 0]}]));

    let job = server.reindex(json!({"model": "other", "label": "other", "activate": false}));
    assert!(job["warnings"].to_string().contains("1 vectors were sent for another"), "{job}");
    server.ok("PUT", "/v1/vectors?generation=other", json!([{"id": "b", "vector": [8, 0]}]));
    assert_eq!(sums(), json!({"a": 2.0, "b": 1.0}));
    server.ok("POST", "/v1/admin/generations/other/activate", Value::Null);
    assert_eq!(sums(), json!({"a": 7.0, "b": 8.0}));
    server.ok("POST", "/v1/admin/generations/1/activate", Value::Null);
    assert_eq!(sums(), json!({"a": 2.0, "b": 1.0}));

    let colors = Shop::of_colors();
    let reply = colors.serve(&[]).ready().call("PUT", "/v1/vectors", json!([]));
    reply.is_problem(400, "only for a model that is a table");
}

#[test]
fn past_the_cap_on_fresh_vectors_the_answer_says_so_and_a_reindex_follows() {
    // There is room for 512 of the widest vectors.
    let (dim, count) = (4096, 514);
    let shop = shop_with_table(dim);
    shop.import((0..count).map(|id| json!({"id": id})));
    shop.reindex(&["--model", "table"]);
    let server = shop.serve(&[]).ready();
    let paused = shop.pause_jobs_in("prepare");
    let mut waiting = 0;
    for ids in [0..count / 2, count / 2..count] {
        let zeros = ",0".repeat(dim - 1);
        let entries = ids.map(|id| format!(r#"{{"id":{id},"vector":[{id}{zeros}]}}"#));
        let body = format!("[{}]", Vec::from_iter(entries).join(","));
        waiting +=
            server.send("PUT", "/v1/vectors", Some(ADMIN_KEY), &body).json["waiting"].count();
    }
    assert_eq!((waiting, server.status()["pending_items"].count()), (2, 2));
    drop(paused);
    server.wait_until_nothing_is_pending();
    let found = scores(&server, &axis(0, 1.0, dim));
    assert!((0..count).all(|id| found[id.to_string()] == id as f64), "{found}");
}

#[test]
fn a_vector_without_a_bias_keeps_that_of_its_row() {
    let shop = Shop::of_bundle("spotlight-factorization");
    let server = shop.serve(&["--model", "bundle"]).ready();
    let dim = server.get("/v1/admin/generations")["generations"][0]["dim"].count() as usize - 1;
    let id = ids(&shop.export().into()).remove(0);
    let [along, against] = [1.0, -1.0].map(|length| scores(&server, &axis(0, length, dim)));
    let bias = (along[&id].number() + against[&id].number()) / 2.0;
    assert!(bias.abs() > 1e-3);

    let vector = axis(0, 2.0, dim);
    server.ok("PUT", "/v1/items", json!([{"id": "plain"}, {"id": "biased"}]));
    let vectors = json!([
        {"id": id, "vector": vector}, {"id": "plain", "vector": vector},
        {"id": "biased", "vector": vector, "bias": 0.5}
    ]);
    put(&server, vectors);
    let check = || {
        let found = scores(&server, &axis(0, 1.0, dim));
        assert!((found[&id].number() - 2.0 - bias).abs() < 1e-5, "{found}");
        assert_eq!((found["plain"].number(), found["biased"].number()), (2.0, 2.5));
    };
    check();
    server.reindex(json!({}));
    check();
}

#[test]
fn a_deleted_vector_leaves_every_item_that_shares_its_alias() {
    let shop = shop_with_table(2);
    let server = shop.serve(&["--model", "table"]).ready();
    put(&server, json!([{"id": "sku", "vector": [2, 0]}]));
    server.ok(
        "PUT",
        "/v1/items",
        ["c", "d"].map(|id| json!({"id": id, "aliases": ["sku"]})).into(),
    );
    assert_eq!(scores(&server, &[1.0, 1.0]), json!({"a": 1.0, "b": 1.0, "c": 2.0, "d": 2.0}));
    server.ok("DELETE", "/v1/vectors/sku", Value::Null);
    assert_eq!(scores(&server, &[1.0, 1.0]), json!({"a": 1.0, "b": 1.0}));
}

#[test]
fn exported_vectors_serve_the_same_items_in_another_data_dir() {
    let (old, new) = (shop_with_table(2), shop_with_table(2));
    let [old_server, new_server] =
        [&old, &new].map(|shop| shop.serve(&["--model", "table"]).ready());
    let early = (0..70).map(|at| json!({"id": format!("sku-{at}"), "vector": [at, 0.1]}));
    put(&old_server, early.collect());
    let items = json!([{"id": "c", "aliases": ["sku-8"]}, {"id": "d", "aliases": ["sku-9"]}]);
    for server in [&old_server, &new_server] {
        server.ok("PUT", "/v1/items", items.clone());
    }
    // That of its id wins over the one that came under its alias.
    put(&old_server, json!([{"id": "c", "vector": [3, 0]}]));

    let exported = old.text(&["export", "vectors"]);
    new.write("bad.jsonl", format!("{exported}{{}}\n"));
    new.refuses(&["import", "vectors", "bad.jsonl"], &["line 72", "nothing was imported"]);
    new.write(
        "twice.jsonl",
        exported.lines().flat_map(|line| [line, "\n"].repeat(2)).collect::<String>(),
    );
    assert_eq!(
        new.json(&["import", "vectors", "twice.jsonl"]),
        json!({"rows": 142, "changed": 71})
    );
    assert_eq!(new.text(&["export", "vectors"]), exported);
    assert_eq!(scores(&new_server, &[1.0, 0.0]), json!({"a": 1.0, "b": 0.0, "c": 3.0, "d": 9.0}));
}
