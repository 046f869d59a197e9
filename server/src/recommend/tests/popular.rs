//! The popular list and the fallback.

use serde_json::json;

use super::fixture::{DAY, Shop, like};
use crate::behavior::{HalfLife, HistoryEvent};

/// Each month has its own bestseller, and the earlier ones sold more. A crawler reads item 39.
fn a_year_of_sales() -> Shop {
    let month = |month: usize| {
        let sale =
            move |n| vec![HistoryEvent { time: (month * 30 + n % 30) as i64 * DAY, ..like(month) }];
        (0..300 - month * 10).map(sale)
    };
    Shop::random(40, 4).with((0..12).flat_map(month).chain([vec![like(39); 3000]]))
}

/// Items 0 to 29 are alike and have the most events. The others are like nothing else.
fn one_kind_sells_best() -> Shop {
    let vector =
        |id: usize| (0..32).map(|at| f32::from(at == id.saturating_sub(29).min(31))).collect();
    let likes = |id: usize| vec![vec![like(id)]; if id < 30 { 200 - id } else { 80 - id }];
    Shop::of((0..1200).map(vector)).with((0..50).flat_map(likes))
}

#[test]
fn popularity_fades_with_time_and_a_crawler_counts_as_one_user() {
    assert_eq!(a_year_of_sales().serve().page(json!({}))[0], 11);
    let shop = Shop { half_life: HalfLife::Never, ..a_year_of_sales() };
    assert_eq!(shop.serve().page(json!({}))[0], 0);
}

#[test]
fn a_view_years_later_changes_neither_the_leaders_nor_the_half_life_but_traffic_does() {
    let (mut shop, later) = (a_year_of_sales(), 1500 * DAY);
    let mut served = shop.serve();
    let half_life = served.overlay.generation().manifest.summary.popular_half_life_seconds;
    let leaders = served.page(json!({"limit": 2}));
    served.view(30, later);
    assert_eq!(served.page(json!({"limit": 2})), leaders);
    (0..20).for_each(|_| served.view(30, later));
    assert_eq!(served.page(json!({"limit": 2})), [30, 11]);

    shop.histories.push(vec![HistoryEvent { time: later, ..like(30) }]);
    let rebuilt = shop.serve();
    assert_eq!(rebuilt.page(json!({"limit": 2})), leaders);
    assert_eq!(rebuilt.overlay.generation().manifest.summary.popular_half_life_seconds, half_life);
}

#[test]
fn a_large_enough_boost_brings_an_item_with_no_events_to_the_top() {
    let mut shop = one_kind_sells_best().serve();
    shop.put(5000, Some(&json!({"id": "5000"})));
    for (strategy, new) in [("popular", 900), ("auto", 900), ("popular", 5000), ("together", 5000)]
    {
        let rank = |factor: f64| {
            let boost = json!([{"filter": {"id": new}, "factor": factor}]);
            let page = shop.page(json!({"strategy": strategy, "boost": boost, "limit": 60}));
            page.iter().position(|&id| id == new)
        };
        assert_eq!([0.5, 2.0, 1000.0].map(rank), [None, Some(50), Some(0)], "{strategy}");
    }
}

#[test]
fn with_only_dislikes_to_go_on_the_popular_items_that_are_like_them_give_way() {
    let shop = one_kind_sells_best().serve();
    assert_eq!(shop.page(json!({})), Vec::from_iter(0..10));
    for request in [
        json!({"negative": [3]}),
        json!({"negative": [3], "strategy": "popular"}),
        json!({"history": [{"id": 3, "weight": -1}]}),
    ] {
        assert_eq!(shop.page(request), Vec::from_iter(30..40));
    }
}
