//! Erasure and logging in, against the imports that would undo them.

use serde_json::{Value, json};

use crate::support::*;

fn log() -> [Value; 4] {
    [
        json!({"user": "ann@example.com", "item": "red", "time": 100}),
        json!({"user": "ann@example.com", "item": "green"}),
        json!({"user": "visitor", "item": "blue", "time": 50}),
        json!({"user": "bob", "item": "red", "time": 60}),
    ]
}

fn owners(shop: &Shop) -> Vec<String> {
    let line = |event: &Value| {
        format!("{} {}", event["user"].as_str().unwrap(), event["item"].as_str().unwrap())
    };
    shop.export_events().iter().map(line).collect()
}

#[test]
fn tonights_import_does_not_undo_an_erasure_and_later_events_count() {
    let shop = Shop::of_colors();
    let in_tokyo = |hours_ago: i64| {
        let time = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(9 - hours_ago);
        json!({"user": "ann@example.com", "item": "red", "time": time.strftime("%F %T").to_string()})
    };
    shop.import_events(log().into_iter().chain([in_tokyo(5)]));
    let server = shop.serve(&[]).ready();
    assert_eq!(server.ok("DELETE", "/v1/users/ann@example.com", Value::Null)["events_deleted"], 3);
    let imported = shop.import_events(log().into_iter().chain([in_tokyo(1)]));
    assert_eq!([&imported["added"], &imported["erased"], &imported["duplicates"]], [0, 3, 2]);
    let late = json!([log()[0], {"user": "ann@example.com", "item": "blue"}]);
    assert_eq!(
        server.ok("POST", "/v1/events", late),
        json!({"added": 1, "duplicates": 0, "erased": 1})
    );
    assert_eq!(owners(&shop), ["ann@example.com blue", "bob red", "visitor blue"]);
    let tombstones = shop.text(&["export", "departures"]);
    assert!(tombstones.contains("user_sha256") && !tombstones.contains("ann"), "{tombstones}");
}

#[test]
fn tonights_import_does_not_undo_a_merge_and_erasing_the_user_covers_the_visitor() {
    let shop = Shop::of_colors();
    shop.import_events(log()[2..].to_vec());
    let server = shop.serve(&[]).ready();
    let merge = || {
        server.ok("POST", "/v1/users/bob/merge", json!({"from": "visitor"}))["events_merged"]
            .clone()
    };
    assert_eq!([merge(), merge()], [1, 0]);
    assert_eq!(shop.import_events(log()[2..].to_vec())["added"], 0);
    assert_eq!(owners(&shop), ["bob blue", "bob red"]);

    server.ok("DELETE", "/v1/users/bob", Value::Null);
    assert_eq!(shop.import_events(log()[2..].to_vec())["erased"], 2);
    assert!(!shop.text(&["export", "departures"]).contains("bob"));
}

#[test]
fn the_tombstones_move_to_another_installation_whole_or_not_at_all() {
    let (old, new) = (Shop::of_colors(), Shop::of_colors());
    old.serve(&[]).ready().ok("DELETE", "/v1/users/ann@example.com", Value::Null);
    let tombstones = old.text(&["export", "departures"]);
    new.write("bad.jsonl", format!("{tombstones}{{\"user\": \"bob\"}}\n"));
    new.refuses(&["import", "departures", "bad.jsonl"], &["line 2", "nothing was imported"]);
    new.write("long.jsonl", format!("{{\"user_sha256\": \"{}\"}}", "0".repeat(10_000)));
    new.refuses(&["import", "departures", "long.jsonl"], &["line 1", "EOF"]);
    new.write("saved.jsonl", format!("\u{feff}{}\r\n\r\n", tombstones.trim()));
    assert_eq!(new.json(&["import", "departures", "saved.jsonl"]), json!({"rows": 1, "added": 1}));
    assert_eq!(new.import_events(log())["erased"], 2);
}

#[test]
fn an_import_keeps_to_the_retention_and_expired_events_leave_the_trend() {
    let shop = Shop::of_colors().with("NEXTUP_EVENT_RETENTION", "30d");
    assert_eq!(shop.import_events([log()[3].clone()])["expired"], 1);
    let shop = shop.without("NEXTUP_EVENT_RETENTION");
    shop.import_events([log()[3].clone()]);
    let shop = shop.with("NEXTUP_EVENT_RETENTION", "30d");
    let imported = shop.import_events([log()[0].clone(), json!({"user": "cy", "item": "blue"})]);
    assert_eq!([&imported["added"], &imported["expired"], &imported["duplicates"]], [1, 1, 0]);
    assert_eq!(owners(&shop), ["cy blue"]);
    let page =
        shop.json(&["recommend", "--user", "nobody", "--strategy", "popular"])["items"].clone();
    assert_eq!((&page[0]["id"], &page[1]["score"]), (&json!("blue"), &json!(0.0)));
}

#[test]
fn a_bundles_stored_row_is_not_used_once_its_user_is_erased() {
    let shop = Shop::of_bundle("spotlight-factorization");
    shop.reindex(&["--model", "bundle"]);
    let server = shop.serve(&[]).ready();
    let page = |user: &str| server.recommend(json!({"user": user}))["items"].clone();
    assert_ne!(page("0"), page("stranger"));
    server.ok("DELETE", "/v1/users/0", Value::Null);
    assert_eq!(page("0"), page("stranger"));
    assert_ne!(page("1"), page("stranger"));
}

#[test]
fn an_erased_users_id_is_not_left_in_the_databases_files() {
    keep_embedded();
    let shop = Shop::of_colors();
    let server = shop.serve(&["--no-worker"]).ready();
    let event = |at: usize| json!({"user": if at.is_multiple_of(3) { "bob" } else { "zelda" }, "item": "red"});
    server.ok("POST", "/v1/events", (0..3000).map(event).collect());
    let is_stored = || {
        let files = ["nextup.db", "nextup.db-wal"]
            .map(|name| std::fs::read(shop.path("nextup-data").join(name)));
        files.into_iter().any(|bytes| bytes.unwrap().windows(5).any(|part| part == b"zelda"))
    };
    assert!(is_stored());
    // A reader may be in the way of one try.
    eventually("the id's end", || {
        server.ok("DELETE", "/v1/users/zelda", Value::Null);
        (!is_stored()).then_some(())
    });
}

#[test]
fn a_move_keeps_what_was_merged_into_a_user_who_had_left_before() {
    let (old, new) = (Shop::of_colors(), Shop::of_colors());
    old.import_events(log());
    let server = old.serve(&[]).ready();
    server.ok("DELETE", "/v1/users/bob", Value::Null);
    server.ok("POST", "/v1/users/bob/merge", json!({"from": "visitor"}));
    for part in ["events", "departures"] {
        new.write("part.jsonl", old.text(&["export", part]));
        new.text(&["import", part, "part.jsonl"]);
    }
    assert_eq!(owners(&new), ["ann@example.com red", "ann@example.com green", "bob blue"]);
}

#[test]
fn neither_the_retention_nor_an_earlier_merge_lets_erased_events_back() {
    let (shop, untimed) = (Shop::of_colors(), json!({"user": "visitor", "item": "red"}));
    shop.import_events([untimed.clone(), log()[3].clone()]);
    let server = shop.serve(&[]).ready();
    server.ok("POST", "/v1/users/cy/merge", json!({"from": "visitor"}));
    shop.reindex(&["--event-retention", "1ms"]);
    server.ok("DELETE", "/v1/users/cy", Value::Null);
    server.ok("POST", "/v1/users/dee/merge", json!({"from": "bob"}));
    server.ok("DELETE", "/v1/users/bob", Value::Null);
    assert_eq!(shop.import_events([untimed, log()[3].clone()])["erased"], 2);
}
