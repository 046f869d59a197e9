//! Learning while serving, and serving with no text.

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

const START: usize = 1_500_000_000;

/// No model can be downloaded.
fn offline() -> Shop {
    let shop = Shop::new();
    let cache = shop.path("cache").display().to_string();
    shop.with("HF_HUB_OFFLINE", "1").with("HF_HOME", &cache).with("XDG_CACHE_HOME", &cache)
}

fn visit(user: usize, items: &[&str]) -> Vec<Value> {
    items.iter().map(|item| json!({"user": user, "item": item})).collect()
}

/// A reader a minute, who goes from the front page to one of the four newest stories. A new one
/// comes every 20 minutes.
fn news(minutes: std::ops::Range<usize>) -> Vec<Value> {
    let mut rng = StdRng::seed_from_u64(minutes.start as u64);
    let read = |minute: usize| {
        let story = (minute / 20 + rng.random_range(0..4)).to_string();
        let time = START + minute * 60;
        ["front", &story].map(|item| json!({"user": minute, "item": item, "time": time}))
    };
    minutes.flat_map(read).collect()
}

fn soon(server: &Server, request: &Value, expected: &[&str]) {
    eventually("the events", || (server.recommended(request.clone()) == expected).then_some(()));
}

#[test]
fn pairs_and_baskets_follow_live_events_and_survive_a_kill_a_swap_and_a_rollback() {
    let shop = Shop::of_numbers(50, 4);
    shop.reindex(&["--model", "table"]);
    let server = shop.serve(&[]).ready();
    for user in 0..5 {
        let line = |item| json!({"user": user, "item": item, "basket": "b"});
        for event in [json!({"user": user, "item": 7}), line("8"), line("new")] {
            server.ok("POST", "/v1/events", json!([event]));
        }
    }
    let ask = |strategy, item| json!({"strategy": strategy, "history": [item], "fallback": false});
    soon(&server, &ask("behavior", 7), &["8"]);
    server.ok("PUT", "/v1/items", json!([{"id": "new"}]));
    let check = |server: &Server| {
        soon(server, &ask("behavior", 7), &["8", "new"]);
        soon(server, &ask("together", 8), &["new"]);
        assert!(server.recommended(ask("auto", 8)).contains(&"new".to_owned()));
    };
    check(&server);
    drop(server);

    let server = shop.serve(&[]).ready();
    check(&server);
    server.reindex(json!({}));
    check(&server);
    shop.text(&["activate", "1"]);
    eventually("the rollback", || (server.recommend(json!({}))["generation"] == 1).then_some(()));
    check(&server);
}

#[test]
fn the_ids_of_events_are_the_items_until_there_is_a_catalogue_and_need_no_model() {
    let shop = offline();
    let server = shop.serve(&[]);
    server.ok("POST", "/v1/events", visit(0, &["a", "b"]).into());
    let server = server.ready();
    let after_a = json!({"history": ["a"]});
    soon(&server, &after_a, &["b"]);
    server.ok("POST", "/v1/events", (1..5).flat_map(|user| visit(user, &["a", "c"])).collect());
    soon(&server, &after_a, &["c", "b"]);
    server
        .call("POST", "/v1/recommend", json!({"text": "a", "strategy": "model"}))
        .is_problem(400, "text");

    server.ok("PUT", "/v1/items", json!([{"id": "a"}, {"id": "b"}]));
    assert_eq!(server.recommended(after_a.clone()), ["b"]);
    server.job_ends(2, "succeeded");
    let more = (5..9).flat_map(|user| visit(user, &["a", "d"])).chain(visit(9, &["a"]));
    server.ok("POST", "/v1/events", more.collect());
    let popular = json!({"strategy": "popular"});
    eventually("the events", || {
        (server.recommend(popular.clone())["items"][0]["score"].number() > 9.5).then_some(())
    });
    assert_eq!(server.recommended(after_a), ["b"]);
}

#[test]
fn on_a_news_site_the_ranker_learns_to_prefer_what_is_being_read() {
    let shop = offline();
    shop.import_events(news(0..2400));
    assert_eq!(shop.reindex(&[])["tuning"]["ranker"], "live");
    let server = shop.serve(&[]).ready();
    server.ok("POST", "/v1/events", news(2400..2520).into());

    // The tables lack all the stories that are being read.
    let request = json!({"history": ["front"], "limit": 3, "explain": true});
    // A request that names a generation waits for all events, and not only for most of them.
    server.recommend(json!({"generation": 1}));
    let page = server.recommend(request.clone())["items"].clone();
    assert!(ids(&page).iter().all(|id| id.parse::<u32>().unwrap() >= 124), "{page}");
    let live = &page[0]["explain"]["live"];
    assert!(live["age_seconds"].number() < 7200.0 && live["count_1_hour"].number() > 2.0, "{live}");
    drop(server);
    assert_eq!(shop.serve(&[]).ready().recommend(request)["items"], page);

    let replay = shop.json(&["evaluate", "--split", "replay", "--max-users", "200"]);
    let recall = |method: &str| replay["strategies"][method]["recall"].number();
    assert!(recall("auto") > 0.9 && recall("last_hour") > 0.8, "{replay}");
    assert!(recall("frozen") < recall("auto") - 0.2, "{replay}");
    assert!(replay["strategies"]["auto"]["under_an_hour"]["recall"].number() > 0.5, "{replay}");

    // A model cannot know the next hour's stories, and the ranker of the replay stays.
    let third = |user: usize| json!({"user": user, "item": 0, "time": START + user * 60 + 1});
    shop.import_events((30..40).map(third));
    let job = shop.json(&["train"]);
    assert_eq!(
        (&job["activated"], &job["tuning"]["ranker"]),
        (&json!(false), &json!("live")),
        "{}",
        job["training"]
    );
    assert!(job["training"]["gain"]["old_ndcg"].number() > 0.0, "{job}");
}

#[test]
fn a_file_of_bare_ids_needs_no_model_and_the_servers_is_taken_once_the_items_have_text() {
    let shop = offline();
    shop.write("ids.csv", "id\nred\ngreen\n");
    let server = shop.serve(&["--items", "ids.csv"]).ready();
    assert_eq!(server.recommended(json!({"history": ["red"]})), ["green"]);
    drop(server);

    let server = shop.serve(&TINY_ENCODER).ready();
    let titled = ["red", "green"].map(|id| json!({"id": id, "title": id}));
    server.ok("PUT", "/v1/items", json!(titled));
    server.job_ends(2, "succeeded");
    assert_eq!(server.recommended(json!({"text": "red", "limit": 1})), ["red"]);
}
