//! The real model, through the real binary.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

fn reference_cases() -> Vec<Value> {
    let reference: Value =
        serde_json::from_slice(&fs::read(fixture("minilm_reference.json")).unwrap()).unwrap();
    assert!(reference["long_text_tokens"].count() > 256);
    reference["cases"].as_array().unwrap().clone()
}

/// A score is the cosine between the query and the vector that Nextup made for the item.
#[track_caller]
fn assert_matches_reference(server: &Server, case: &Value, id: &str) {
    let page =
        server.recommend(json!({"vector": case["vector"], "strategy": "model", "exact": true}));
    let item = page["items"].as_array().unwrap().iter().find(|item| item["id"] == id).unwrap();
    assert!(item["score"].number() >= 0.9999, "{}: {item}", case["id"]);
}

#[test]
fn fp32_vectors_match_sentence_transformers_beside_a_long_text() {
    let (shop, cases) = (Shop::new(), reference_cases());
    shop.import(cases.iter().map(|case| json!({"id": case["id"], "title": case["text"]})));
    let job = shop.reindex(&["--precision", "fp32", "--whitening", "off"]);
    assert_eq!(job["sizes"]["encoder"]["largest_batch"], 3, "they did not share a batch");

    let server = shop.serve(&[]);
    cases
        .iter()
        .for_each(|case| assert_matches_reference(&server, case, case["id"].as_str().unwrap()));
}

#[test]
fn fp32_vectors_match_sentence_transformers_alone() {
    let shop = Shop::new();
    shop.import([json!({"id": "first", "title": "something else"})]);
    let server = shop.serve(&["--precision", "fp32", "--whitening", "off"]).ready();
    for case in reference_cases() {
        server.ok("PUT", "/v1/items", json!([{"id": "probe", "title": case["text"]}]));
        server.wait_until_nothing_is_pending();
        assert_matches_reference(&server, &case, "probe");
    }
}

#[test]
fn serve_indexes_a_file_and_swaps_generations_under_requests() {
    let shop = Shop::new();
    shop.write(
        "items.csv",
        "sku,name\n1,Trail running shoes\n2,Cast iron pan\n3,Marathon sneakers\n4,Steel wok\n",
    );
    let server = shop.serve(&["--items", "items.csv"]).ready();
    let best = |id: &str| server.recommend(json!({"history": [id], "limit": 1}));
    assert_eq!(ids(&best("1")["items"]), ["3"]);

    let (job, mut generations) = (server.start_job(json!({})), Vec::new());
    eventually("the swap", || {
        let page = best("2");
        assert_eq!(ids(&page["items"]), ["4"]);
        generations.push(page["generation"].count());
        (generations.last() == Some(&2)).then_some(())
    });
    assert!(generations[0] == 1 && generations.is_sorted());
    let job = server.job_ends(job, "succeeded");
    assert_eq!(
        (&job["items_encoded"], &job["items_reused"], &job["generation"]),
        (&json!(0), &json!(4), &json!(2))
    );
}
