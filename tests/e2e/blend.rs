//! What events add to recommendations, on logs whose habits are plain to see.

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

fn event(user: impl ToString, item: impl ToString) -> Value {
    json!({"user": user.to_string(), "item": item.to_string()})
}

/// Each user goes through four items in the order of their numbers. The vectors say nothing.
fn counting(users: std::ops::Range<usize>, items: usize) -> impl Iterator<Item = Value> {
    users.flat_map(move |user| (0..4).map(move |step| event(user, (user * 37 + step) % items)))
}

fn generation(server: &Server) -> Value {
    server.get("/v1/admin/generations")["generations"][0].clone()
}

#[test]
fn the_first_generation_is_tuned_and_later_ones_inherit_until_the_events_double() {
    let shop = Shop::of_numbers(200, 8);
    shop.write_lines("log.jsonl", counting(0..500, 200));
    let server = shop.serve(&["--model", "table", "--events", "log.jsonl"]).ready();
    let tuning = generation(&server)["tuning"].clone();
    assert!(tuning["loss"].number() < tuning["default_loss"].number(), "{tuning}");
    for last in (1..199).step_by(9) {
        let page = server.recommended(json!({"history": [last - 1, last]}));
        assert_eq!(page[0], (last + 1).to_string());
    }

    shop.import_events(counting(500..600, 200));
    let next = server.reindex(json!({}))["tuning"].clone();
    assert_eq!((&next["inherited"], &next["loss"]), (&json!(true), &tuning["loss"]));
    shop.import_events(counting(600..1300, 200));
    let job = eventually("an automatic job", || {
        let job = server.call("GET", "/v1/admin/jobs/3", Value::Null).json;
        (job["status"] == "succeeded").then_some(job)
    });
    assert_eq!(job["tuning"]["inherited"], false);
    assert!(!shop.path("nextup-data/generations/3/log").exists());
}

#[test]
fn items_with_no_events_are_reached_through_their_vectors_and_the_reverse() {
    let (shop, mut rng) = (Shop::new(), StdRng::seed_from_u64(2));
    let mut vector = || Vec::from_iter((0..16).map(|_| rng.random_range(-1.0..1.0)));
    let vectors = Vec::from_iter((0..1200).map(|_| vector()));
    let duplicates =
        [("new", 5), ("newer", 5), ("late", 9)].map(|(id, of)| (id.into(), vectors[of].clone()));
    let numbered = (0..1200).filter(|&id| id != 7).map(|id| (id.to_string(), vectors[id].clone()));
    shop.write_table("table", "cosine", numbered.chain(duplicates));
    shop.import(
        (0..1200).map(|id| json!({"id": id})).chain(["new", "newer"].map(|id| json!({"id": id}))),
    );
    shop.import_events(counting(0..400, 100));
    let server = shop.serve(&["--model", "table"]).ready();
    assert_ne!(generation(&server)["tuning"]["ranker"].present(), "default");

    let best = |history: Value| server.recommended(json!({"history": history, "limit": 2}));
    assert!(best(json!(["new"])).contains(&"newer".into()));
    assert_eq!(best(json!([5, 6]))[0], "7");
    server.ok("PUT", "/v1/items", json!([{"id": "late"}]));
    server.wait_until_nothing_is_pending();
    assert_eq!(best(json!(["late"]))[0], "9");
}

#[test]
fn a_half_life_that_was_set_is_inherited() {
    let shop = Shop::of_numbers(5, 4);
    shop.import_events([json!({"user": 1, "item": 1, "time": 0})]);
    shop.reindex(&["--model", "table", "--popular-half-life", "1h"]);
    shop.reindex(&[]);
    assert_eq!(generation(&shop.serve(&[]))["popular_half_life_seconds"], 3600.0);
}

#[test]
fn text_vectors_are_whitened_for_items_and_queries_alike_unless_that_is_off() {
    let shop = Shop::new();
    let title = |id: usize| format!("thing thing {}", ["red", "green", "blue"][id % 3]);
    shop.import((0..120).map(|id| json!({"id": id, "title": title(id)})));
    let scores = |flags: &[&str]| {
        shop.reindex(&[&TINY_ENCODER, flags].concat());
        let text = ["recommend", "--strategy", "model", "--text", "thing thing red"];
        let page = shop.json(&[&text[..], &["--limit", "120"]].concat());
        [0, 119].map(|at| page["items"][at]["score"].number())
    };
    // The encoder's own cosine: [CLS], [SEP] and "thing" twice are shared, and the colour is not.
    let own = 6.0 / 7.0;
    for (flags, farthest) in [(&[][..], -0.5), (&["--whitening", "off"], own), (&[], own)] {
        let [first, last] = scores(flags);
        assert!((first - 1.0).abs() < 1e-3 && (last - farthest).abs() < 1e-2, "{first} {last}");
    }
}

#[test]
fn every_users_list_and_a_batch_are_what_single_requests_give() {
    let shop = Shop::of_numbers(60, 4);
    shop.import_events(counting(0..520, 60));
    let server = shop.serve(&["--model", "table"]).ready();
    let lists = shop.lines(&["recommend", "--all-users", "--limit", "3"]);
    let requests = lists.iter().map(|list| json!({"user": list["user"], "limit": 3}));
    let requests = Vec::from_iter(requests.chain([json!({"limit": 0})]));
    let responses =
        &server.ok("POST", "/v1/recommend/batch", json!({"requests": requests}))["responses"];
    assert_eq!(lists.len(), 520);
    assert!((0..520).all(|at| lists[at]["items"].present() == &responses[at]["items"]));
    assert_eq!(responses[7]["items"].present(), &server.recommend(requests[7].clone())["items"]);
    assert_eq!(responses[520]["error"]["code"], "invalid_request");
}

#[test]
fn all_users_are_those_with_events_and_those_of_the_bundle_unless_they_were_erased() {
    let shop = Shop::of_numbers(5, 4);
    shop.write_table("users", "cosine", ["ann", "bob", "eve"].map(|id| (id.into(), vec![1.0; 4])));
    for extension in ["ids", "npy"] {
        let [from, to] =
            ["users/items", "table/users"].map(|stem| shop.path(&format!("{stem}.{extension}")));
        std::fs::rename(from, to).unwrap();
    }
    let users = "[user]\nkind = 'table'\nids = 'users.ids'\nvectors = 'users.npy'\n[score]";
    shop.edit("table/bundle.toml", "[score]", users);
    shop.import_events([event("bob", 1), event("zoe", 2)]);
    let server = shop.serve(&["--model", "table"]).ready();
    server.ok("DELETE", "/v1/users/eve", Value::Null);
    let lists = shop.lines(&["recommend", "--all-users"]);
    assert_eq!(Vec::from_iter(lists.iter().map(|list| &list["user"])), ["bob", "zoe", "ann"]);
    assert_eq!(lists[2]["items"].present(), &server.recommend(json!({"user": "ann"}))["items"]);
}
