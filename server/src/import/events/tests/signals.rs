//! Which rows are no likes: returns, cancelled orders, dislikes and impressions.

use super::*;

#[tokio::test]
async fn a_second_line_that_is_returned_or_cancelled_is_no_purchase() {
    let store = Store::with_catalog().await;
    for (name, kept, undone) in [
        ("product_qty", "1", "-1"),
        ("Units", "1", "(1)"),
        ("Quantity", "1", "1-"),
        ("Total", "$9.50", "($9.50)"),
        ("is_return", "0", "1"),
        ("Refund Date", "", "2026-01-09"),
        ("Cancelled at", "", "46025.6"),
        ("cancel_reason", "none", "customer"),
        ("deleted_at", "NULL", "2026-01-09"),
        ("valid", "1", "0"),
        ("Order Status", "Shipped", "Incomplete"),
        ("payment_status", "succeeded", "charged_back"),
    ] {
        let file = format!("order_id,email,sku,{name}\nA,a,101,{kept}\nB,a,102,{undone}");
        store.reads(&[(&file, &["a 101 A"])]).await;
    }
    let others = "order_id,email,sku,stock_qty,discount_amount,Refund Date,status\n\
        A,a,101,-2,-5,2026-01-09,Partially refunded";
    store.reads(&[(others, &["a 101 A"])]).await;
}

#[tokio::test]
async fn a_status_counts_only_in_orders_unless_it_is_named() {
    let store = Store::with_catalog().await;
    let loans = "member_id,book_id,status\nm,101,Returned\nm,102,Out";
    let codes = "order_id,email,sku,current_state\nA,a,101,5\nB,a,102,6";
    let views = "user,item,event,price,status\na,101,view,5,expired";
    for (source, flags, expected, warning) in [
        (loans, &[][..], &["m 101", "m 102"][..], "--status-field status"),
        (loans, &["--status-field status"], &["m 102"], ""),
        (views, &[], &["a 101 view"], ""),
        (codes, &[], &["a 101 A", "a 102 B"], "has numbers"),
        ("user,item,paid\na,101,yes\na,102,no", &["--status-field paid"], &["a 101"], ""),
        ("user,item,x\na,101,yes", &["--status-field x"], &["a 101"], "marks no row"),
    ] {
        let warnings = store.reads_with(source, flags, expected).await.warnings.concat();
        assert!(
            warnings.contains(warning) && warning.is_empty() == warnings.is_empty(),
            "{warnings}"
        );
    }
}

#[tokio::test]
async fn another_row_may_cancel_a_line_or_stand_for_it() {
    let store = Store::with_catalog().await;
    store.reads(&[
        ("order_id,email,sku,event\nA,a,1,buy\nA,a,2,buy\nB,a,3,buy\nA,a,1,cancel\nB,a,,cancel", &["a 2 buy A"]),
        ("item_id,parent_item_id,order_id,email,sku\n71,,A,a,101\n72,71.0,A,a,101\n74,73.0,A,a,102", &["a 101 A", "a 102 A"]),
        ("order_id,email,sku,product_type\nA,a,101,configurable\nA,a,101,simple\nB,a,101,simple", &["a 101 A", "a 101 B"]),
        (r#"{"order_id":"A","email":"a","items":[{"sku":1,"status":"sent"},{"sku":2,"status":"cancelled"}]}"#, &["a 1 A"]),
    ]).await;
}

#[tokio::test]
async fn a_label_or_a_rating_is_found_by_its_words_or_asked_about() {
    let store = Store::with_catalog().await;
    store
        .reads(&[
            ("user,item,label\na,1,1.0\na,2,-1.0", &["a 1", "a 2 w-1"]),
            ("user,item,vote\na,1,up\na,2,down", &["a 1", "a 2 w-1"]),
            ("user,item,Rating (1-5)\na,1,5\na,2,1", &["a 1 w1.5", "a 2 w-1"]),
            (
                r#"{"user":"a","properties":{"sku":1,"rating":2},"product":{"rating":5}}"#,
                &["a 1 w-0.5"],
            ),
            (
                "user,item,event\na,1,view\na,2,remove_from_cart\na,,view",
                &["a 1 view", "a 2 remove_from_cart w0"],
            ),
        ])
        .await;
    let likes = &["a 1", "a 2"][..];
    let answers =
        [("--weight-field liked", &["a 1", "a 2 w0"][..]), ("--weight-field none", likes)];
    store.asks("user,item,liked\na,1,true\na,2,false", &answers).await;
    let answers =
        [("--rating-field score", &["a 1 w1.5", "a 2 w-1"][..]), ("--rating-field none", likes)];
    store.asks("user,item,score\na,1,5\na,2,1", &answers).await;

    let unnamed = "user,item,y\na,1,1\na,2,0";
    assert!(store.reads_with(unnamed, &[], likes).await.warnings[0].contains("--weight-field y"));
    store.import_as(unnamed, &["--weight-field y"]).await.unwrap();
    assert_eq!(store.lines().await, ["a 1", "a 2 w0"]);
}
