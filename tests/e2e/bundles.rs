//! Exported models, one for each kind of tower, against the scores of their own training code.

use std::collections::HashMap;
use std::fs;

use serde_json::{Value, json};

use crate::support::*;

pub fn expected(name: &str) -> Vec<Value> {
    let text = fs::read_to_string(fixture("bundles").join(name).join("expected.jsonl")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn request_of(case: &Value) -> Value {
    let mut request = json!({"strategy": "model", "exclude_seen": false, "limit": 1000});
    for field in ["history", "user", "context", "candidates"] {
        request[field] = case[field].clone();
    }
    request
}

#[track_caller]
pub fn assert_scores(server: &Server, case: &Value, key: &str) {
    let page = server.recommend(request_of(case));
    let items = page["items"].as_array().unwrap();
    let scores = items.iter().map(|item| item["score"].number());
    let found: HashMap<String, f64> = ids(&page["items"]).into_iter().zip(scores).collect();
    assert!(items.iter().all(|item| item["source"] == "personal"), "{page}");
    for (id, score) in
        case["candidates"].as_array().unwrap().iter().zip(case[key].as_array().unwrap())
    {
        let (found, score) = (found[id.as_str().unwrap()], score.number());
        assert!((found - score).abs() <= 1e-3 * score.abs().max(1.0), "{id}: {found}, not {score}");
    }
}

/// All at once, so that histories of different lengths share batches.
fn serves_its_scores(name: &str, key: &str) {
    let shop = Shop::of_bundle(name).with("NEXTUP_MEMORY_BUDGET", "512MiB");
    let (server, cases) = (shop.serve(&["--model", "bundle"]).ready(), expected(name));
    assert!(server.job_ends(1, "succeeded")["cases"]["passed"].count() > 0);
    assert!(!cases.is_empty());
    let check = |case| assert_scores(&server, case, key);
    std::thread::scope(|scope| {
        cases.iter().for_each(|case| _ = scope.spawn(move || (0..3).for_each(|_| check(case))));
    });
    assert_eq!(server.status()["items_without_vector"], 0);
}

#[test]
fn one_graph_over_tokens_with_stored_rows() {
    serves_its_scores("recformer", "scores");
}

#[test]
fn an_item_graph_and_a_user_graph_over_its_vectors() {
    serves_its_scores("once", "scores_float32");
}

#[test]
fn a_ranker_alone() {
    serves_its_scores("recstudio-dcn", "scores");
}

#[test]
fn histories_padded_on_the_right() {
    serves_its_scores("recstudio-sasrec", "scores");
}

#[test]
fn histories_padded_on_the_left_to_a_fixed_length() {
    serves_its_scores("spotlight-lstm", "scores");
}

#[test]
fn several_queries_and_a_ranker_over_the_state() {
    serves_its_scores("spotlight-mixture", "scores");
}

#[test]
fn two_tables_with_biases() {
    serves_its_scores("spotlight-factorization", "scores");
}

#[test]
fn a_fold_in() {
    serves_its_scores("implicit-als", "scores");
}

#[test]
fn without_stored_rows_items_go_through_the_graph_and_only_what_it_reads_counts_as_a_change() {
    let shop = Shop::of_bundle("recformer");
    shop.edit("bundle/bundle.toml", "cases = \"cases.jsonl\"", "");
    shop.edit(
        "bundle/bundle.toml",
        "[item.stored]\nids = \"items.ids\"\nvectors = \"items.npy\"",
        "",
    );
    let (server, items) = (shop.serve(&["--model", "bundle"]).ready(), shop.export());
    expected("recformer")
        .iter()
        .for_each(|case| assert_scores(&server, case, "scores_fresh_items"));

    let full = items.iter().find(|item| item.as_object().unwrap().len() > 4).unwrap();
    let path = format!("/v1/items/{}", full["id"].as_str().unwrap());
    server.ok("PATCH", &path, json!({"price": 3}));
    assert_eq!(server.reindex(json!({}))["items_encoded"], 0);

    let mut identical = full.clone();
    identical["id"] = "twin".into();
    server.ok("PUT", "/v1/items", json!([identical]));
    server.wait_until_nothing_is_pending();
    let page =
        server.recommend(json!({"history": [items[5]["id"]], "candidates": [full["id"], "twin"]}));
    let [first, second] = [0, 1].map(|at| page["items"][at]["score"].number());
    assert!(first != 0.0 && (first - second).abs() < 1e-4, "{page}");
}

#[test]
fn a_new_item_is_encoded_beside_the_stored_rows_and_a_text_query_has_its_own_recipe() {
    let shop = Shop::of_bundle("recformer");
    let recipe = "[item.query_tokens]\ntokenizer = 'tokenizer.json'\nmax_tokens = 8\nprefix = [0]\n\
                  groups = [{ pieces = [{ text = 'title', type = 1 }, { field = 'text', type = 2 }] }]";
    shop.edit("bundle/bundle.toml", "[item.stored]", &format!("{recipe}\n[item.stored]"));
    let server = shop.serve(&["--model", "bundle"]).ready();
    server.ok("PUT", "/v1/items", json!([{"id": "new", "title": "tent"}]));
    server.wait_until_nothing_is_pending();
    let best = &server.recommend(json!({"text": "tent"}))["items"][0];
    assert!(best["id"] == "new" && (best["score"].number() - 20.0).abs() < 1e-3, "{best}");
}

#[test]
fn an_item_graph_too_large_for_the_budget_leaves_the_stored_rows_served() {
    let shop = Shop::of_bundle("once");
    shop.reindex(&["--model", "bundle"]);
    let vectors = fs::read(shop.path("nextup-data/generations/1/index/vectors.f32")).unwrap();
    let (vectors, items) = (
        Vec::from_iter(vectors.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))),
        ids(&shop.export().into()),
    );
    let rows = vectors.chunks(vectors.len() / items.len()).map(<[f32]>::to_vec);
    shop.write_table("large", "dot", items.into_iter().zip(rows));
    shop.copy_folder(&shop.path("bundle"), "large");
    fs::File::create(shop.path("large/weights")).unwrap().set_len(200 * MIB).unwrap();
    let keys = "graph = 'item.onnx'\nexternal_data = ['weights']\nstored = { ids = 'items.ids', vectors = 'items.npy' }";
    shop.edit("large/bundle.toml", "graph = \"item.onnx\"", keys);

    let server = shop.serve(&["--memory-budget", "300MiB"]).ready();
    let job = server.reindex(json!({"model": "large"}));
    assert!(job["cases"]["skipped"].count() > 0, "{job}");
    assert_scores(&server, &expected("once")[1], "scores_float32");

    server.ok("PUT", "/v1/items", json!([{"id": "new", "title": "tent"}]));
    let job = eventually("an automatic job", || {
        Some(server.call("GET", "/v1/admin/jobs/3", Value::Null).json)
            .filter(|job| job["status"] == "succeeded")
    });
    assert!(
        job["unencoded_items"][0]["reason"].as_str().unwrap().contains("--memory-budget"),
        "{job}"
    );
}

#[test]
fn a_wrong_bundle_is_refused_by_name_while_the_old_generation_serves() {
    let shop = Shop::of_bundle("spotlight-mixture");
    let (server, case) =
        (shop.serve(&["--model", "bundle"]).ready(), &expected("spotlight-mixture")[0]);
    let refused = |words: &[&str]| {
        let job = server.job_ends(server.start_job(json!({"model": "wrong"})), "failed");
        let detail = job["error"]["detail"].as_str().unwrap();
        assert!(
            job["error"]["code"] == "model" && words.iter().all(|word| detail.contains(word)),
            "{job}"
        );
        assert_scores(&server, case, "scores");
        fs::remove_dir_all(shop.path("wrong")).unwrap();
    };
    shop.copy_folder(&shop.path("bundle"), "wrong");
    shop.edit("wrong/bundle.toml", "padding = \"left\"", "padding = 'right'");
    refused(&["cases.jsonl", "line", "reference case says"]);

    let table_ids = fs::read_to_string(shop.path("bundle/items.ids")).unwrap();
    shop.write_table("narrow", "dot", table_ids.lines().map(|id| (id.into(), vec![1.0; 3])));
    shop.copy_folder(&shop.path("bundle"), "wrong");
    fs::copy(shop.path("narrow/items.npy"), shop.path("wrong/items.npy")).unwrap();
    refused(&["user.onnx", "vectors", "widths"]);
    assert_eq!(server.status()["generation"], 1);
}

#[test]
fn the_context_overrides_stored_fields_and_says_what_it_cannot_use() {
    let shop = Shop::of_bundle("recstudio-dcn");
    let server = shop.serve(&["--model", "bundle"]).ready();
    let with = |context: Value| json!({"user": "u100", "context": context});
    let usual = server.recommend(with(json!({})));
    assert_ne!(server.recommend(with(json!({"age": 99})))["items"].present(), &usual["items"]);
    let misspelt = server.recommend(with(json!({"agee": 99})));
    assert_eq!(
        (&misspelt["items"], &misspelt["unused_context"]),
        (&usual["items"], &json!(["agee"]))
    );
    for (request, word) in [
        (with(json!({"age": "old"})), "context.age must be a number"),
        (with(json!({"age": 1e300})), "context.age"),
        (with(json!({"device": ["a", "b"]})), "context.device"),
        (with(json!({"age": 1e20})), "this context"),
        (json!({"vector": [1]}), "ranker"),
    ] {
        server.call("POST", "/v1/recommend", request).is_problem(400, word);
    }

    server.ok(
        "PUT",
        "/v1/items",
        json!([{"id": "new", "price": "unknown"}, {"id": "absurd", "price": 1e30}]),
    );
    assert_eq!(
        server.recommended(json!({"candidates": ["new", "absurd"], "fallback": false})),
        ["new"]
    );
    assert_eq!(
        (&server.status()["pending_items"], &server.status()["items_without_vector"]),
        (&json!(0), &json!(0))
    );
}

#[test]
fn a_canary_with_another_model_is_served_beside_the_active_one_in_the_smallest_budget() {
    let shop = Shop::of_bundle("spotlight-mixture");
    shop.copy_folder(&fixture("bundles/spotlight-lstm/bundle"), "canary");
    let smallest =
        shop.json(&["doctor", "--model", "bundle"])["smallest_budget_bytes"].count() / MIB;
    shop.refuses(
        &["doctor", "--model", "bundle", "--memory-budget", &format!("{}MiB", smallest - 1)],
        &[&format!("{smallest}MiB")],
    );
    let server =
        shop.serve(&["--model", "bundle", "--memory-budget", &format!("{smallest}MiB")]).ready();
    let job = server.reindex(json!({"model": "canary", "label": "canary", "activate": false}));
    assert!(job["peak_memory_bytes"].count() <= job["sizes"]["job_share_bytes"].count(), "{job}");

    let case = &expected("spotlight-lstm")[0];
    let best = case["scores"]
        .as_array()
        .unwrap()
        .iter()
        .map(|score| score.number())
        .fold(f64::MIN, f64::max);
    let mut request = request_of(case);
    request["generation"] = "canary".into();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            expected("spotlight-mixture")
                .iter()
                .for_each(|case| assert_scores(&server, case, "scores"))
        });
        for _ in 0..10 {
            assert!(
                (server.recommend(request.clone())["items"][0]["score"].number() - best).abs()
                    < 1e-3
            );
        }
    });
}
