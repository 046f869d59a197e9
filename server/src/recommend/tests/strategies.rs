//! What each strategy makes of a history.

use nextup_index::Metric;
use serde_json::{Value, json};

use super::fixture::{Shop, basket, like};
use crate::behavior::HistoryEvent;

const EAST: usize = 0;
const FAR_EAST: usize = 1;
const NORTH: usize = 2;
const NORTH_BY_EAST: usize = 3;
const WEST: usize = 4;

fn compass() -> Shop {
    Shop::of([[1.0, 0.0], [9.0, 3.0], [0.0, 1.0], [0.2, 1.0], [-1.0, 0.0]].map(Vec::from))
}

fn dislike(id: usize) -> Value {
    json!({"id": id, "weight": -1})
}

#[test]
fn a_history_leans_to_its_recent_items() {
    let shop = compass().serve();
    let best = |history: Value| shop.page(json!({"history": history}))[0];
    assert_eq!(best(json!([NORTH, EAST])), FAR_EAST);
    assert_eq!(best(json!([EAST, NORTH])), NORTH_BY_EAST);
    assert_eq!(best(json!([{"id": EAST, "weight": 20}, NORTH])), FAR_EAST);
    let timed = json!([{"id": EAST, "time": "2026-01-02T00:00:00Z"}, {"id": NORTH, "time": 1e9}]);
    assert_eq!(best(timed), FAR_EAST);
    assert_eq!(best(json!([dislike(EAST)])), WEST);
    assert_eq!(best(json!([EAST, {"id": FAR_EAST, "weight": 0}])), FAR_EAST);
}

#[test]
fn under_dot_the_score_is_the_true_inner_product() {
    let shop = Shop { metric: Metric::Dot, ..compass() }.serve();
    for (request, score) in [
        (json!({"vector": [2, 0.5], "strategy": "model"}), 19.5),
        (json!({"history": [EAST]}), 9.0),
    ] {
        assert_eq!(
            shop.items(request)[0],
            json!({"id": "1", "score": score, "source": "personal"})
        );
    }
}

#[test]
fn in_every_strategy_a_like_undoes_an_earlier_dislike_and_the_reverse() {
    let shop =
        Shop::random(30, 4).with((0..30).map(|first| basket([first, (first + 1) % 30]))).serve();
    for strategy in ["auto", "model", "behavior", "together"] {
        let items = |history| shop.items(json!({"history": history, "strategy": strategy}));
        assert_eq!(items(json!([9, dislike(3), 3])), items(json!([9, 3])), "{strategy}");
        assert_eq!(items(json!([9, 3, dislike(3)])), items(json!([9, dislike(3)])), "{strategy}");
        assert_ne!(items(json!([9, 3])), items(json!([9, dislike(3)])), "{strategy}");
    }
}

#[test]
fn many_dislikes_hide_no_like() {
    let history = Vec::from_iter([json!(0)].into_iter().chain((1..70).map(dislike)));
    let shop = Shop::random(100, 4).with([vec![like(0), like(1)]]).serve();
    assert_eq!(shop.items(json!({"history": history}))[0]["source"], "personal");
}

#[test]
fn each_strategy_goes_by_its_own_signal() {
    let [tent, tarp, stove, pegs, milk] = [0, 1, 2, 3, 4];
    let trip = [basket([pegs, tent]), vec![HistoryEvent { basket: 2, ..like(stove) }]].concat();
    let histories = [vec![trip; 3], vec![vec![like(milk)]; 10]].concat();
    let shop = Shop::on_a_circle([0.0, 0.1, 2.0, 3.0, 4.0]).with(histories).serve();
    let page =
        |strategy| shop.page(json!({"history": [tent], "strategy": strategy, "fallback": false}));
    assert_eq!(page("model"), [tarp, stove, milk, pegs]);
    assert_eq!(page("behavior"), [stove, pegs]);
    assert_eq!(page("together"), [pegs]);
    assert_eq!((page("popular")[0], page("popular")[3]), (milk, tarp));

    let filled = shop.items(json!({"history": [tent], "strategy": "together"}));
    assert_eq!(filled[1], json!({"id": "4", "score": 0.0, "source": "popular"}));
    assert_eq!(shop.page(json!({"history": ["unknown"]}))[0], milk);

    let items = shop.items(json!({"history": [tent], "explain": true}));
    let why = |id| &items.iter().find(|item| item["id"] == id).unwrap()["explain"];
    assert_eq!(why("1")["signals"], json!({"content": 1.0, "behavior": 0.0, "popularity": 0.0}));
    assert!(why("2")["signals"]["behavior"].as_f64().unwrap() > 0.5, "{items:?}");
    assert_eq!(why("2")["history"][0]["id"], "0");
}

#[test]
fn a_companion_beats_a_bestseller() {
    // 0 is in every basket. 1 and 2 go together, though 1 meets 0 more often.
    let others = (0..200).map(|n| basket([0, 10 + n % 20]));
    let shop = Shop::random(40, 4).with(others.chain((0..10).map(|n| basket([0, 1, 2 + n / 7]))));
    let page =
        shop.serve().page(json!({"history": [1], "strategy": "together", "fallback": false}));
    assert_eq!((page.len(), page[0]), (3, 2));
}

#[test]
fn the_ends_of_a_long_basket_go_together_and_all_of_a_large_cart_counts_in_any_order() {
    let shop = Shop::random(200, 4).with([basket(0..40), basket([100, 199])]).serve();
    let together = |history: Vec<usize>| {
        shop.page(
            json!({"history": history, "strategy": "together", "fallback": false, "limit": 100}),
        )
    };
    assert!(together(vec![0]).contains(&39));
    assert_eq!(together((100..190).collect()), [199]);
    assert_eq!(together((100..190).rev().collect()), [199]);
}

#[test]
fn in_a_cart_one_close_companion_outweighs_many_loose_ones() {
    // 1 always comes with 2. Each of 3, 4 and 5 comes with 6 in two of five baskets.
    let loose = (20..80).map(|n| basket([3 + n % 3, if n % 5 < 2 { 6 } else { 10 + n % 29 }]));
    let shop = Shop::random(40, 4).with(vec![basket([1, 2]); 20].into_iter().chain(loose)).serve();
    assert_eq!(shop.page(json!({"history": [1, 3, 4, 5], "strategy": "together"}))[..2], [2, 6]);
}

#[test]
fn buy_again_counts_only_the_likes_since_a_dislike() {
    let shop = Shop::random(20, 4).serve();
    let again = |history| shop.page(json!({"history": history, "only_seen": true}));
    assert_eq!(again(json!([7, 8, 7, 9])), [7, 9, 8]);
    assert_eq!(again(json!([7, 7, 7, dislike(7), 7, 8])), [8, 7]);
}

#[test]
fn far_from_the_history_the_blend_finds_a_row_that_is_neither_nearest_nor_most_liked() {
    let (near, fair, farthest) = (0..100, 500, 1200..1270);
    let angle = |row: usize| match row {
        _ if near.contains(&row) => row as f32 * 1e-3,
        _ if farthest.contains(&row) => 3.0 + row as f32 * 1e-4,
        _ => 1.5 + row as f32 * 1e-5,
    };
    let likes = farthest.clone().flat_map(|row| [row; 6]).chain([fair; 5]);
    let shop = Shop::on_a_circle((0..farthest.end).map(angle));
    let shop = shop.with(likes.map(|row| vec![like(row)])).serve();
    let request = json!({"history": [0], "exclude": Vec::from_iter(near.clone())});
    assert_eq!(shop.page(request)[0], fair);
}

#[test]
fn a_filter_changes_no_score_of_the_blend() {
    let mut shop = Shop::random(4000, 8).with((0..4000).map(|row| basket([row, row * 7 % 4000])));
    (0..).zip(&mut shop.items).for_each(|(row, item)| item["third"] = json!(row % 3));
    let shop = shop.serve();
    for first in 0..10 {
        let all = shop.items(json!({"history": [first], "exact": true, "limit": 100}));
        let best =
            all.iter().filter(|item| item["id"].as_str().unwrap().parse::<u32>().unwrap() % 3 == 0);
        let page = shop.items(json!({"history": [first], "filter": {"third": 0}}));
        assert_eq!(page[..5], Vec::from_iter(best.take(5).cloned()));
    }
}
