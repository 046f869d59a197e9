//! Rows that have lists and objects within them.

use super::*;

#[tokio::test]
async fn each_element_of_the_list_of_items_keeps_its_own_fields() {
    let order =
        |lines: &str| format!(r#"{{"order_id":"A","email":"a","value":99,"items":[{lines}]}}"#);
    let store = Store::with_catalog().await;
    store.reads(&[
        (&order(r#"{"sku":"101","price":9},{"sku":null,"price":2},{"sku":"102"},{"sku":"103","price":5}"#), &["a 101 A $9", "a 102 A", "a 103 A $5"]),
        (&order(r#"{"sku":"101","quantity":1},{"quantity":1},{"sku":"102","quantity":-1}"#), &["a 101 A"]),
        (&order(r#"{"sku":"101","type":"simple"},{"sku":"102","status":"cancelled"}"#), &["a 101 A"]),
        (r#"{"session":7,"events":[{"aid":101,"ts":1767312000,"type":"clicks"},{"aid":102,"ts":1767398400,"type":"carts"}]}"#, &["7 101 2026-01-02 clicks", "7 102 2026-01-03 carts"]),
        (r#"{"user":"a","ratings":[{"item":"101","rating":5},{"item":"102","rating":1}]}"#, &["a 101 w1.5", "a 102 w-1"]),
        (r#"{"user":"a","item":"101","shown":[{"id":"102"},{"id":"103"}]}"#, &["a 101"]),
        (r#"{"name":"A","email":"a","line_items":[{"sku":"101"},{"sku":"102"},{"title":"Tip"}],"parcels":[{"line_items":[{"sku":"101"}]}]}"#, &["a 101 A", "a 102 A"]),
    ]).await;
    store.clear().await;
    let fields = EventFields { id: Some("key".into()), ..EventFields::default() };
    store
        .import_with(r#"{"key":"k","user":"a","items":[{"sku":"101"},{"sku":"102"}]}"#, fields)
        .await;
    assert_eq!(store.stored(|event| event.id.unwrap()).await, ["k/0", "k/1"]);
}

#[tokio::test]
async fn the_wrappings_of_programs_are_undone() {
    let mongo = r#"{"userId":{"$oid":"b1"},"productId":"101","createdAt":{"$date":"2026-01-02T00:00:00Z"}}"#;
    let store = Store::with_catalog().await;
    store.reads(&[
        (mongo, &["b1 101 2026-01-02"]),
        (r#"{"user_pseudo_id":"a","event_params":[{"key":"item_id","value":{"int_value":null,"string_value":"101"}}],"items":[]}"#, &["a 101"]),
        ("user,properties\na,\"{\"\"product_id\"\":101}\"", &["a 101"]),
        ("order_id,email,lines\nA,a,\"[{\"\"sku\"\":101},{\"\"sku\"\":102}]\"", &["a 101 A", "a 102 A"]),
    ]).await;
    store.reads_with(mongo, &["--user-field userId.$oid"], &["b1 101 2026-01-02"]).await;
}
