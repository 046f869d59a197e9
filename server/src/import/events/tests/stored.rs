//! Imports against what is stored already: tombstones, ratings and live events.

use jiff::{SignedDuration, Timestamp};

use super::*;

const ORDERS: &str = "user,item,time,type,basket\n";
const RATINGS: &str =
    "user,item,stars,time\nann,a,5,100\nann,b,1,200\nann,c,,300\nann,d,2,\nann,d,4,\n";
const RATED: [Option<f64>; 5] = [Some(1.5), Some(-1.0), None, Some(-0.5), Some(1.0)];

fn in_hours(hours: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(hours)
}

fn local(hours: i64) -> String {
    in_hours(hours).strftime("%F %T").to_string()
}

fn bought(user: &str, item: &str) -> Value {
    json!({"user": user, "item": item, "type": "buy", "basket": "1"})
}

fn weight_field(name: &str) -> EventFields {
    EventFields { weight: OptionalField::Named(name.into()), ..EventFields::default() }
}

fn scale(scale: &str) -> EventFields {
    EventFields { rating_scale: scale.parse().ok(), ..EventFields::default() }
}

#[tokio::test]
async fn a_time_with_no_offset_does_not_bring_an_erased_user_back() {
    let store = Store::new().await;
    store.events.erase("ann").await.unwrap();
    let (day, exact) = (in_hours(13).strftime("%F"), in_hours(1));
    let rows = format!(
        "ann,tokyo,{}\nann,day,{day}\nann,later,{}\nann,exact,{exact}",
        local(8),
        local(15)
    );
    assert_eq!(store.import(&format!("user,item,time\n{rows}")).await.erased, 2);
    assert_eq!(store.owners().await, ["ann exact", "ann later"]);
}

#[tokio::test]
async fn parquets_timestamps_with_no_zone_have_no_offset() {
    let store = Store::new().await;
    store.events.erase("1").await.unwrap();
    let an_hour_before = "2026-01-01T23:00:00Z".parse::<Timestamp>().unwrap().as_millisecond();
    let backdate = sql("UPDATE departures SET until = $1").bind(an_hour_before);
    backdate.execute(&store.database).await.unwrap();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/files/events.parquet");
    let file = std::fs::read(path).unwrap();
    assert_eq!(store.try_import(&[&file], EventFields::default()).await.unwrap().erased, 1);
}

#[tokio::test]
async fn erased_events_with_times_ahead_stay_out_and_a_user_who_returns_does_not() {
    let store = Store::new().await;
    let soon = Timestamp::now() + SignedDuration::from_mins(2);
    let rows = format!("ann,a,{soon}\nann,b,{}\nann,c,2999-01-01", local(8));
    store.import(&format!("user,item,time\n{rows}")).await;
    let export = store.export().await;
    for _ in 0..2 {
        store.events.erase("ann").await.unwrap();
    }
    assert_eq!(store.import(&export).await.erased, 3);

    let now = soon + SignedDuration::from_mins(1);
    let event = |item, time| json!({"user": "ann", "item": item, "time": time});
    store.send(json!([event("back", now), event("replayed", in_hours(7))])).await;
    store.import(&event("next-week", in_hours(170)).to_string()).await;
    assert_eq!(store.owners().await, ["ann back", "ann next-week"]);
}

#[tokio::test]
async fn a_time_with_no_offset_follows_a_merge_and_is_erased_with_the_user() {
    let store = Store::new().await;
    store.events.merge("visitor", "ann", &EventWeights::default()).await.unwrap();
    let (live, tokyo) = (local(1), local(8));
    let time = format!("{live}Z");
    store.send(json!([{"user": "visitor", "item": "live", "time": time}])).await;
    let file = format!("user,item,time\nvisitor,tokyo,{tokyo}\nvisitor,live,{live}");
    store.import(&file).await;
    assert_eq!(store.owners().await, ["ann tokyo", "visitor live"]);
    store.events.erase("ann").await.unwrap();
    assert_eq!(store.import(&file).await.erased, 1);
    assert_eq!(store.owners().await, ["visitor live"]);
}

#[tokio::test]
async fn ratings_become_weights_also_when_the_weight_field_names_them() {
    for fields in [EventFields::default(), weight_field("stars")] {
        let store = Store::new().await;
        let imported = store.import_with(RATINGS, fields).await;
        assert_eq!(json!(imported.ratings), json!([{"scale": "1-5", "likes": 2, "dislikes": 2}]));
        assert_eq!(store.weights().await, RATED);
        assert_eq!(store.import(&store.export().await).await.duplicates, 5);
    }
}

#[tokio::test]
async fn importing_ratings_again_corrects_them_however_they_were_stored() {
    // Under a name that is no rating's, a column is stored as format 1 stored the ratings.
    let plain = RATINGS.replace("stars", "n");
    for earlier in [&[None][..], &[Some("n")], &[None, Some("n")]] {
        let store = Store::new().await;
        for weight in earlier {
            store.import_with(&plain, weight.map(weight_field).unwrap_or_default()).await;
        }
        let imported = store.import(RATINGS).await;
        assert_eq!([imported.added, imported.corrected, imported.duplicates], [0, 4, 1]);
        assert_eq!(store.weights().await, RATED);
        assert_eq!(store.import(RATINGS).await.duplicates, 5);
    }
}

#[tokio::test]
async fn other_flags_correct_ratings_also_after_a_merge_or_a_move() {
    let (store, moved) = (Store::new().await, Store::new().await);
    store.import(RATINGS).await;
    moved.import(&store.export().await).await;
    moved.import(RATINGS).await;
    assert_eq!(moved.weights().await, RATED);

    store.events.merge("ann", "bob", &EventWeights::default()).await.unwrap();
    store.import_with(RATINGS, scale("1-9")).await;
    assert_eq!(store.weights().await, [Some(0.5), Some(-1.0), None, Some(-0.75), Some(-0.25)]);
    let ignoring = |fields| EventFields { rating: OptionalField::Ignored, ..fields };
    store.import_with(RATINGS, ignoring(weight_field("stars"))).await;
    assert_eq!(store.weights().await, [Some(5.0), Some(1.0), None, Some(2.0), Some(4.0)]);
    let imported = store.import_with(RATINGS, ignoring(EventFields::default())).await;
    assert_eq!(
        (store.weights().await, imported.unused_columns),
        (vec![None; 5], vec!["stars".into()])
    );
}

#[tokio::test]
async fn ratings_that_cannot_be_read_are_refused_with_the_flag_that_helps() {
    let store = Store::new().await;
    let with_zero = "user,item,rating\nann,a,0\nann,b,9";
    for (content, fields, cause) in [
        (with_zero, EventFields::default(), "--rating-scale 1-5"),
        (with_zero, scale("1-5"), "line 3: the rating 9"),
        ("user,item,rating\nann,a,PG", EventFields::default(), "--rating-field none"),
        ("user,item,score\nann,a,1", scale("1-5"), "--rating-field"),
    ] {
        let error = store.try_import(&[content.as_bytes()], fields).await.err().unwrap();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
    store.import_with(with_zero, scale("1-9")).await;
    assert_eq!(store.weights().await, [None, Some(1.5)]);
}

#[tokio::test]
async fn a_live_event_stands_for_one_line_of_its_basket_in_every_import() {
    let store = Store::new().await;
    let refund = json!({"user": "ann", "item": "cap", "type": "buy", "basket": "1", "weight": -1});
    store
        .send(json!([bought("ann", "mug"), refund, {"user": "ann", "item": "hat", "type": "buy"}]))
        .await;
    let others =
        "ann,cap,5,buy,1\nann,hat,5,buy,\nann,mug,5,view,1\nann,mug,5,buy,2\nbob,mug,5,buy,1";
    let file = format!("{ORDERS}ann,mug,5,buy,1\nann,mug,5,buy,1\n{others}");
    let overlapping = store.try_import(&[file.as_bytes(); 2], EventFields::default()).await;
    assert_eq!(overlapping.unwrap().added, 6);
    assert_eq!(store.import(&file).await.added, 0);
    assert_eq!(store.import(&store.export().await).await.added, 0);
    // Lines that were only ever imported go by their times.
    assert_eq!(store.import(&format!("{ORDERS}bob,mug,6,buy,1")).await.added, 1);
}

#[tokio::test]
async fn a_live_event_that_comes_after_its_line_is_that_line_also_when_it_is_retried() {
    let store = Store::new().await;
    let file = format!("{ORDERS}ann,mug,5,buy,1\nann,cap,5,buy,1");
    store.import(&file).await;
    let mut named = bought("ann", "mug");
    named["id"] = "e1".into();
    for _ in 0..2 {
        assert_eq!(store.send(json!([named])).await.duplicates, 1);
    }
    assert_eq!(store.send(json!([bought("ann", "mug"), bought("visitor", "cap")])).await.added, 2);
    store.events.merge("visitor", "ann", &EventWeights::default()).await.unwrap();
    assert_eq!(store.import(&file).await.added, 0);
    assert_eq!(store.owners().await, ["ann mug", "ann cap", "ann mug"]);
}

#[tokio::test]
async fn a_line_matches_a_live_event_under_any_name_of_the_item() {
    let store = Store::new().await;
    let mug = Item::from_stored(r#"{"id": "mug", "aliases": ["RED", "BLUE"]}"#).unwrap();
    Catalog::new(&store.database).put(&[mug.stored().unwrap()]).await.unwrap();
    store.send(json!([bought("ann", "mug"), bought("bob", "RED"), bought("cy", "BLUE")])).await;
    let variants = |user| format!("{user},RED,5,buy,1\n{user},BLUE,5,buy,1\n");
    store.import(&format!("{ORDERS}ann,RED,5,buy,1\n{}{}", variants("bob"), variants("cy"))).await;
    assert_eq!(store.owners().await, ["ann mug", "bob BLUE", "bob RED", "cy RED", "cy BLUE"]);

    Catalog::new(&store.database).delete("mug").await.unwrap();
    assert_eq!(store.import(&format!("{ORDERS}ann,RED,5,buy,1")).await.added, 0);
}

#[tokio::test]
async fn a_rated_line_gives_its_weight_to_the_live_event() {
    let store = Store::new().await;
    store.send(json!([bought("ann", "mug"), bought("bob", "mug")])).await;
    for _ in 0..2 {
        store
            .import("user,item,time,type,basket,stars\nann,mug,5,buy,1,1\nbob,mug,5,buy,1,5")
            .await;
        assert_eq!(store.weights().await, [Some(-1.0), Some(1.5)]);
    }
}

#[tokio::test]
async fn a_few_low_ratings_are_not_read_on_a_smaller_scale_than_the_last_files() {
    let (high, low) = ("user,item,rating\nann,a,9\nann,b,3", "user,item,rating\nann,b,3");
    let (together, apart) = (Store::new().await, Store::new().await);
    apart.import(high).await;
    for (store, files) in [(together, vec![high, low]), (apart, vec![low])] {
        let files = Vec::from_iter(files.into_iter().map(str::as_bytes));
        let error = store.try_import(&files, EventFields::default()).await.err().unwrap();
        assert!(format!("{error:#}").contains("both 1-5 and 1-10"), "{error:#}");
    }
}

#[tokio::test]
async fn an_event_of_unknown_origin_may_have_been_live_unless_the_file_has_it() {
    let (old, moved) = (Store::new().await, Store::new().await);
    old.send(json!([bought("ann", "mug")])).await;
    old.import(&format!("{ORDERS}bob,mug,5,buy,1")).await;
    moved.import(&old.export().await).await;
    // As the migration leaves the events of format 1.
    sql("UPDATE events SET is_live = NULL").execute(&old.database).await.unwrap();
    for store in [old, moved] {
        store.import(&format!("{ORDERS}ann,mug,5,buy,1\nbob,mug,5,buy,1\nbob,mug,6,buy,1")).await;
        assert_eq!(store.owners().await, ["ann mug", "bob mug", "bob mug"]);
    }
}

#[tokio::test]
async fn overlapping_files_do_not_double_events_and_real_repeats_stay() {
    let store = Store::new().await;
    let monday = "user,item\nann,red\nann,blue\nann,red\n";
    let week = format!("{monday}ann,green\nann,red\n");
    assert_eq!(store.import(monday).await.added, 3);
    let both =
        store.try_import(&[week.as_bytes(), monday.as_bytes()], EventFields::default()).await;
    assert_eq!([both.unwrap().added, store.import(&week).await.added], [2, 0]);
    assert_eq!(store.stored(|event| event.item).await, ["red", "blue", "red", "green", "red"]);

    let named = |item| json!({"user": "bo", "item": item, "id": "click-1"});
    assert_eq!(store.import(&json!([named("red"), named("blue")]).to_string()).await.added, 1);
}

#[tokio::test]
async fn an_apostrophe_is_no_part_of_an_item_and_null_is_no_user() {
    let store = Store::new().await;
    store.import("user,sku\nann,'41-A").await;
    assert_eq!(store.owners().await, ["ann 41-A"]);
    let error = store.try_import(&[b"user,item\nNULL,a"], EventFields::default()).await.err();
    assert!(format!("{:#}", error.unwrap()).contains("user is missing"));
}

#[tokio::test]
async fn the_value_is_a_lines_own_and_only_that_of_a_purchase() {
    for (content, expected) in [
        (
            "Name,Email,Total,Lineitem quantity,Lineitem price,Lineitem discount,Lineitem sku\n\
             #1,ann,40.30,3,1.10,0.00,a\n#1,ann,,1,40.00,3.00,b\n",
            [Some(3.3), Some(37.0)],
        ),
        ("user,item,UnitPrice,Quantity\nann,a,2.5,2\nann,b,2.5,-1\n", [Some(5.0), Some(-2.5)]),
        (
            "user;item;order_id;Line Total\nann;a;1;9,50 €\nann;b;1;1.200\n",
            [Some(9.5), Some(1200.0)],
        ),
        ("user,item,event_type,price\nann,a,view,5\nann,b,purchase,6\n", [None, Some(6.0)]),
        ("user;item;value\nann;a;1.200\nann;b;12,50\n", [Some(1200.0), Some(12.5)]),
        ("user;item;value\nann;a;1,200\nann;b;12.50\n", [Some(1200.0), Some(12.5)]),
        ("user;item;value\nann;a;1.200\nann;b;12\n", [Some(1.2), Some(12.0)]),
        ("user,item,order_id,value,price\nann,a,1,9,4\nann,b,1,9,5\n", [Some(4.0), Some(5.0)]),
        ("user,item,order_id,value\nann,a,1,9\nann,b,1,9\n", [None, None]),
        ("user,item,quantity,item-price\nann,a,2,8\nann,b,1,(3)\n", [Some(8.0), Some(-3.0)]),
        (
            "user,item,Product Qty,unit_price_tax_incl\nann,a,2,4\nann,b,1,3\n",
            [Some(8.0), Some(3.0)],
        ),
        ("user,item,price\nann,a,5\nann,b,6\n", [None, None]),
        ("user,item,value\nann,a,yes\nann,b,6\n", [None, Some(6.0)]),
        (
            "{\"user\":1,\"item\":1,\"type\":\"gift\",\"value\":0.1}\n{\"user\":1,\"item\":2}",
            [Some(0.1), None],
        ),
    ] {
        let store = Store::new().await;
        let warnings = store.import(content).await.warnings.concat();
        assert_eq!(warnings.contains("not an amount"), content.contains("yes"));
        assert_eq!(store.stored(|event| event.value).await, expected, "{content}");
    }
}

#[tokio::test]
async fn a_file_that_is_imported_again_gives_its_values_and_adds_no_event() {
    let (store, orders) = (Store::new().await, "user,item,time,paid,note\nann,a,100,4.5,x\n");
    let named = |name: &str| EventFields { value: name.parse().unwrap(), ..EventFields::default() };
    assert_eq!(store.import(orders).await.unused_columns, ["paid", "note"]);
    for (orders, name) in
        [(orders, "note"), (orders, "absent"), ("user;item;paid\nann;a;1,200", "paid")]
    {
        let error = store.try_import(&[orders.as_bytes()], named(name)).await.err().unwrap();
        assert!(format!("{error:#}").contains("--value-field"), "{error:#}");
    }
    let imported = store.import_with(orders, named("paid")).await;
    assert_eq!((imported.added, &imported.fields["value"]), (0, &json!("paid")));
    assert_eq!(store.stored(|event| event.value).await, [Some(4.5)]);
}
