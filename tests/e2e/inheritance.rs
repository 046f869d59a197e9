//! What a re-index takes over from the active generation.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use rand::prelude::*;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const WORDS: [&str; 5] = ["red", "green", "blue", "find", "thing"];

/// The tiny encoder counts words, so several hundred of these have different vectors.
fn titled(ids: std::ops::Range<u64>, seed: u64) -> impl Iterator<Item = Value> {
    let mut rng = StdRng::seed_from_u64(seed);
    ids.map(move |id| {
        let words = (0..rng.random_range(6..14)).map(|_| *WORDS.choose(&mut rng).unwrap());
        json!({"id": id, "title": Vec::from_iter(words).join(" ")})
    })
}

fn scores(shop: &Shop) -> HashMap<String, f64> {
    let server = shop.serve(&[]);
    server.wait_until_nothing_is_pending();
    let page = server.recommend(json!({"history": ["300"], "strategy": "model", "limit": 1000}));
    server.signal(Signal::TERM);
    server.wait();
    let scores = page["items"].as_array().unwrap().iter().map(|item| item["score"].number());
    ids(&page["items"]).into_iter().zip(scores).collect()
}

fn inherited(job: &Value) -> u64 {
    job["sizes"]["graph"]["nodes_inherited"].count()
}

#[test]
fn a_small_change_keeps_the_vectors_and_the_graph_and_gives_the_same_scores() {
    for whitening in ["auto", "off"] {
        let shop = Shop::new();
        shop.import(titled(0..600, 1));
        shop.reindex(&[&TINY_ENCODER[..], &["--whitening", whitening]].concat());
        // Rows shift, since the first ten items go. Five get new titles, and five are new.
        shop.write_lines("next.jsonl", titled(0..595, 1).skip(10).chain(titled(595..605, 2)));
        shop.text(&["import", "items", "next.jsonl", "--replace"]);
        let before = scores(&shop);
        fs::remove_file(shop.path("nextup-data/encoded.db")).unwrap();
        let job = shop.reindex(&[]);

        assert_eq!((&job["items_encoded"], &job["items_reused"]), (&json!(10), &json!(585)));
        assert!(inherited(&job) > 300, "{job}");
        let after = scores(&shop);
        assert!(
            after.len() == 594 && after.iter().all(|(id, score)| (before[id] - score).abs() < 1e-5)
        );
        assert_eq!(inherited(&shop.reindex(&["--full"])), 0);
    }
}

#[test]
fn a_generation_shares_the_files_that_have_not_changed_unless_a_full_build_is_asked_for() {
    let shop = Shop::new();
    shop.import(titled(0..300, 1));
    shop.reindex(&TINY_ENCODER);
    let shared = |arguments| {
        let job = shop.reindex(arguments);
        assert_eq!(job["items_encoded"].count() + job["items_reused"].count(), 300);
        let file = |name| shop.path(&format!("nextup-data/generations/{}/{name}", job["id"]));
        ["items/ids.utf8", "words/sketches", "index/edges.u32", "items/json.utf8"]
            .map(|name| fs::metadata(file(name)).unwrap().nlink() > 1)
    };
    assert_eq!(shared(&[]), [true; 4]);
    let priced =
        titled(0..300, 1).map(|item| json!({"id": item["id"], "title": item["title"], "price": 2}));
    shop.import(priced);
    assert_eq!(shared(&[]), [true, true, true, false]);
    shop.import([json!({"id": 7, "title": "red"})]);
    assert_eq!(shared(&[]), [true, false, false, false]);
    assert_eq!(shared(&["--full"]), [false; 4]);
}

#[test]
fn nothing_is_taken_from_a_damaged_index() {
    let shop = Shop::new();
    shop.import(titled(0..300, 1));
    shop.reindex(&TINY_ENCODER);
    let vectors = |id| shop.path(&format!("nextup-data/generations/{id}/index/vectors.f32"));
    let intact = fs::read(vectors(1)).unwrap();
    fs::write(vectors(1), [&[intact[0] ^ 1], &intact[1..]].concat()).unwrap();

    assert_eq!(inherited(&shop.reindex(&[])), 0);
    assert_eq!(fs::read(vectors(2)).unwrap(), intact);
}

#[test]
fn a_new_table_keeps_the_graph_of_the_rows_that_it_shares_unless_a_full_build_is_asked_for() {
    let shop = Shop::of_numbers(500, 8);
    shop.reindex(&["--model", "table"]);
    let mut table = fs::read(shop.path("table/items.npy")).unwrap();
    *table.last_mut().unwrap() ^= 0x80;
    shop.write("table/items.npy", table);
    let server = shop.serve(&[]);
    assert_eq!(inherited(&server.reindex(json!({"model": "table"}))), 499);
    let unchanged = server.reindex(json!({}));
    assert_eq!((inherited(&unchanged), unchanged["items_reused"].count()), (500, 500));
    assert_eq!(inherited(&server.reindex(json!({"full": true}))), 0);
}

#[test]
fn a_new_model_keeps_the_settings_and_is_compared_or_the_job_says_why_not() {
    let shop = Shop::of_colors();
    shop.reindex(&["--text-fields", "title,price", "--whitening", "off"]);
    let file = |id: u64, name: &str| shop.path(&format!("nextup-data/generations/{id}/{name}"));
    let new_model = [&["reindex"], &TINY_ENCODER[..4], &["--max-tokens", "12"]].concat();

    // A link to itself cannot be opened, which says nothing about the file.
    for (name, cause) in [("generation.json", "generation.json"), ("names.u64", "cannot compare")] {
        fs::rename(file(2, name), shop.path("away")).unwrap();
        std::os::unix::fs::symlink(name, file(2, name)).unwrap();
        shop.refuses(&new_model, &[cause]);
        fs::rename(shop.path("away"), file(2, name)).unwrap();
    }

    fs::remove_file(file(2, "model/bundle.toml")).unwrap();
    fs::write(file(2, "model/bundle.toml"), "damaged").unwrap();
    let job = shop.json(&new_model);
    assert!(job["warnings"].to_string().contains("not compared"), "{job}");
    let manifest = file(job["id"].count(), "generation.json");
    let settings =
        serde_json::from_slice::<Value>(&fs::read(&manifest).unwrap()).unwrap()["recipe"].take();
    assert_eq!(
        (&settings["text_fields"], &settings["whitening"]),
        (&json!(["title", "price"]), &json!(false))
    );

    fs::remove_file(manifest).unwrap();
    assert!(shop.json(&new_model)["warnings"].to_string().contains("settings are lost"));
}
