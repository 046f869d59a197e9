//! The rules of a request, with and without events.

use serde_json::{Value, json};

use crate::support::*;

const ITEMS: usize = 1500;

/// Items lie on a half circle in the order of their numbers, and each 500 share a brand.
fn on_an_arc(test: impl Fn(&dyn Fn(Value) -> Vec<usize>)) {
    let shop = Shop::new();
    let angle = |id: usize| 3.0 * (id as f32 / ITEMS as f32).sqrt();
    let rows = (0..ITEMS).map(|id| (id.to_string(), vec![angle(id).cos(), angle(id).sin()]));
    shop.write_table("table", "cosine", rows);
    shop.import((0..ITEMS).map(|id| json!({"id": id, "brand": id / 500})));
    let server = shop.serve(&["--model", "table"]).ready();
    let page = |request| server.recommended(request).iter().map(|id| id.parse().unwrap()).collect();
    test(&page);
    server.ok("POST", "/v1/events", json!([{"user": 1, "item": 800}]));
    server.reindex(json!({}));
    test(&page);
}

#[test]
fn candidates_and_negatives_narrow_and_steer_a_page() {
    on_an_arc(|page| {
        assert_eq!(
            page(json!({"history": [0], "candidates": [1400, 0, 30, "gone", 500]})),
            [30, 500, 1400]
        );
        assert_eq!(page(json!({"history": [0], "candidates": []})).len(), 0);
        assert_eq!(page(json!({"history": [9, 1400, 3], "only_seen": true})).len(), 3);
        assert!(page(json!({"history": [100], "negative": [300]})).iter().all(|&id| id < 100));
        assert!(page(json!({"history": [100], "negative": [0]})).iter().all(|&id| id > 100));
    });
}

#[test]
fn a_boost_lifts_any_score_and_reaches_items_far_from_the_query() {
    on_an_arc(|page| {
        let boosted = |filter: Value, factor: f64, candidates: Value| {
            let boost = json!([{"filter": filter, "factor": factor}]);
            page(json!({"history": [0], "boost": boost, "candidates": candidates, "limit": 2}))
        };
        assert_eq!(boosted(json!({"id": 300}), 1e4, Value::Null), [300, 1]);
        assert_eq!(boosted(json!({"id": {"$in": [1, 2]}}), 0.01, Value::Null), [3, 4]);
        assert_eq!(boosted(json!({"id": 1400}), 100.0, json!([1300, 1400])), [1400, 1300]);
        assert_eq!(boosted(json!({"id": 1300}), 0.01, json!([1300, 1400])), [1400, 1300]);
    });
}

#[test]
fn groups_are_capped_over_all_pages_and_diversity_spreads_a_page() {
    on_an_arc(|page| {
        let grouped = |offset| {
            page(json!({"history": [0], "group_by": "brand", "group_size": 2, "offset": offset}))
        };
        assert_eq!(grouped(0), [1, 2, 500, 501, 1000, 1001]);
        assert_eq!(grouped(3), [501, 1000, 1001]);
        let spread = |diversity| page(json!({"history": [0], "diversity": diversity, "limit": 3}));
        assert_eq!(spread(0.0), [1, 2, 3]);
        assert!(spread(0.9)[0] == 1 && spread(0.9)[1] > 100, "{:?}", spread(0.9));
    });
}

#[test]
fn rules_that_cannot_be_followed_are_problems() {
    let shop = Shop::of_colors();
    let server = shop.serve(&[]);
    for (request, word) in [
        (json!({"diversity": 2}), "diversity"),
        (json!({"group_by": "maker"}), "maker"),
        (json!({"group_size": 2}), "group_by"),
        (json!({"boost": [{"filter": {}, "factor": 0}]}), "boost[0].factor"),
        (json!({"boost": [{"filter": {"maker": 1}, "factor": 2}]}), "maker"),
        (json!({"event_types": ["view"]}), "user"),
        (json!({"only_seen": true, "exclude_seen": true}), "only_seen"),
        (json!({"text": "red", "strategy": "popular"}), "strategy"),
    ] {
        server.call("POST", "/v1/recommend", request).is_problem(400, word);
    }
}

#[test]
fn the_last_day_is_a_date_many_dislikes_hide_no_like_and_a_placement_comes_back() {
    let shop = Shop::of_numbers(100, 4);
    let dates = ["9999-12-31", "9999-12-31T23:59:59Z", "2099-12-31 10:00:00 +0100", "2000-01-01"];
    shop.import((0..).zip(dates).map(|(id, date)| json!({"id": id, "expires": date})));
    shop.import_events([0, 1].map(|item| json!({"user": "ann", "item": item})));
    let server = shop.serve(&["--model", "table"]).ready();
    assert_eq!(server.recommended(json!({"filter": {"expires": {"$gt": "now"}}})).len(), 3);

    let history =
        Vec::from_iter((0..70).map(|id| json!({"id": id, "weight": if id == 0 { 1 } else { -1 }})));
    let page = server.recommend(json!({"history": history, "placement": "home"}));
    assert_eq!(
        (&page["items"][0]["source"], &page["placement"]),
        (&json!("personal"), &json!("home"))
    );
}
