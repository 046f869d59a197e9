use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::catalog::events::{Event, EventWeights, Events};
use crate::store::{DataDir, Database, now_millis, sql};

const DAY_MILLIS: i64 = 86_400_000;

/// Its items have the ids 1 to `count`.
async fn catalog_of(count: i64) -> (TempDir, Database) {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(&DataDir::new(folder.path()).unwrap()).await.unwrap();
    let items = "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < $1)
        INSERT INTO items (id, revision, size, digest) SELECT n, n, 0, 0 FROM up";
    for statement in [items, "UPDATE state SET items = $1"] {
        sql(statement).bind(count).execute(&database).await.unwrap();
    }
    (folder, database)
}

fn recommend(replica: &RecommendedItems, ids: std::ops::RangeInclusive<u32>) {
    replica.add(Vec::from_iter(ids.map(|id| id.to_string())).iter().map(String::as_str));
}

#[tokio::test]
async fn replicas_count_each_recommended_item_once_and_no_deleted_one() {
    let (_folder, database) = catalog_of(100).await;
    for ids in [1..=30, 21..=50, 1..=10] {
        let replica = RecommendedItems::default();
        recommend(&replica, ids);
        replica.store(&database).await.unwrap();
    }
    sql("UPDATE items SET digest = NULL WHERE id = '7'").execute(&database).await.unwrap();
    let coverage = Coverage::read(&database).await.unwrap();
    assert_eq!((coverage.items, coverage.is_exact), (49, true));
}

#[tokio::test]
async fn past_the_size_of_the_sample_the_coverage_is_estimated() {
    let (_folder, database) = catalog_of(40_000).await;
    let [busy, quiet] = [(); 2].map(|()| RecommendedItems::default());
    for (replica, ids) in [(&busy, 1..=20_000), (&quiet, 18_000..=25_000), (&busy, 24_000..=36_000)]
    {
        recommend(replica, ids);
        replica.store(&database).await.unwrap();
    }
    let coverage = Coverage::read(&database).await.unwrap();
    assert!(!coverage.is_exact && coverage.items.abs_diff(36_000) < 1800, "{}", coverage.items);
    let rows = sql("SELECT COUNT(*) FROM recommended_items");
    assert!(rows.value::<i64>(&database).await.unwrap() <= 8192);

    // Once the catalogue has shrunk, both replicas count exactly again.
    sql("UPDATE state SET items = 100").execute(&database).await.unwrap();
    for (replica, ids) in [(&busy, 1..=30), (&quiet, 21..=50)] {
        replica.store(&database).await.unwrap();
        recommend(replica, ids);
        replica.store(&database).await.unwrap();
    }
    let again = Coverage::read(&database).await.unwrap();
    assert_eq!((again.items, again.is_exact, again.since > coverage.since), (50, true, true));
}

#[tokio::test]
async fn totals_are_kept_by_the_minute_for_a_day_and_then_by_the_hour() {
    let (_folder, database) = catalog_of(9).await;
    let hour = now_millis() / 3_600_000;
    let minutes =
        [(hour - 24 * 91, 0), (hour - 48, 1), (hour - 48, 2), (hour - 2, 3), (hour - 2, 4)];
    for (hour, minute) in minutes {
        let sample = sql("INSERT INTO totals VALUES ($1, $2, 0)").bind(hour * 60 + minute);
        sample.bind(minute).execute(&database).await.unwrap();
    }
    for _ in 0..2 {
        TotalsSample::take(&database).await.unwrap();
    }
    let samples = TotalsSample::all(&database).await.unwrap();
    assert_eq!(Vec::from_iter(samples.iter().map(|sample| sample.items)), [2, 3, 4, 9, 9]);
}

#[test]
fn a_census_has_the_last_90_days_in_whatever_order_the_events_come() {
    let (mut taker, start) = (CensusTaker::default(), 1_700_000_000_000_i64);
    let mut count = |time: Option<i64>, item: &str| {
        let fields = json!({"user": "ann", "item": item, "time": time});
        taker.count(&Event::from_object(fields.as_object().unwrap()).unwrap(), item == "mug");
    };
    for day in (0..200).chain((0..200).rev()).chain([210]) {
        count(Some(start + day * DAY_MILLIS), "mug");
    }
    count(None, "jug");
    count(Some(now_millis() + 2 * DAY_MILLIS), "jug");

    let Census { all, days, earlier, undated, .. } = taker.finish();
    assert_eq!((all.events, all.of_unknown_items, all.examples), (403, 2, vec!["jug".to_owned()]));
    assert_eq!(Vec::from_iter(days.iter().map(|day| day.events)), [vec![2; 79], vec![1]].concat());
    assert_eq!((earlier, undated), (242, 2));
}

#[tokio::test]
async fn users_are_listed_once_each_and_without_guests() {
    let (_folder, database) = catalog_of(1).await;
    let events = Events::new(&database);
    let owners = [json!("ann"), json!("ann"), json!("anna"), json!("bob"), json!(null)];
    let of = |user| json!({"user": user, "item": "gone", "basket": "order"});
    let event = |user| Event::from_object(of(user).as_object().unwrap()).unwrap();
    events.add(owners.map(event).into(), &EventWeights::default()).await.unwrap();

    let users = async |prefix, after| events.users_with_prefix(prefix, after, 9).await.unwrap();
    assert_eq!(users("", "").await, ["ann", "anna", "bob"]);
    assert_eq!(users("an", "ann").await, ["anna"]);
    assert!(users("c", "").await.is_empty());
}
