//! A user with more events than a request reads.

use serde_json::{Value, json};

use crate::support::*;

fn event(user: &str, item: &str, second: u32) -> Value {
    json!({"user": user, "item": item, "time": 1_700_000_000 + second})
}

#[test]
fn every_change_to_a_long_history_shows_in_the_next_request() {
    let shop = Shop::of_numbers(6, 4);
    let later = (100..4200).map(|second| event("guest", "1", second));
    shop.import_events(later.chain([event("guest", "0", 10), event("visitor", "4", 20)]));
    shop.reindex(&["--model", "table"]);
    let server = shop.serve(&[]);
    let unseen = || {
        let mut ids = server.recommended(json!({"user": "guest"}));
        ids.sort();
        ids.join(" ")
    };
    assert_eq!([unseen(), unseen()], ["2 3 4 5"; 2]);

    server.ok("POST", "/v1/events", json!([event("guest", "2", 5)]));
    assert_eq!(unseen(), "3 4 5");
    // Another process, and more than a page.
    let again = (5000..5600).map(|second| event("guest", "1", second));
    shop.import_events(again.chain([event("guest", "3", 6000)]));
    assert_eq!(unseen(), "4 5");
    server.ok("POST", "/v1/users/guest/merge", json!({"from": "visitor"}));
    assert_eq!(unseen(), "5");
    server.ok("DELETE", "/v1/users/guest", Value::Null);
    assert_eq!(unseen(), "0 1 2 3 4 5");
}
