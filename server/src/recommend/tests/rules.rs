//! The rules of a request, with and without events.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::fixture::{Shop, like};

const ITEMS: usize = 1500;

/// Items lie on a half circle in the order of their numbers, and each 500 share a brand.
fn on_an_arc(test: impl Fn(&dyn Fn(Value) -> Vec<usize>)) {
    for histories in [vec![], vec![vec![like(800)]]] {
        let shop = Shop::on_a_circle((0..ITEMS).map(|id| 3.0 * (id as f32 / ITEMS as f32).sqrt()));
        let items = (0..ITEMS).map(|id| json!({"id": id.to_string(), "brand": id / 500})).collect();
        let shop = Shop { items, histories, ..shop }.serve();
        test(&|request| shop.page(request));
    }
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
fn rules_that_cannot_be_followed_are_refused() {
    let shop = Shop::random(3, 2).serve();
    for (request, word) in [
        (json!({"diversity": 2}), "diversity"),
        (json!({"group_size": 2}), "group_by"),
        (json!({"boost": [{"filter": {}, "factor": 0}]}), "boost[0].factor"),
        (json!({"event_types": ["view"]}), "user"),
        (json!({"only_seen": true, "exclude_seen": true}), "only_seen"),
        (json!({"text": "red", "strategy": "popular"}), "strategy"),
    ] {
        let error = shop.try_items(request).unwrap_err().to_string();
        assert!(error.contains(word), "{error}");
    }
}

#[test]
fn pages_do_not_overlap_and_nearly_match_exact_search() {
    let (shop, mut missed) = (Shop::random(9000, 24).serve(), 0);
    for seed in 0..20 {
        let page = |offset| shop.page(json!({"history": [seed], "offset": offset, "limit": 7}));
        let paged: HashSet<_> = (0..10).flat_map(|number| page(number * 7)).collect();
        assert_eq!(paged.len(), 70);
        let exact = shop.page(json!({"history": [seed], "limit": 70, "exact": true}));
        missed += exact.iter().filter(|id| !paged.contains(*id)).count();
    }
    assert!(missed <= 28, "{missed} of 1400");
}
