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
fn a_companion_beats_a_bestseller_and_without_the_fallback_the_page_is_short() {
    // 0 is in every basket. 1 and 2 go together, though 1 meets 0 more often.
    let others = (0..200).flat_map(|name| basket(name, [0, 10 + name % 20]));
    let pairs = (200..210).flat_map(|name| basket(name, [0, 1, if name < 207 { 2 } else { 3 }]));
    let shop = Shop::of_numbers(40, 4);
    let server = served(&shop, others.chain(pairs));
    let page =
        server.recommend(json!({"history": ["1"], "strategy": "together", "fallback": false}));
    assert_eq!((ids(&page["items"]).len(), &page["items"][0]["id"]), (3, &json!("2")));
    let filled = server.recommend(json!({"history": ["1"], "strategy": "together"}));
    assert_eq!(
        [&filled["items"][2]["source"], &filled["items"][9]["source"]],
        ["personal", "popular"]
    );
    let by_route = server.get("/v1/items/1/similar?strategy=together&fallback=false");
    assert_eq!(by_route["items"].present(), &page["items"]);
}

#[test]
fn the_ends_of_a_long_basket_are_a_pair_and_all_of_a_large_cart_counts_in_any_order() {
    let shop = Shop::of_numbers(200, 4);
    let server = served(&shop, basket(0, 0..40).chain(basket(1, [100, 199])));
    let together = |history: Vec<usize>| {
        server.recommended(
            json!({"history": history, "strategy": "together", "fallback": false, "limit": 100}),
        )
    };
    assert!(together(vec![0]).contains(&"39".into()));
    assert_eq!(together((100..190).collect()), ["199"]);
    assert_eq!(together((100..190).rev().collect()), ["199"]);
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
        server.recommended(json!({"history": [7, 8, 7, 9], "only_seen": true})),
        ["7", "9", "8"]
    );
    let returned = json!([7, 7, 7, {"id": 7, "weight": -1}, 7, 8]);
    assert_eq!(server.recommended(json!({"history": returned, "only_seen": true})), ["8", "7"]);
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

#[test]
fn in_a_cart_one_close_companion_outweighs_many_loose_ones() {
    // 1 always comes with 2. Each of 3, 4 and 5 comes with 6 in two of five baskets.
    let close = (0..20).flat_map(|name| basket(name, [1, 2]));
    let loose = (20..80).flat_map(|name| {
        basket(name, [3 + name % 3, if name % 5 < 2 { 6 } else { 10 + name % 29 }])
    });
    let shop = Shop::of_numbers(40, 4);
    let page = served(&shop, close.chain(loose))
        .recommended(json!({"history": [1, 3, 4, 5], "strategy": "together"}));
    assert_eq!(page[..2], ["2", "6"]);
}
