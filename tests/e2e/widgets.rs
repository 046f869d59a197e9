//! Bought together, buy again and trending.

use serde_json::{Value, json};

use crate::support::*;

const DAY: i64 = 86_400;

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn basket(name: usize, items: impl IntoIterator<Item = usize>) -> impl Iterator<Item = Value> {
    items.into_iter().map(move |item| json!({"user": name, "item": item, "basket": name}))
}

fn served(shop: &Shop, events: impl IntoIterator<Item = Value>) -> Server {
    shop.import_events(events);
    shop.reindex(&["--model", "table"]);
    shop.serve(&[]).ready()
}

#[test]
fn stored_baskets_say_what_is_bought_together() {
    let shop = Shop::of_numbers(20, 4);
    let alone = json!({"user": 0, "item": 3, "basket": "another"});
    let guests = |item, basket| json!({"item": item, "basket": basket});
    let orders = [alone, guests(4, "A"), guests(5, "A"), guests(6, "B"), guests(6, "C")];
    let server = served(&shop, basket(0, [1, 2]).chain(orders));
    let together = |item| {
        server.get(&format!("/v1/items/{item}/similar?strategy=together&fallback=false"))["items"]
            .clone()
    };
    assert_eq!([ids(&together(1)), ids(&together(4))], [["2"], ["5"]]);
    assert_eq!(server.recommended(json!({"strategy": "popular", "limit": 1})), ["6"]);

    server.ok("POST", "/v1/events", json!([guests(7, "D"), guests(8, "D"), guests(9, "E")]));
    eventually("a guest's basket", || (ids(&together(7)) == ["8"]).then_some(()));
    assert_eq!(shop.text(&["recommend", "--all-users"]).lines().count(), 1);
    assert_eq!(
        shop.import_events([json!({"user": "ann", "item": 9, "basket": "E", "id": 1})])["added"],
        0
    );
    assert_eq!(server.get("/v1/users/ann")["events"][0]["basket"], "E");
}

#[test]
fn buy_again_puts_a_habit_that_is_due_first_and_offers_only_what_was_liked() {
    let bought = |item: usize, days_ago: i64| json!({"user": "ann", "item": item, "time": now() - days_ago * DAY});
    let weekly = [35, 28, 21, 14, 7].map(|days_ago| bought(1, days_ago));
    let rest = [bought(2, 20), bought(2, 3), bought(3, 1), bought(4, 60), bought(5, 2)];
    let shop = Shop::of_numbers(20, 4);
    let server = served(&shop, weekly.into_iter().chain(rest));
    server.ok("POST", "/v1/events", json!([{"user": "ann", "item": 5, "weight": -1}]));
    let request = json!({"user": "ann", "only_seen": true, "fallback": false, "explain": true});
    let page = server.recommend(request)["items"].clone();
    assert_eq!(ids(&page), ["1", "2", "3", "4"]);
    assert_eq!(ids(&page[0]["explain"]["history"]), ["1"]);
    assert_eq!(
        ids(&shop.json(&["recommend", "--user", "ann", "--only-seen"])["items"]),
        ids(&page)
    );
}

#[test]
fn trending_follows_new_events_and_new_items_also_after_a_restart_and_counts_them_once() {
    let clicks = |item: &'static str, users: usize| {
        Value::from_iter((0..users).map(|user| json!({"user": user, "item": item})))
    };
    let shop = Shop::of_numbers(20, 4).with("NEXTUP_POPULAR_HALF_LIFE", "1h");
    let old = (0..50).map(|user| json!({"user": user, "item": 1, "time": now() - DAY}));
    let server = served(&shop, old);
    let popular = json!({"strategy": "popular", "limit": 3});
    let leads = |server: &Server, expected: [&str; 3]| {
        eventually("the trend", || (server.recommended(popular.clone()) == expected).then_some(()));
    };
    server.ok("POST", "/v1/events", clicks("2", 5));
    server.ok("POST", "/v1/events", clicks("breaking", 9));
    server.ok("PUT", "/v1/items", json!([{"id": "breaking"}]));
    leads(&server, ["breaking", "2", "1"]);
    drop(server);

    let server = shop.serve(&[]).ready();
    leads(&server, ["breaking", "2", "1"]);
    server.reindex(json!({}));
    let score = server.recommend(popular.clone())["items"][0]["score"].number();
    assert!((8.0..=9.01).contains(&score), "{score}");
}

#[test]
fn one_visitor_who_reloads_makes_no_trend() {
    let shop = Shop::of_numbers(20, 4);
    let server = served(&shop, basket(0, [0]));
    for _ in 0..5 {
        server.ok("POST", "/v1/events", json!(vec![json!({"user": "bot", "item": 1}); 20]));
    }
    server.ok("POST", "/v1/events", (0..15).map(|user| json!({"user": user, "item": 2})).collect());
    let popular = json!({"strategy": "popular", "limit": 2});
    eventually("the trend", || (server.recommended(popular.clone()) == ["2", "1"]).then_some(()));
}
