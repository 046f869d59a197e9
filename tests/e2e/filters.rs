//! Filters that depend on the settings or on the database.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::*;

#[test]
fn the_standing_filter_binds_every_page_and_dates_count_from_now() {
    let shop = Shop::of_numbers(5, 4);
    let ago = |hours| Timestamp::now().checked_sub(SignedDuration::from_hours(hours)).unwrap();
    let times = [json!(ago(1)), json!(ago(71).as_second()), json!(ago(73)), json!("2020-01-01")];
    shop.import((0..).zip(times).map(|(id, time)| json!({"id": id, "published": time})));
    shop.reindex(&["--model", "table"]);
    shop.refuses(&["serve", "--filter", r#"{"publised": 1}"#], &["publised"]);
    shop.refuses(&["serve", "--filter", r#"{"published": {"$gt": "3d"}}"#], &["now-3d"]);

    let server = shop.serve(&["--filter", r#"{"published": {"$gt": "now-3d"}}"#]);
    let sorted = |request| BTreeSet::from_iter(server.recommended(request));
    assert_eq!(sorted(json!({})), ["0", "1"].map(String::from).into());
    let page = server.recommend(json!({"history": [3], "filter": {"id": {"$ne": 1}}}));
    assert_eq!(
        (ids(&page["items"]), &page["items"][0]["source"]),
        (vec!["0".into()], &json!("personal"))
    );
    assert_eq!(ids(&server.get("/v1/items/4/similar?filter=%7B%22id%22:1%7D")["items"]), ["1"]);
}

#[test]
fn an_attribute_that_no_item_has_ever_had_is_a_problem() {
    let shop = Shop::of_colors();
    let server = shop.serve(&[]);
    for request in [
        json!({"filter": {"prise": 1}}),
        json!({"group_by": "prise"}),
        json!({"boost": [{"filter": {"prise": 1}, "factor": 2}]}),
    ] {
        server.call("POST", "/v1/recommend", request).is_problem(400, "prise");
    }
    server.ok("PATCH", "/v1/items/red", json!({"sale": true}));
    server.ok("PATCH", "/v1/items/red", json!({"sale": null}));
    assert_eq!(server.recommended(json!({"filter": {"sale": true}})).len(), 0);
}
